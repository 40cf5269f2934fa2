//! What the SDK does around each call, in the sandbox and in tests alike.

use std::time::Duration;

use crate::{Account, Bucket, Context, Credentials, Driver, Error, Permission, Presence, Result, Title, http, time};

pub(crate) fn run<D: Driver, T>(context: &Context, call: impl FnOnce(&D) -> Result<T>) -> Result<T> {
    time::set_limit(Duration::from_millis(context.0.remaining_milliseconds()));
    http::CHANGE_UNANSWERED.set(false);
    let result = D::new(context).and_then(|driver| call(&driver));
    result.map_err(|error| Error { may_land: error.may_land || http::CHANGE_UNANSWERED.get(), ..error })
}

pub(crate) fn grant(driver: &impl Driver, account: &Account) -> Result<Credentials> {
    account.permissions.iter().try_for_each(Permission::check_prefix)?;
    account.permissions.iter().try_for_each(|permission| require_title(driver, &permission.bucket))?;
    driver.grant(account)
}

/// Most stores grant by name, so without this a key could open a bucket that someone else made under that name.
pub(crate) fn require_title(driver: &impl Driver, bucket: &Bucket) -> Result<()> {
    match (driver.get_bucket(bucket)?, bucket.title) {
        (Presence::Absent, _) => Err(bucket.not_found()),
        (Presence::Ours(_), _) | (_, Title::Adopted) | (Presence::Unmarked(_), Title::Reserved) => Ok(()),
        (Presence::Unmarked(_), _) => Err(bucket.conflict("carries no mark of ours")),
        (Presence::Foreign(_), _) => Err(bucket.conflict("belongs to someone else")),
    }
}
