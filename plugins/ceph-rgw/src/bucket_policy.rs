//! A bucket's policy: each account's statements, and beside them those of the bucket's user.

use bucketwright_sdk::http::Method;
use bucketwright_sdk::serde_json::{self, Value};
use bucketwright_sdk::{Error, Mode, Permission, Result, Tolerate, json, policy, s3, secret};

use crate::owner::{is_a_provisioners, is_rgw_account};

const SID_PREFIX: &str = "Bucketwright";
const READ_OBJECTS: [&str; 2] = ["s3:GetObject", "s3:GetObjectVersion"];
/// Without these, the driver could not change the settings again, and so never take a statement back.
const VITAL: [&str; 8] = [
    "s3:getbucketpolicy",
    "s3:putbucketpolicy",
    "s3:deletebucketpolicy",
    "s3:getbuckettagging",
    "s3:getlifecycleconfiguration",
    "s3:putlifecycleconfiguration",
    "s3:getbucketversioning",
    "s3:putbucketversioning",
];

/// A Sid may hold only letters and digits.
fn sid(uid: &str, effect: &str) -> String {
    format!("{SID_PREFIX}{effect}{}", &secret::sha256_hex(uid)[..24])
}

fn principal(uid: &str) -> String {
    if is_rgw_account(uid) { format!("arn:aws:iam::{uid}:root") } else { format!("arn:aws:iam:::user/{uid}") }
}

fn statement(sid: String, effect: &str, uid: &str, actions: &[&str], bucket: &str) -> Value {
    json!({
        "Sid": sid,
        "Effect": effect,
        "Principal": {"AWS": [principal(uid)]},
        "Action": actions,
        "Resource": policy::resources("aws", bucket),
    })
}

/// Makes these the account's only statements. `owner` is a client of the bucket's owner.
pub fn allow(owner: &s3::Client, uid: &str, permission: &Permission) -> Result<()> {
    let bucket = permission.bucket.id_or_name();
    let write = |actions: &[&str]| {
        let mut statements = vec![statement(sid(uid, "Allow"), "Allow", uid, actions, bucket)];
        if permission.mode == Mode::WriteOnly {
            // The uploader owns each object, and could otherwise read it back.
            statements.push(statement(sid(uid, "Deny"), "Deny", uid, &READ_OBJECTS, bucket));
        }
        replace(owner, bucket, is_of(uid), &statements)
    };
    let mut actions = policy::all_actions(permission);
    if write(&actions).tolerate(&["InvalidArgument", "MalformedPolicy"])?.is_none() {
        // Older releases refuse a policy with an action that they do not know.
        actions.retain(|action| !action.ends_with("Attributes"));
        write(&actions)?;
    }
    Ok(())
}

pub fn remove(owner: &s3::Client, bucket: &str, uid: &str) -> Result<()> {
    replace(owner, bucket, is_of(uid), &[])
}

fn is_of(uid: &str) -> impl Fn(&str) -> bool {
    // Rook and Ceph's COSI driver use the uid itself as the Sid.
    let sids = [uid.to_owned(), sid(uid, "Allow"), sid(uid, "Deny"), sid(uid, "Owner")];
    move |found| sids.iter().any(|sid| sid == found)
}

/// Owning a bucket gives no right to what other users upload. The statement goes when the owner's account is revoked.
pub fn let_owner_read(owner: &s3::Client, bucket: &str, uid: &str) -> Result<()> {
    let own = sid(uid, "Owner");
    replace(owner, bucket, |found| found == own, &[statement(own.clone(), "Allow", uid, &READ_OBJECTS, bucket)])
}

pub fn stop_owner_reading(owner: &s3::Client, bucket: &str, uid: &str) -> Result<()> {
    replace(owner, bucket, |found| found == sid(uid, "Owner"), &[])
}

/// No grant wrote it, neither ours nor an earlier provisioner's.
fn is_users(sid: &str) -> bool {
    !sid.starts_with(SID_PREFIX) && !is_a_provisioners(sid)
}

fn sid_of(statement: &Value) -> &str {
    statement["Sid"].as_str().unwrap_or_default()
}

/// The value of the setting `bucket-policy`.
pub fn users_statements(owner: &s3::Client, bucket: &str) -> Result<String> {
    let (_, mut statements) = read(owner, bucket)?;
    statements.retain(|statement| is_users(sid_of(statement)));
    Ok(if statements.is_empty() { String::new() } else { Value::from(statements).to_string() })
}

