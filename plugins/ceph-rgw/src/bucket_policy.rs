//! One account's statements within a bucket's policy. All others stay as they are.

use bucketwright_sdk::http::Method;
use bucketwright_sdk::serde_json::Value;
use bucketwright_sdk::{Error, Mode, Permission, Result, Tolerate, json, policy, s3, secret};

/// A Sid may hold only letters and digits.
fn sid(uid: &str, effect: &str) -> String {
    format!("Bucketwright{effect}{}", &secret::sha256_hex(uid)[..24])
}

const READ_OBJECTS: [&str; 2] = ["s3:GetObject", "s3:GetObjectVersion"];

fn statement(sid: String, effect: &str, uid: &str, actions: &[&str], bucket: &str) -> Value {
    json!({
        "Sid": sid,
        "Effect": effect,
        "Principal": {"AWS": [format!("arn:aws:iam:::user/{uid}")]},
        "Action": actions,
        "Resource": policy::resources("aws", bucket),
    })
}

pub fn statements(uid: &str, permission: &Permission) -> Vec<Value> {
    let bucket = permission.bucket.id_or_name();
    let mut statements = vec![statement(sid(uid, "Allow"), "Allow", uid, &policy::actions(permission), bucket)];
    if permission.mode == Mode::WriteOnly {
        // The uploader owns each object, and could otherwise read it back.
        statements.push(statement(sid(uid, "Deny"), "Deny", uid, &READ_OBJECTS, bucket));
    }
    statements
}

/// Makes `wanted` the account's only statements. `owner` is a client of the bucket's owner.
pub fn replace(owner: &s3::Client, bucket: &str, uid: &str, wanted: &[Value]) -> Result<()> {
    // Rook and Ceph's COSI driver use the uid itself as the Sid.
    let sids = [uid.to_owned(), sid(uid, "Allow"), sid(uid, "Deny"), sid(uid, "Owner")];
    replace_sids(owner, bucket, &sids, wanted)
}

/// Owning a bucket gives no right to what other users upload. The statement goes when the owner's account is revoked.
pub fn let_owner_read(owner: &s3::Client, bucket: &str, uid: &str) -> Result<()> {
    replace_sids(
        owner,
        bucket,
        &[sid(uid, "Owner")],
        &[statement(sid(uid, "Owner"), "Allow", uid, &READ_OBJECTS, bucket)],
    )
}

fn replace_sids(owner: &s3::Client, bucket: &str, sids: &[String], wanted: &[Value]) -> Result<()> {
    let request = |method| owner.request(method, bucket).query("policy", "");
    let stored = owner.send(request(Method::Get)).tolerate(&["NoSuchBucketPolicy"])?;
    let mut document = stored.map_or_else(|| Ok(policy::document(vec![])), |reply| reply.json())?;
    let fields = document.as_object_mut().ok_or_else(|| Error::unexpected_reply("the bucket's policy is no object"))?;
    let present = match fields.remove("Statement") {
        Some(Value::Array(statements)) => statements,
        single => single.into_iter().collect(),
    };
    let (own, mut kept): (Vec<_>, Vec<_>) =
        present.into_iter().partition(|statement| sids.iter().any(|sid| statement["Sid"] == *sid));
    if own == wanted {
        return Ok(());
    }
    kept.extend_from_slice(wanted);
    if kept.is_empty() {
        return owner.send(request(Method::Delete)).map(drop);
    }
    fields.insert("Statement".to_owned(), kept.into());
    owner.send(request(Method::Put).json(&document)).map(drop)
}
