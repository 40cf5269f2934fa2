//! What one call may use, and what its caller is told when it wants more.

use std::{
    fmt,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use bucketwright_driver::{Error, ErrorKind};

use crate::LoadError;

pub(crate) const KIB: usize = 1024;
pub(crate) const MIB: usize = 1024 * KIB;

/// Over all of an instance's tables. An interpreter such as CPython needs under 10,000.
pub(crate) const MAX_TABLE_ELEMENTS: usize = 200_000;
/// Live handles to host objects. An HTTP exchange holds about ten.
pub(crate) const MAX_RESOURCES: usize = 512;
/// What one return value, or the arguments of one host function, may copy out of the guest.
pub(crate) const MAX_TRANSFER: usize = 2 * MIB;
/// The same for a listing, which has to be one page where the store does not page. It fits 100,000 buckets.
pub(crate) const MAX_LISTING_TRANSFER: usize = 24 * MIB;
/// Log output past this ends the call. Far less than this reaches the host's log.
pub(crate) const MAX_LOG_VOLUME: usize = 4 * MIB;

/// The limits that an operator can set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Wall-clock time of one call, from when it gets its slot.
    pub timeout: Duration,
    /// Bytes for one call: its linear memories and the HTTP bodies that the host holds for it.
    pub memory: usize,
    /// Bytes in the body of one HTTP response.
    pub response_size: usize,
    /// Calls in flight. Further ones wait for a slot.
    pub concurrency: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(30), memory: 128 * MIB, response_size: 16 * MIB, concurrency: 16 }
    }
}

impl Limits {
    /// Refuses what [`Sandbox::new`](crate::Sandbox::new) would.
    pub fn validate(&self) -> Result<(), LoadError> {
        let refuse = |field, problem: String| Err(LoadError::Setting { field, problem });
        if !(Duration::from_millis(1)..=Duration::from_secs(3600)).contains(&self.timeout) {
            return refuse("limits.timeout", format!("{:?} is not between 1ms and 1h", self.timeout));
        }
        if self.memory < MIB {
            return refuse("limits.memory", format!("{} is less than 1Mi; add a unit, as in 128Mi", Size(self.memory)));
        }
        if self.response_size < KIB {
            let size = Size(self.response_size);
            return refuse("limits.responseSize", format!("{size} is less than 1Ki; add a unit, as in 16Mi"));
        }
        if !(1..=1024).contains(&self.concurrency) {
            return refuse("limits.concurrency", format!("{} is not between 1 and 1024", self.concurrency));
        }
        Ok(())
    }
}

/// A rule of the sandbox that a call broke. It decides the call's result, whatever the driver answers.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Violation {
    #[error("the driver did not finish within {0:?}; if the store is just slow, raise limits.timeout")]
    Timeout(Duration),
    #[error("the driver needed more than {} of memory; raise limits.memory", Size(*.0))]
    Memory(usize),
    #[error("the driver's tables grew past the fixed limit of {MAX_TABLE_ELEMENTS} elements; {REPORT}")]
    Tables,
    #[error("the driver held more than the fixed limit of {MAX_RESOURCES} resources at once; {REPORT}")]
    Resources,
    #[error("the driver overflowed its stack, whose limit is fixed; {REPORT}")]
    Stack,
    #[error(
        "the driver handed the host a value over the fixed limit of {}, or {} for a listing; {REPORT}",
        Size(MAX_TRANSFER),
        Size(MAX_LISTING_TRANSFER)
    )]
    Transfer,
    #[error("the driver logged more than the fixed limit of {} in one call; {REPORT}", Size(MAX_LOG_VOLUME))]
    LogVolume,
    #[error("a response from {origin} is larger than {}; raise limits.responseSize", Size(*.limit))]
    ResponseSize { origin: String, limit: usize },
    #[error("the driver tried to reach {0}, which is not in allowedHosts; add it there, or correct the config")]
    HostNotAllowed(String),
    #[error("the driver tried to reach {0}, a link-local or metadata address, which allowedHosts cannot permit")]
    AddressRefused(String),
    #[error("the driver made a request that cannot be sent as written: {0}; {REPORT}")]
    BadRequest(&'static str),
    #[error("the driver's reply was refused: {0}; {REPORT}")]
    BadReply(String),
    #[error("the driver crashed: {0}")]
    Crash(String),
}

const REPORT: &str = "report this to the driver's author";

impl From<Violation> for Error {
    fn from(violation: Violation) -> Self {
        use ErrorKind::{NeedsChange, Retry};
        let (kind, reason) = match violation {
            Violation::Timeout(_) => (Retry, "Timeout"),
            Violation::Crash(_) => (Retry, "DriverCrashed"),
            Violation::LogVolume => (Retry, "LogLimit"),
            Violation::Memory(_) => (NeedsChange, "MemoryLimit"),
            Violation::Tables => (NeedsChange, "TableLimit"),
            Violation::Resources => (NeedsChange, "ResourceLimit"),
            Violation::Stack => (NeedsChange, "StackLimit"),
            Violation::Transfer => (NeedsChange, "ValueTooLarge"),
            Violation::ResponseSize { .. } => (NeedsChange, "ResponseTooLarge"),
            Violation::HostNotAllowed(_) => (NeedsChange, "HostNotAllowed"),
            Violation::AddressRefused(_) => (NeedsChange, "AddressRefused"),
            Violation::BadRequest(_) => (NeedsChange, "InvalidRequest"),
            Violation::BadReply(_) => (NeedsChange, "InvalidReply"),
        };
        Self::new(kind, reason, violation.to_string())
    }
}

/// One call's memory, which the guest and its HTTP exchanges draw on together.
pub(crate) struct Budget {
    limit: usize,
    used: AtomicUsize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: AtomicUsize::new(0) }
    }

    pub fn take(&self, bytes: usize) -> Result<(), Violation> {
        let fits = |used: usize| used.checked_add(bytes).filter(|total| *total <= self.limit);
        let taken = self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, fits);
        taken.map(drop).map_err(|_| Violation::Memory(self.limit))
    }

    pub fn give_back(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Ordering::Relaxed);
    }
}

/// A number of bytes, as an operator would write it.
pub(crate) struct Size(pub usize);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            bytes if bytes >= MIB && bytes % MIB == 0 => write!(f, "{}Mi", bytes / MIB),
            bytes if bytes >= KIB && bytes % KIB == 0 => write!(f, "{}Ki", bytes / KIB),
            bytes => write!(f, "{bytes} bytes"),
        }
    }
}
