//! Gives each read of each operation, in turn, the answer that it had before the latest writes.
//!
//! A driver can't always tell, so any error will do. But a success has to be true, and a retry has to finish.

use bucketwright_driver::{Bucket, Mode};

use crate::exchange::Exchange;
use crate::key::{Action, Key};
use crate::lab::{Lab, Seen, account_by_name, by_name};
use crate::tap::Fault;
use crate::verdict::{Called, Checked};

/// Makes the call with a stale answer at `position`, and once more if it fails. Also gives its first requests.
async fn despite<T>(lab: &Lab<'_>, position: usize, call: impl AsyncFn() -> Called<T>) -> Checked<(T, Vec<Exchange>)> {
    let injected = lab.tap.inject(position, Fault::Stale, call()).await;
    let value = match injected.result {
        Some(Ok(value)) => value,
        _ => call().await?,
    };
    Ok((value, injected.exchanges))
}

/// One life in which the request at `position` of every call is stale. Says whether any call had that many.
async fn life(lab: &Lab<'_>, position: usize) -> Checked<bool> {
    lab.tap.keep_first_answers();
    let new = lab.bucket();
    lab.expect(&new, Seen::Absent, "before any create").await?;
    let (info, creating) = despite(lab, position, async || lab.create(&new).await).await?;
    lab.expect(&new, Seen::Ours, "after create succeeded").await?;

    let bucket = Bucket { id: Some(info.id.clone()), state: info.state.clone(), ..new.clone() };
    let account = account_by_name(&lab.account(&[(&bucket, Mode::ReadWrite)]));
    let (granted, granting) = despite(lab, position, async || lab.grant(&account).await).await?;
    let key = Key::new(lab, granted.secrets, &info);
    key.can(Action::List).await.map_err(|stop| stop.during("grant succeeded"))?;

    let ((), revoking) = despite(lab, position, async || lab.revoke(&account).await).await?;
    key.is_dead().await.map_err(|stop| stop.during("revoke succeeded"))?;

    // A claim that is deleted at once has no more than the name, and the title that it began with.
    let ((), deleting) = despite(lab, position, async || lab.delete(&by_name(&new), false).await).await?;
    lab.expect(&new, Seen::Absent, "after delete answered done").await?;
    Ok([creating, granting, revoking, deleting].iter().any(|requests| requests.len() > position + 1))
}

pub(super) async fn reads(lab: &Lab<'_>) -> Checked {
    let mut position = 0;
    let circumstances = |position: usize| format!("request {} of each call {}", position + 1, Fault::Stale);
    while life(lab, position).await.map_err(|stop| stop.during(circumstances(position)))? {
        position += 1;
    }
    lab.note(format!("{} lives", position + 1));
    Ok(())
}
