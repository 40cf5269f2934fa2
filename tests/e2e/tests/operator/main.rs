//! What an operator relies on: the install, the image, real pods, the sandbox and the loading of drivers.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a panic is how a test fails")]

mod chart;
mod chart_upgrade;
mod demo;
mod drivers;
mod image;
mod lint;
mod manual;
mod monitoring;
mod pods;
mod registry;
mod release;
mod sandbox;
