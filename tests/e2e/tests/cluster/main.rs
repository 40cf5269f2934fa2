//! The lifecycle of claims, buckets and accesses, on a real control plane, store and driver.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a panic is how a test fails")]

#[macro_use]
mod harness;
#[macro_use]
mod features;

mod apis;
mod data;
mod faults;
mod main_job;
mod neighbours;
mod resilience;
mod rights;
mod takeover;
mod teams;
mod upgrade;
