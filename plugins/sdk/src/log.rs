//! Lines for the host's log. The host redacts the admin Secret's values, and cuts and limits the lines.

use std::fmt::Display;

use crate::platform::{Level, log};

/// Something failed. An error that the driver returns is logged already.
pub fn error(message: impl Display) {
    log(Level::Error, &message.to_string());
}

/// Something that an operator should look at.
pub fn warn(message: impl Display) {
    log(Level::Warn, &message.to_string());
}

/// A notable change on the store.
pub fn info(message: impl Display) {
    log(Level::Info, &message.to_string());
}

/// Detail for the driver's author.
pub fn debug(message: impl Display) {
    log(Level::Debug, &message.to_string());
}
