//! Every reason that a problem can have. The names are released, and `docs/reference.md` explains each.

macro_rules! reasons {
    ($($name:ident),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Reason { $($name),* }

        impl Reason {
            #[cfg(test)]
            const ALL: &[Self] = &[$(Self::$name),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name)),* }
            }
        }
    };
}

reasons! {
    AnotherControllerIsLive, ApiError, BucketDeleted, BucketInUse, BucketLost, BucketMissing, BucketNameTaken,
    BucketNotEmpty, BucketNotFound, BucketNotOurs, BucketNotRestored, BucketUnavailable, ClaimNotFound, ClassNotFound,
    DriverMismatch, DriverNotReady, Inherited, InvalidRequest, ModeNotAllowed, NotShared, Orphaned, Paused, Protected,
    Purging, Restoring, Revoked, RightsUnknown, SecretInUse, StoreChanged, StoreRefused, StoreUnavailable, TooManyKeys,
    UndoWindow, UnknownDeletionPolicy, UnknownParameter, Unreadable, Unsupported, WaitingForAccess, WaitingForBucket,
    WaitingForStore,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reference_explains_every_reason() {
        let reference =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md")).unwrap();
        let missing: Vec<_> =
            Reason::ALL.iter().filter(|reason| !reference.contains(&format!("`{reason:?}`"))).collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}
