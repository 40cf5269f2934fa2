//! The times that leader election, the probes and the checks of stores keep to.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    /// How long a standby waits after the leader's last renewal. A Lease holds whole seconds.
    pub lease_duration: Duration,
    /// A watch that has failed for this long makes the host unready.
    pub unready_after: Duration,
    /// After this long, a restart is the only thing left to try.
    pub unhealthy_after: Duration,
    /// How often a ready driver's check is repeated. Zero turns that off.
    pub store_check_interval: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        let [lease_duration, unready_after, unhealthy_after] = [15, 5, 90].map(Duration::from_secs);
        Self { lease_duration, unready_after, unhealthy_after, store_check_interval: Duration::from_secs(30) }
    }
}

impl Timing {
    /// Rounded up, so that a standby never waits less than the leader counts on.
    pub(crate) fn lease_seconds(&self) -> i32 {
        self.lease_duration.as_nanos().div_ceil(1_000_000_000).try_into().unwrap_or(i32::MAX)
    }

    /// The leader stops this long after its last renewal, well before a standby may start.
    pub(crate) fn renew_deadline(&self) -> Duration {
        self.lease_duration / 3 * 2
    }

    pub(crate) fn renew_every(&self) -> Duration {
        self.renew_deadline() / 5
    }

    /// As long as a slow API server can be given while leaving time for a second try on a new connection.
    pub(crate) fn request_deadline(&self) -> Duration {
        self.renew_every() * 3
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_lease(millis: u64) -> Timing {
        let lease_duration = Duration::from_millis(millis);
        Timing { lease_duration, ..Timing::default() }
    }

    #[test]
    fn a_lease_of_15_seconds_has_the_times_that_the_manual_gives() {
        let timing = with_lease(15_000);
        let times = [timing.renew_deadline(), timing.renew_every(), timing.request_deadline()];
        assert_eq!((timing.lease_seconds(), times), (15, [10, 2, 6].map(Duration::from_secs)));
    }

    #[test]
    fn a_leader_gets_a_second_try_and_stops_before_its_lease_runs_out() {
        for timing in [1_999, 3_000, 7_000, 137_000, 3_600_000].map(with_lease) {
            let second_try = timing.renew_every() + timing.request_deadline() + timing.renew_every() / 4;
            assert!(second_try < timing.renew_deadline(), "{timing:?}");
            assert!(
                timing.renew_deadline() < Duration::from_secs(timing.lease_seconds().unsigned_abs().into()),
                "{timing:?}"
            );
        }
    }
}
