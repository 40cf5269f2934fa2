//! Policies in the IAM language, which many S3 stores speak.

use serde_json::{Value, json};

use crate::{Mode, Permission};

/// Clients ask for the region before anything else, so every mode may.
const LOCATE: &[&str] = &["s3:GetBucketLocation"];
const READ: &[&str] = &[
    "s3:GetObject",
    "s3:GetObjectVersion",
    "s3:GetObjectTagging",
    "s3:ListBucket",
    "s3:ListBucketVersions",
    "s3:GetBucketVersioning",
];
const WRITE: &[&str] = &["s3:PutObject", "s3:AbortMultipartUpload", "s3:ListMultipartUploadParts"];
const MANAGE_OBJECTS: &[&str] = &[
    "s3:DeleteObject",
    "s3:DeleteObjectVersion",
    "s3:PutObjectTagging",
    "s3:DeleteObjectTagging",
    "s3:ListBucketMultipartUploads",
];
const CONFIGURE: &[&str] =
    &["s3:GetBucketCORS", "s3:PutBucketCORS", "s3:GetLifecycleConfiguration", "s3:PutLifecycleConfiguration"];
/// The actions whose request names a prefix, and the other ones on a bucket that show no object's name.
const LIST: &[&str] = &["s3:ListBucket", "s3:ListBucketVersions"];
const DESCRIBE: &[&str] = &["s3:GetBucketLocation", "s3:GetBucketVersioning"];
const DESTROY_VERSION: &str = "s3:DeleteObjectVersion";

/// The S3 actions that a permission stands for.
pub fn actions(permission: &Permission) -> Vec<&'static str> {
    let mut actions = match permission.mode {
        Mode::ReadOnly => [LOCATE, READ].concat(),
        Mode::WriteOnly => [LOCATE, WRITE].concat(),
        Mode::ReadWrite => [LOCATE, READ, WRITE, MANAGE_OBJECTS].concat(),
    };
    if permission.may_configure() {
        actions.extend(CONFIGURE);
    }
    actions.retain(|action| *action != DESTROY_VERSION || !permission.keeps_versions());
    actions
}

/// [`actions`], and those that stores keep apart from them. A store that does not know one may refuse the policy.
pub fn all_actions(permission: &Permission) -> Vec<&'static str> {
    let mut actions = actions(permission);
    if permission.mode != Mode::WriteOnly {
        actions.extend(["s3:GetObjectAttributes", "s3:GetObjectVersionAttributes", "s3:GetObjectVersionTagging"]);
    }
    if permission.mode == Mode::ReadWrite {
        actions.extend(["s3:PutObjectVersionTagging", "s3:DeleteObjectVersionTagging", "s3:RestoreObject"]);
    }
    actions
}

/// An adopted bucket may have any name, and a policy would read these characters as wildcards or variables.
fn literal(text: &str) -> String {
    let escape = |letter| if "*?$".contains(letter) { format!("${{{letter}}}") } else { String::from(letter) };
    text.chars().map(escape).collect()
}

/// The ARNs of a bucket and of its objects. `partition` is `aws` everywhere but in some AWS regions.
pub fn resources(partition: &str, bucket: &str) -> [String; 2] {
    let bucket = literal(bucket);
    [format!("arn:{partition}:s3:::{bucket}"), format!("arn:{partition}:s3:::{bucket}/*")]
}

/// Statements that allow exactly these permissions, extras included. Pass [`actions`], or a function that adapts it to the store.
///
/// Buckets with the same rights share a statement, because stores limit a policy's size.
pub fn allow(partition: &str, permissions: &[Permission], actions: fn(&Permission) -> Vec<&'static str>) -> Vec<Value> {
    let mut groups = std::collections::BTreeMap::<_, Vec<_>>::new();
    let (mut narrowed, mut versioned) = (Vec::new(), Vec::new());
    for permission in permissions {
        let [bucket, objects] = resources(partition, permission.bucket.id_or_name());
        versioned.extend(permission.keeps_versions().then(|| objects.clone()));
        match permission.prefix() {
            Some(prefix) => narrowed.extend(within(&bucket, prefix, &actions(permission))),
            None => groups.entry(actions(permission)).or_default().extend([bucket, objects]),
        }
    }
    let statement = |(actions, resources)| json!({"Effect": "Allow", "Action": actions, "Resource": resources});
    // Some stores let whoever may delete an object, or has uploaded it, destroy its versions unless that is denied.
    let deny =
        (!versioned.is_empty()).then(|| json!({"Effect": "Deny", "Action": [DESTROY_VERSION], "Resource": versioned}));
    groups.into_iter().map(statement).chain(narrowed).chain(deny).collect()
}

/// Allows `actions` under a prefix. Listing unfinished uploads can't be held to one, and is left out.
fn within(bucket_arn: &str, prefix: &str, actions: &[&str]) -> Vec<Value> {
    let pattern = format!("{}*", literal(prefix));
    let allow = |is_wanted: &dyn Fn(&str) -> bool, resource: &str| {
        let actions: Vec<_> = actions.iter().filter(|action| is_wanted(action)).collect();
        (!actions.is_empty()).then(|| json!({"Effect": "Allow", "Action": actions, "Resource": [resource]}))
    };
    let is_on_object = |action: &str| !action.contains("Bucket") && !CONFIGURE.contains(&action);
    let list = allow(&|action| LIST.contains(&action), bucket_arn).map(|mut list| {
        list["Condition"] = json!({"StringLike": {"s3:prefix": [pattern]}});
        list
    });
    let on_objects = allow(&is_on_object, &format!("{bucket_arn}/{pattern}"));
    [on_objects, allow(&|action| DESCRIBE.contains(&action), bucket_arn), list].into_iter().flatten().collect()
}

/// A whole policy.
pub fn document(statements: Vec<Value>) -> Value {
    json!({"Version": "2012-10-17", "Statement": statements})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_name_is_never_a_pattern() {
        assert_eq!(resources("aws", "a*?$"), ["arn:aws:s3:::a${*}${?}${$}", "arn:aws:s3:::a${*}${?}${$}/*"]);
    }
}
