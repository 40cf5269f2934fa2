//! Repeats the check of a driver that has passed it, so that a store that dies shows even while nobody calls it.
//!
//! It runs on standbys too, so that their metric and a takeover tell the truth. The driver keeps serving regardless.

use std::time::Duration;

use bucketwright_api::bucket_driver::Paused;
use bucketwright_driver::{Error, ErrorKind};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    Shared,
    failure::{Failure, Remedy},
    loader::Loaded,
    observed::Observed,
    version::Version,
};

/// Whatever `limits.timeout` allows. A default interval and two of these fit in two minutes.
const LONGEST_CHECK: Duration = Duration::from_secs(40);
/// A store's version seldom changes, and asking for it can be costly.
const CHECKS_PER_INSPECTION: u64 = 20;

/// How the serving version's latest checks went.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum StoreHealth {
    #[default]
    Up,
    /// One check failed, which may mean nothing.
    Doubtful,
    /// With how the last check went: the reason of its failure, or `None` for a pass.
    Down(Failure, Option<String>),
}

impl StoreHealth {
    /// Nothing that shows changes on one check alone, since each change costs writes and ends every backoff.
    fn after(&self, check: Result<(), Error>) -> Self {
        let outcome = check.as_ref().err().map(|error| error.reason.clone());
        match (self, check) {
            // A store's message may differ every time.
            (Self::Down(known, last), _) if *last != outcome || outcome.as_ref() == Some(&known.reason) => {
                Self::Down(known.clone(), outcome)
            }
            (_, Ok(())) => Self::Up,
            (Self::Up, Err(_)) => Self::Doubtful,
            (_, Err(error)) => {
                let message = format!("the store no longer passes the driver's check: {}", error.message);
                Self::Down(Failure { message, reason: error.reason, remedy: Remedy::Retry }, outcome)
            }
        }
    }
}

pub(super) async fn run(shared: &Shared, observed: watch::Receiver<Observed>, loaded: &watch::Sender<Loaded>) {
    let interval = shared.context.timing.store_check_interval;
    if interval.is_zero() {
        return std::future::pending().await;
    }
    let mut began = Instant::now();
    for round in 1_u64.. {
        sleep(interval.saturating_sub(began.elapsed())).await;
        began = Instant::now();
        // This is how an admin stops a driver that they distrust.
        let is_stopped = observed.borrow().paused() == Some(Paused::All);
        let Some(version) = loaded.borrow().serving.clone().filter(|version| version.is_good && !is_stopped) else {
            continue;
        };
        let check = timeout(LONGEST_CHECK, version.serving.driver.check()).await.unwrap_or_else(|_| {
            Err(Error::new(ErrorKind::Retry, "Timeout", format!("it gave no answer in {LONGEST_CHECK:?}")))
        });
        let is_time_to_inspect = check.is_ok() && (version.warnings.is_none() || round % CHECKS_PER_INSPECTION == 0);
        loaded.send_if_modified(|loaded| loaded.is_served_by(&version) && record(loaded, check));
        if is_time_to_inspect && let found @ Some(_) = version.ask_for_warnings().await {
            loaded.send_if_modified(|loaded| {
                let is_news = loaded.is_served_by(&version) && found != version.warnings;
                loaded.serving.iter_mut().filter(|_| is_news).for_each(|serving| serving.warnings.clone_from(&found));
                is_news
            });
        }
    }
}

/// Says whether there is news.
fn record(loaded: &mut Loaded, check: Result<(), Error>) -> bool {
    let previous = loaded.outage().cloned();
    loaded.store = loaded.store.after(check);
    match (previous, loaded.outage()) {
        (previous, Some(failure)) if previous.as_ref() != Some(failure) => {
            tracing::warn!(reason = failure.reason, "the driver is not ready: {}", failure.message);
        }
        (Some(_), None) => {
            tracing::info!("the store passes the driver's check again");
            loaded.serving = loaded.serving.take().map(Version::proven);
        }
        _ => return false,
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Timing;

    /// A check is `.` if it passes, and otherwise its reason. Each failure has a message of its own.
    #[test]
    fn only_what_two_checks_in_a_row_find_is_news() {
        for (checks, expected) in [
            ("a.a.a.", "      "),
            ("aaaa", " !  "),
            ("ab", " !"),
            ("aabb", " ! !"),
            ("aa..a.", " ! !  "),
            ("aa.aa.aa", " !      "),
            ("aababa", " !    "),
        ] {
            let mut loaded = Loaded::default();
            let news = checks.char_indices().map(|(number, check)| {
                let error = Error::new(ErrorKind::Retry, check.to_string(), format!("request {number}"));
                if record(&mut loaded, if check == '.' { Ok(()) } else { Err(error) }) { '!' } else { ' ' }
            });
            assert_eq!(news.collect::<String>(), expected, "{checks}");
        }
    }

    #[test]
    fn by_default_even_a_silent_store_shows_within_two_minutes() {
        let interval = Timing::default().store_check_interval;
        assert!(interval + interval.max(LONGEST_CHECK) + LONGEST_CHECK < Duration::from_secs(120));
    }
}
