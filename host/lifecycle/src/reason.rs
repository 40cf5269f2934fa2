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
    AnotherControllerIsLive, ApiError, BucketDeleted, BucketInUse, BucketLocked, BucketLost, BucketMissing,
    BucketNameTaken, BucketNotEmpty, BucketNotFound, BucketNotOurs, BucketNotRestored, BucketUnavailable,
    BudgetExceeded, ClaimNotFound, ClassNotFound, DriverMismatch, DriverNotReady, Inherited, InvalidRequest,
    ModeNotAllowed, NamespaceNotAllowed, NotShared, Orphaned, Paused, Protected, Purging, Restoring, Revoked,
    RightsUnknown, SecretInUse, StoreChanged, StoreRefused, StoreUnavailable, TooManyKeys, UndoWindow,
    UnknownDeletionPolicy, UnknownParameter, Unreadable, Unsupported, WaitingForAccess, WaitingForBucket,
    WaitingForStore,
}

impl Reason {
    /// Those that the object's owner can settle.
    #[rustfmt::skip]
    pub const FOR_OWNER: [Self; 18] = {
        use Reason::*;
        [
            BucketNameTaken, BucketNotFound, BucketNotRestored, BucketUnavailable, BudgetExceeded, ClaimNotFound,
            ClassNotFound, DriverMismatch, InvalidRequest, ModeNotAllowed, NamespaceNotAllowed, NotShared, Paused,
            Protected, SecretInUse, TooManyKeys, Unsupported, WaitingForAccess,
        ]
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reference() -> String {
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md")).unwrap()
    }

    #[test]
    fn the_reference_says_who_can_settle_each_reason() {
        let reference = reference();
        let (_, rest) = reference.split_once("**For the claim's owner**").unwrap();
        let (for_owner, _) = rest.split_once("**For an admin**").unwrap();
        for reason in Reason::ALL {
            assert_eq!(Reason::FOR_OWNER.contains(reason), for_owner.contains(&format!("`{reason:?}`")), "{reason:?}");
        }
    }

    #[test]
    fn the_reference_explains_every_reason() {
        let reference = reference();
        let missing: Vec<_> =
            Reason::ALL.iter().filter(|reason| !reference.contains(&format!("`{reason:?}`"))).collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}