/// Writes the setting `bucket-policy`. `keepers` are the users as which the driver may have to act.
pub fn set_users_statements(owner: &s3::Client, bucket: &str, keepers: &[&str], value: &str) -> Result<()> {
    let refuse = |why: &str| Err(Error::needs_change("InvalidPolicy", format!("the bucket's policy {why}")));
    let Ok(wanted) = serde_json::from_str::<Vec<Value>>(if value.is_empty() { "[]" } else { value }) else {
        return refuse("is not a list of statements");
    };
    if let Some(sid) = wanted.iter().map(sid_of).find(|sid| !is_users(sid)) {
        return refuse(&format!("has the Sid {sid:?}, which is like those of grants; choose another"));
    }
    if wanted.iter().any(|statement| locks_out(statement, keepers)) {
        return refuse("would deny the bucket's owner the right to change it again; list only the actions to deny");
    }
    replace(owner, bucket, is_users, &wanted)
}

/// Whether the bucket's policy would shut this user out, if it were the owner.
pub fn shuts_out(owner: &s3::Client, bucket: &str, uid: &str) -> Result<bool> {
    Ok(read(owner, bucket)?.1.iter().any(|statement| locks_out(statement, &[uid])))
}

fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Array(values) => values.iter().flat_map(texts).collect(),
        Value::Object(fields) => fields.values().flat_map(texts).collect(),
        other => other.as_str().map(str::to_lowercase).into_iter().collect(),
    }
}

/// In doubt it says yes: a pattern counts for all that starts like it.
fn locks_out(statement: &Value, keepers: &[&str]) -> bool {
    let may_match = |pattern: &String, text: &str| match pattern.split_once(['*', '?']) {
        Some((start, _)) => text.starts_with(start),
        None => pattern == text,
    };
    let covers = |field: &str, all: &[&str]| {
        let is_named =
            || texts(&statement[field]).iter().any(|pattern| all.iter().any(|text| may_match(pattern, text)));
        statement.get(format!("Not{field}")).is_some() || is_named()
    };
    let keepers: Vec<_> = keepers.iter().flat_map(|uid| [principal(uid), (*uid).to_owned()]).collect();
    let keepers: Vec<_> = keepers.iter().map(|keeper| keeper.to_lowercase()).collect();
    // A root stands for all the users of its tenant or account.
    let names_root = texts(&statement["Principal"]).iter().any(|principal| principal.ends_with(":root"));
    texts(&statement["Effect"]) == ["deny"]
        && covers("Action", &VITAL)
        && (names_root || covers("Principal", &keepers.iter().map(String::as_str).collect::<Vec<_>>()))
}

/// The policy's other fields, and its statements.
fn read(owner: &s3::Client, bucket: &str) -> Result<(serde_json::Map<String, Value>, Vec<Value>)> {
    let stored =
        owner.send(owner.request(Method::Get, bucket).query("policy", "")).tolerate(&["NoSuchBucketPolicy"])?;
    let Value::Object(mut fields) = stored.map_or_else(|| Ok(policy::document(vec![])), |reply| reply.json())? else {
        return Err(Error::unexpected_reply("the bucket's policy is no object"));
    };
    let statements = match fields.remove("Statement") {
        Some(Value::Array(statements)) => statements,
        single => single.into_iter().collect(),
    };
    Ok((fields, statements))
}

/// Puts `wanted` in the place of the statements whose Sid `is_replaced`.
fn replace(owner: &s3::Client, bucket: &str, is_replaced: impl Fn(&str) -> bool, wanted: &[Value]) -> Result<()> {
    let (mut fields, present) = read(owner, bucket)?;
    let (own, mut kept): (Vec<_>, Vec<_>) = present.into_iter().partition(|statement| is_replaced(sid_of(statement)));
    if own == wanted {
        return Ok(());
    }
    kept.extend_from_slice(wanted);
    let request = |method| owner.request(method, bucket).query("policy", "");
    if kept.is_empty() {
        return owner.send(request(Method::Delete)).map(drop);
    }
    fields.insert("Statement".to_owned(), kept.into());
    owner.send(request(Method::Put).json(&fields.into())).map(drop)
}
