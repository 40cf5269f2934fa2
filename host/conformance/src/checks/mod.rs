//! The promises of `wit/driver.wit`, one check each.

mod basics;
mod buckets;
mod effects;
mod emptying;
mod expiry;
mod grants;
mod inventory;
mod isolation;
mod lock;
mod narrow;
mod optional;
mod rights;
mod service_account;
mod stale;
mod sweep;
mod titles;

use futures::future::LocalBoxFuture;

pub(crate) use self::basics::CONFIDENTIAL;
pub use self::service_account::AppToken;
use crate::lab::Lab;
use crate::verdict::Checked;

/// One promise that a driver makes.
pub struct Check {
    /// `group/name`.
    pub name: &'static str,
    pub promise: &'static str,
    pub(crate) needs_store: bool,
    pub(crate) run: for<'a> fn(&'a Lab<'a>) -> LocalBoxFuture<'a, Checked>,
}

macro_rules! checks {
    ($($needs:ident $name:literal $run:path, $promise:literal;)+) => {
        &[$(Check { name: $name, promise: $promise, needs_store: $needs, run: |lab| Box::pin($run(lab)) }),+]
    };
}

const ANY: bool = false;
const STORE: bool = true;

/// Every check, in the order in which they run.
pub const CHECKS: &[Check] = checks! {
    ANY   "driver/description" basics::description, "the description is complete and consistent";
    ANY   "driver/replies" basics::replies, "replies carry the documented keys, and secrets only where they belong";
    STORE "driver/check" basics::check, "check asks the store, and changes nothing";
    STORE "driver/wrong-secret" basics::wrong_secret, "check refuses wrong admin credentials";
    STORE "driver/inspect" basics::inspect, "inspect answers, and changes nothing";
    STORE "driver/large-replies" basics::large_replies, "a whole life works when every reply is large";

    ANY   "bucket/create-twice" buckets::create_twice, "a repeated create gives the same bucket";
    STORE "bucket/create-keeps-data" buckets::create_keeps_data, "a repeated create keeps objects and keys";
    STORE "bucket/get" buckets::get, "get tells absent from ours, and changes nothing";
    STORE "bucket/delete-by-name" buckets::delete_by_name, "delete works without the reply of create";
    ANY   "bucket/delete-missing" buckets::delete_missing, "deleting what is gone is done";
    STORE "bucket/id-wins" buckets::id_wins, "an id counts for more than the name";
    STORE "bucket/longest-names" buckets::longest_names, "the longest names and marks work, and count in full";

    STORE "title/foreign" titles::foreign, "a bucket with another mark is a conflict, and is left alone";
    STORE "title/unmarked" titles::unmarked, "an empty unmarked bucket is ours only if reserved";
    STORE "title/unmarked-with-data" titles::unmarked_with_data, "an unmarked bucket with data is ours only if adopted";
    STORE "title/adopted" titles::adopted, "adopting replaces the mark, keeps the data and creates nothing";

    STORE "grant/works" grants::works, "the key writes, reads, lists and deletes objects";
    STORE "grant/twice" grants::twice, "repeated grants leave one live key";
    STORE "grant/missing-bucket" grants::missing_bucket, "a grant on a missing bucket is not-found";
    STORE "grant/side-by-side" grants::side_by_side, "two accounts on one bucket come and go independently";
    STORE "revoke/by-name" grants::revoke_by_name, "revoke ends the key without the reply of grant, and keeps the data";
    STORE "revoke/id-wins" grants::revoke_by_id, "an id counts for more than the name";
    ANY   "revoke/missing" grants::revoke_missing, "revoking what is gone succeeds";
    STORE "revoke/after-delete" grants::revoke_after_delete, "revoke works when the bucket went first";

    STORE "rights/other-buckets" rights::other_buckets, "the key reaches no other bucket";
    STORE "rights/copy" isolation::copy, "the key copies nothing from another bucket, whole or as a part";
    STORE "rights/presigned" isolation::presigned, "a presigned URL reaches no further than its key";
    STORE "rights/acls" isolation::acls, "the key makes nothing public with an ACL";
    STORE "rights/side-doors" isolation::side_doors, "versions, tags and batch deletes keep to the key's rights";
    STORE "rights/create-bucket" rights::create_bucket, "the key creates no bucket";
    STORE "rights/manage-bucket" rights::manage_bucket, "the key cannot delete its bucket, or change its mark or policy";
    STORE "rights/create-key" rights::create_key, "the key makes no key that has more rights, or outlives it";
    STORE "rights/locks" lock::keys_lock_nothing, "the key sets no retention and no legal hold";

    STORE "feature/read-only" rights::read_only, "a read-only key cannot write, even if it could before";
    STORE "feature/write-only" rights::write_only, "a write-only key cannot read, list or delete";
    STORE "feature/multi-bucket" rights::multi_bucket, "one key has its own mode on each bucket";
    STORE "feature/configure-bucket" rights::configure_bucket, "only that extra lets a key set lifecycle and CORS rules";
    STORE "feature/keep-versions" narrow::keep_versions, "with that extra a key deletes, and destroys no version";
    STORE "feature/prefix" narrow::prefix, "with that extra a key reaches, lists and copies only its prefix";
    STORE "feature/service-account" service_account::gets_a_role, "a ServiceAccount gets a role of its own, and no key";

    STORE "delete/objects" emptying::objects, "objects stop a delete, unless it purges";
    STORE "delete/old-versions" emptying::old_versions, "old versions stop a delete, unless it purges";
    STORE "delete/unfinished-upload" emptying::unfinished_upload, "an unfinished upload stops a delete, unless it purges";
    STORE "delete/in-progress" emptying::in_progress, "a long purge answers in-progress before its time is up";

    STORE "settings/round-trip" optional::round_trip, "each setting reads back as written, and leaves the others alone";
    STORE "settings/missing-bucket" optional::settings_of_missing_bucket, "settings of a missing bucket are not-found";
    STORE "settings/max-bytes" optional::max_bytes, "the store enforces the size quota";
    STORE "settings/max-objects" optional::max_objects, "the store enforces the object quota";
    STORE "settings/versioning" optional::versioning, "the store keeps old versions";
    STORE "settings/expire-days" optional::expire_days, "expiry leaves an application's lifecycle rules alone";
    STORE "settings/object-lock" lock::object_lock, "neither a key nor a purge removes a version under retention";
    STORE "settings/tags" effects::tags, "each tag changes alone, and the mark stays";
    STORE "settings/encryption" effects::encryption, "the store encrypts uploads, and earlier keys still work";
    STORE "settings/cors" effects::cors, "a preflight is answered as the rules say";
    STORE "settings/public-read" effects::public_read, "anyone may read an object, and may not list or write";
    STORE "settings/lifecycle" effects::lifecycle, "the rules read back, and leave other rules alone";
    STORE "settings/expiry-dates" expiry::dates, "the store means to remove just the objects that the rules name, and on time";
    STORE "usage/empty" optional::usage_of_nothing, "a new bucket holds nothing, and a missing one is not-found";
    STORE "usage/counts" optional::usage_counts, "usage follows what is written";
    STORE "inventory/buckets" inventory::buckets, "the listing has a bucket for as long as it exists";
    STORE "inventory/accounts" inventory::accounts, "the listing has an account for as long as it exists";

    STORE "faults/check" sweep::check, "check does not succeed without the store";
    STORE "faults/get-bucket" sweep::get_bucket, "a failed request never makes a bucket look absent or unmarked";
    STORE "faults/create-bucket" sweep::create_bucket, "a failed create is finished by a retry, or removed by a delete";
    STORE "faults/delete-bucket" sweep::delete_bucket, "a failed delete is finished by a retry, and spares foreign buckets";
    STORE "faults/grant" sweep::grant, "a failed grant is finished by a retry, or removed by a revoke";
    STORE "faults/revoke" sweep::revoke, "a failed revoke is finished by a retry";
    STORE "faults/settings" sweep::settings, "a failed read or write of settings is finished by a retry";
    STORE "faults/usage" sweep::usage, "a failed request is not reported as usage";
    STORE "faults/stale-read" stale::reads, "a read that lags behind a write never makes a false success";
    STORE "faults/inventory" sweep::inventory, "a failed request never makes an account look lost, or a listing short";

    STORE "inventory/leaks" inventory::leaks, "the listings hold nothing that an earlier check made";
};
