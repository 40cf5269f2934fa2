//! Names that the controller makes up, and the check of names that users choose.

use std::net::Ipv4Addr;

use bucketwright_api::{MAX_OBJECT_NAME, is_object_name};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::problem::Problem;

/// With a dash and a UID, this makes the 63 characters that S3 allows.
const MAX_PREFIX: usize = 26;

/// A short fingerprint. It is stored, so it must never change for the same value.
pub(crate) fn digest(value: &impl Serialize) -> String {
    hex::encode(&Sha256::digest(serde_json::to_vec(value).unwrap_or_default())[..8])
}

pub(crate) fn mark(cluster: &str, uid: &str) -> String {
    format!("{cluster}.{uid}")
}

/// The cluster that wrote a mark.
pub(crate) fn cluster_in(mark: &str) -> &str {
    mark.split_once('.').map_or(mark, |(cluster, _)| cluster)
}

const UID_LENGTH: usize = 36;

fn is_uid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.bytes().all(|c| c == b'-' || c.is_ascii_hexdigit())
}

/// The claim's UID, if the name is one that we may have made up.
pub(crate) fn uid_in_bucket_name(name: &str) -> Option<&str> {
    name.get(name.len().checked_sub(UID_LENGTH)?..).filter(|end| is_uid(end))
}

/// Whether [`account_name`] could have given this name.
pub(crate) fn is_own_account_name(name: &str) -> bool {
    let parts = name.strip_prefix("ba-").and_then(|rest| rest.split_at_checked(UID_LENGTH));
    parts.is_some_and(|(uid, rest)| is_uid(uid) && rest.starts_with('-'))
}

/// A bucket name that every store accepts, whatever `prefix` holds.
pub(crate) fn generated_bucket_name(prefix: &str, uid: &str) -> String {
    let lower = prefix.to_ascii_lowercase();
    let words: Vec<_> = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut prefix = words.join("-");
    // AWS keeps these for itself.
    if prefix.is_empty() || ["sthree-", "amzn-s3-demo-"].iter().any(|taken| format!("{prefix}-").starts_with(taken)) {
        prefix.insert_str(0, "bucket-");
    }
    prefix.truncate(MAX_PREFIX);
    format!("{}-{uid}", prefix.trim_end_matches('-'))
}

pub(crate) fn check_bucket_name(name: &str) -> Result<(), Problem> {
    if (3..=63).contains(&name.len()) && is_object_name(name) && name.parse::<Ipv4Addr>().is_err() {
        return Ok(());
    }
    Err(Problem::invalid(format!(
        "spec.bucketName {name:?} is not a bucket name. Use 3 to 63 lower-case letters and digits, with single dots or \
         dashes between them, and not an IP address"
    )))
}

/// `name` with the UID after it, cut to fit an object's name.
pub(crate) fn with_uid(name: &str, uid: &str) -> String {
    let kept = &name[..name.floor_char_boundary(MAX_OBJECT_NAME.saturating_sub(uid.len() + 1))];
    format!("{}-{uid}", kept.trim_end_matches(['-', '.']))
}

/// The name under which upstream COSI made an access's one account.
pub(crate) fn upstream_account_name(access_uid: &str) -> String {
    format!("ba-{access_uid}")
}

/// What the name of each account that we make for an access starts with.
pub(crate) fn own_account_prefix(access_uid: &str) -> String {
    format!("{}-", upstream_account_name(access_uid))
}

/// The salt keeps a name from coming back when an access gets a second record, which counts from one again.
pub(crate) fn account_name(access_uid: &str, generation: u32, salt: u64) -> String {
    format!("{}{generation}-{:06x}", own_account_prefix(access_uid), salt & 0xff_ffff)
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "2b8e6a10-94cd-4f73-a1e5-6d3f70b2c849";

    #[test]
    fn any_prefix_gives_a_valid_name_that_ends_in_the_uid() {
        let pieces = ["a", "Z", "9", "-", ".", "_", "é", " ", "xn--", "sthree", "{namespace}", "0123456789"];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let prefix: String = (0..random.usize(0..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let name = generated_bucket_name(&prefix, UID);
            assert_eq!(check_bucket_name(&name), Ok(()), "from {prefix:?}");
            assert!(name.ends_with(UID) && !name.contains("--") && !name.contains('.'), "{name}");
        }
        assert_eq!(generated_bucket_name("Team_A-invoices", UID), format!("team-a-invoices-{UID}"));
    }

    #[test]
    fn names_that_stores_refuse_are_refused() {
        for name in ["ab", "Upper", "a_b", "-ab", "ab-", "a..b", "a.-b", "10.0.0.1", "a/b/c", &"a".repeat(64)] {
            assert!(check_bucket_name(name).is_err(), "{name}");
        }
    }

    #[test]
    fn a_long_object_name_is_cut_to_fit() {
        let name = with_uid(&format!("obc-{}", "a.".repeat(150)), UID);
        assert!(is_object_name(&name) && name.ends_with(&format!("a-{UID}")), "{name}");
    }

    #[test]
    fn digests_do_not_change_between_releases() {
        assert_eq!(digest(&"endpoint=http://minio:9000"), "5f528662fe9dd892");
    }
}
