//! A wall clock that is wrong on the hosts' machine. The API server's stays right, and so does the monotonic one.

use jiff::SignedDuration;

use crate::{time::SECOND, users::Habit, world::World};

impl World {
    /// For a moment or for good, and often just as a deadline is set or is waiting.
    pub fn skew_clock(&mut self) {
        self.saw("wrong clock");
        let seconds = self.pick([-1, 1]) * self.pick([3, 60, 8 * 86_400]);
        self.set_skew(seconds);
        if let Some(duration) = self.pick([Some(3 * SECOND), Some(30 * SECOND), None]) {
            self.after(duration, |world| world.set_skew(0));
        }
        if self.random.bool() {
            self.act(Habit::WriteData);
            self.act(Habit::DeleteClaim);
        }
    }

    fn set_skew(&mut self, seconds: i64) {
        self.trace(|| format!("the hosts' clock is {seconds} s ahead"));
        self.skew = SignedDuration::from_secs(seconds);
        // Timers don't follow the wall clock, so only a reconcile that something else wakes would notice.
        self.hosts.values().for_each(|host| host.cache.wake_all());
    }
}
