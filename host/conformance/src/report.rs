//! The results, for people, for CI systems and for scripts.

use std::fmt;
use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    Failed,
    /// The promise does not apply, or was not observed. The detail says which.
    Skipped,
}

#[derive(Clone, Debug, Serialize)]
pub struct CheckResult {
    pub name: &'static str,
    pub promise: &'static str,
    pub outcome: Outcome,
    /// What went wrong, why the check was skipped, or the limits of a pass.
    pub detail: String,
    pub seconds: f64,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub driver: String,
    pub version: String,
    pub digest: String,
    /// Starts the name of every bucket and account of this run.
    pub prefix: String,
    /// False for a driver that has no store, of which little can be checked.
    pub has_store: bool,
    pub used_inventory: bool,
    pub interrupted: bool,
    pub checks: Vec<CheckResult>,
    /// Buckets and accounts that the driver could not remove.
    pub left_behind: Vec<String>,
}

impl Report {
    pub fn count(&self, outcome: Outcome) -> usize {
        self.checks.iter().filter(|check| check.outcome == outcome).count()
    }

    pub fn passed(&self) -> bool {
        !self.interrupted && self.count(Outcome::Failed) == 0
    }

    pub fn junit(&self) -> Result<String, quick_junit::SerializeError> {
        let mut suite = TestSuite::new(format!("{} {}", self.driver, self.version));
        suite.add_properties([("digest", self.digest.as_str())]);
        for check in &self.checks {
            let mut status = match check.outcome {
                Outcome::Passed => TestCaseStatus::success(),
                Outcome::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
                Outcome::Skipped => TestCaseStatus::skipped(),
            };
            status.set_message(&check.detail).set_description(check.promise);
            let mut case = TestCase::new(check.name, status);
            case.set_classname(&self.driver).set_time(Duration::from_secs_f64(check.seconds));
            suite.add_test_case(case);
        }
        if self.interrupted {
            suite.add_test_case(TestCase::new("interrupted", TestCaseStatus::non_success(NonSuccessKind::Error)));
        }
        let mut report = quick_junit::Report::new("bucketwright driver test");
        report.add_test_suite(suite);
        report.to_string()
    }
}

impl fmt::Display for CheckResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, promise, detail, .. } = self;
        match self.outcome {
            Outcome::Passed if detail.is_empty() => write!(f, "ok    {name:<26} {promise}"),
            Outcome::Passed => write!(f, "ok    {name:<26} {promise} ({detail})"),
            Outcome::Failed => write!(f, "FAIL  {name:<26} {promise}\n      {detail}"),
            Outcome::Skipped => write!(f, "skip  {name:<26} {detail}"),
        }
    }
}

/// The summary that follows the lines of the checks.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [passed, failed, skipped] = [Outcome::Passed, Outcome::Failed, Outcome::Skipped].map(|one| self.count(one));
        let seconds: f64 = self.checks.iter().map(|check| check.seconds).sum();
        let (driver, version) = (&self.driver, &self.version);
        write!(f, "{driver} {version}: {passed} passed, {failed} failed, {skipped} skipped in {seconds:.1}s")?;
        if self.interrupted {
            write!(f, "\nInterrupted before all checks had run.")?;
        }
        let is_leak_check = |check: &CheckResult| check.name == "inventory/leaks" && check.outcome != Outcome::Skipped;
        if !self.has_store {
            write!(f, "\nThis driver has no store. Only the form of its replies was checked.")?;
        } else if !self.used_inventory && self.checks.iter().any(is_leak_check) {
            write!(
                f,
                "\nWhat the driver does not list, such as a policy that no revoke removes, shows only with --inventory."
            )?;
        } else if !self.used_inventory {
            write!(f, "\nA policy or keyless account that no revoke removes shows only with --inventory.")?;
        }
        for left in &self.left_behind {
            write!(f, "\nMay still be on the store: {left}")?;
        }
        Ok(())
    }
}
