//! A bucket's policy: each account's statements, and beside them those of the bucket's user.

use bucketwright_sdk::serde_json::{self, Value};
use bucketwright_sdk::{Error, Mode, Permission, Result, Tolerate, json, policy, s3, secret};

use crate::owner::{is_a_provisioners, is_rgw_account};

const SID_PREFIX: &str = "Bucketwright";
const READ_OBJECTS: [&str; 2] = ["s3:GetObject", "s3:GetObjectVersion"];
const CHANGE_LOCKS: [&str; 3] = ["s3:PutObjectRetention", "s3:PutObjectLegalHold", "s3:BypassGovernanceRetention"];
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

/// Makes these the account's only statements. `owner` is a client of the bucket's owner.
pub fn allow(owner: &s3::Client, uid: &str, permission: &Permission) -> Result<()> {
    let bucket = permission.bucket.id_or_name();
    let write = |actions, further: Option<Value>| {
        let mut statements = policy::allow("aws", std::slice::from_ref(permission), actions);
        statements.extend(further);
        statements.push(deny_uploaders_rights(permission));
        let (mut allows, mut denials) = (0, 0);
        for statement in &mut statements {
            let effect = statement["Effect"].as_str().unwrap_or_default().to_owned();
            let count = if effect == "Allow" { &mut allows } else { &mut denials };
            *count += 1;
            // The gateway refuses a policy that has a Sid twice.
            let suffix = if *count == 1 { String::new() } else { format!("Part{count}") };
            statement["Sid"] = json!(sid(uid, &effect) + &suffix);
            statement["Principal"] = json!({"AWS": [principal(uid)]});
        }
        owner.replace_statements(bucket, is_of(uid), &statements)
    };
    if write(policy::all_actions, None).tolerate(&["InvalidArgument", "MalformedPolicy"])?.is_none() {
        write(older_actions, tell_missing_objects(permission))?;
    }
    Ok(())
}

/// The uploader owns each object, and could otherwise unlock it, or read it back.
pub fn deny_uploaders_rights(permission: &Permission) -> Value {
    let unread = if permission.mode == Mode::WriteOnly { &READ_OBJECTS[..] } else { &[] };
    let (denied, bucket) = ([unread, &CHANGE_LOCKS].concat(), permission.bucket.id_or_name());
    json!({"Effect": "Deny", "Action": denied, "Resource": policy::resources("aws", bucket)})
}

/// Older releases refuse a policy with an action that they do not know.
fn older_actions(permission: &Permission) -> Vec<&'static str> {
    policy::all_actions(permission).into_iter().filter(|action| !action.ends_with("Attributes")).collect()
}

/// Older releases answer 403 for a missing object unless the key may list, and ask that without a prefix. Backup tools
/// need the 404. A real listing always has `s3:max-keys`, so this allows none.
fn tell_missing_objects(permission: &Permission) -> Option<Value> {
    let [bucket, _] = policy::resources("aws", permission.bucket.id_or_name());
    let is_no_listing = json!({"Null": {"s3:max-keys": "true"}});
    let statement =
        json!({"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": [bucket], "Condition": is_no_listing});
    (permission.prefix().is_some() && permission.mode != Mode::WriteOnly).then_some(statement)
}

pub fn remove(owner: &s3::Client, bucket: &str, uid: &str) -> Result<()> {
    owner.replace_statements(bucket, is_of(uid), &[])
}

fn is_of(uid: &str) -> impl Fn(&str) -> bool {
    // Rook and Ceph's COSI driver use the uid itself as the Sid.
    let sids = [sid(uid, "Allow"), sid(uid, "Deny"), sid(uid, "Owner")];
    move |found| found == uid || sids.iter().any(|sid| found.starts_with(sid))
}

/// Owning a bucket gives no right to what other users upload. The statement goes when the owner's account is revoked.
pub fn let_owner_read(owner: &s3::Client, bucket: &str, uid: &str) -> Result<()> {
    let own = sid(uid, "Owner");
    let statement = json!({
        "Sid": own,
        "Effect": "Allow",
        "Principal": {"AWS": [principal(uid)]},
        "Action": READ_OBJECTS,
        "Resource": policy::resources("aws", bucket),
    });
    owner.replace_statements(bucket, |found| found == own, &[statement])
}

pub fn stop_owner_reading(owner: &s3::Client, bucket: &str, uid: &str) -> Result<()> {
    owner.replace_statements(bucket, |found| found == sid(uid, "Owner"), &[])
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
    let mut statements = owner.statements(bucket)?;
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
    owner.replace_statements(bucket, is_users, &wanted)
}

/// Whether the bucket's policy would shut this user out, if it were the owner.
pub fn shuts_out(owner: &s3::Client, bucket: &str, uid: &str) -> Result<bool> {
    Ok(owner.statements(bucket)?.iter().any(|statement| locks_out(statement, &[uid])))
}

fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Array(values) => values.iter().flat_map(texts).collect(),
        Value::Object(fields) => fields.values().flat_map(texts).collect(),
        other => other.as_str().map(str::to_ascii_lowercase).into_iter().collect(),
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
    let keepers: Vec<_> = keepers.iter().map(|keeper| keeper.to_ascii_lowercase()).collect();
    // A root stands for all the users of its tenant or account.
    let names_root = texts(&statement["Principal"]).iter().any(|principal| principal.ends_with(":root"));
    texts(&statement["Effect"]) == ["deny"]
        && covers("Action", &VITAL)
        && (names_root || covers("Principal", &keepers.iter().map(String::as_str).collect::<Vec<_>>()))
}
