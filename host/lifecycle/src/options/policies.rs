//! A class's rules for deleted claims' data and for rotation.

use std::time::Duration;

use bucketwright_api::{Strings, names::option::*};

use crate::{
    options::values::{boolean, duration},
    problem::Problem,
};

/// What is done with a bucket's data once its claim is deleted.
pub(crate) struct Disposal {
    pub undo_window: Duration,
    pub may_purge: bool,
}

impl Disposal {
    pub fn read<'a>(option: impl Fn(&str) -> Option<&'a str>) -> Result<Self, Problem> {
        Ok(Self {
            undo_window: option(UNDO_WINDOW)
                .map_or(Ok(Duration::ZERO), |value| duration(UNDO_WINDOW, value))
                .map_err(Problem::by_admin)?,
            may_purge: option(PURGE).map_or(Ok(true), |value| boolean(PURGE, value)).map_err(Problem::by_admin)?,
        })
    }
}

pub(crate) struct Schedule {
    pub every: Option<Duration>,
    pub overlap: Duration,
}

impl Schedule {
    const USUAL_OVERLAP: Duration = Duration::from_secs(3600);
    /// For a key that had to be replaced while its class can't be read, and may have been meant to last long.
    pub const CAUTIOUS_OVERLAP: Duration = Duration::from_secs(30 * 86_400);

    pub fn read(options: &Strings) -> Result<Self, Problem> {
        let read = |key| options.get(key).map(|value| duration(key, value)).transpose().map_err(Problem::by_admin);
        let every = read(ROTATE_EVERY)?;
        if every.is_some_and(|every| every < Duration::from_secs(1)) {
            return Err(
                Problem::invalid(format!("{ROTATE_EVERY} is under a second. Raise it, or remove it")).by_admin()
            );
        }
        Ok(Self { every, overlap: read(ROTATION_OVERLAP)?.unwrap_or(Self::USUAL_OVERLAP) })
    }
}
