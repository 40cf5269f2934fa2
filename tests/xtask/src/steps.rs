//! Times the steps of a long task, and carries on past those that fail.

use std::{
    panic::resume_unwind,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use crate::shell::step;

#[derive(Default)]
pub struct Steps(Vec<Step>);

struct Step {
    name: String,
    took: Duration,
    outcome: Result<()>,
    /// It shared the machine with the others, so its time is no part of the total.
    is_aside: bool,
}

impl Steps {
    /// Runs a task's steps, prints how long each took, and fails if any did.
    pub fn report(task: impl FnOnce(&mut Self)) -> Result<()> {
        let (mut steps, began) = (Self::default(), Instant::now());
        task(&mut steps);
        step("Time taken");
        eprint!("{}", steps.table(began.elapsed()));
        let failure = |step: &Step| Some(format!("{}: {:#}", step.name, step.outcome.as_ref().err()?));
        let failures: Vec<_> = steps.0.iter().filter_map(failure).collect();
        ensure!(failures.is_empty(), "{}", failures.join("\n"));
        Ok(())
    }

    pub fn run(&mut self, name: &str, work: impl FnOnce() -> Result<()>) {
        step(name);
        let began = Instant::now();
        let outcome = work();
        self.0.push(Step { name: name.to_owned(), took: began.elapsed(), outcome, is_aside: false });
    }

    /// Runs both at once. `aside` and its programs get only the processor time that `main` leaves unused.
    pub fn side_by_side(&mut self, main: impl FnOnce(&mut Self), aside: impl FnOnce(&mut Self) + Send) {
        let aside = thread::scope(|scope| {
            let aside = scope.spawn(|| {
                // On Linux this applies to the calling thread, and to the programs that it starts.
                if let Err(error) = rustix::process::nice(19) {
                    eprintln!("cannot lower the priority, so tests that wait may be slow: {error}");
                }
                let mut steps = Self::default();
                aside(&mut steps);
                steps
            });
            main(self);
            aside.join().unwrap_or_else(|panic| resume_unwind(panic))
        });
        self.0.extend(aside.0.into_iter().map(|step| Step { is_aside: true, ..step }));
    }

    pub fn has_failed(&self) -> bool {
        self.0.iter().any(|step| step.outcome.is_err())
    }

    fn table(&self, total: Duration) -> String {
        let line =
            |took: Duration, text: &str| format!("{:4}:{:02}  {text}\n", took.as_secs() / 60, took.as_secs() % 60);
        let row = |step: &Step| {
            let place = if step.is_aside { " (meanwhile)" } else { "" };
            let verdict = if step.outcome.is_err() { ": FAILED" } else { "" };
            line(step.took, &format!("{}{place}{verdict}", step.name))
        };
        self.0.iter().map(row).chain([line(total, "In all")]).collect()
    }
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn a_failure_on_either_side_fails_the_task_and_stops_no_other_step() {
        let mut has_run = false;
        let outcome = Steps::report(|steps| {
            let main = |steps: &mut Steps| {
                steps.run("first", || bail!("broken"));
                steps.run("second", || {
                    has_run = true;
                    Ok(())
                });
            };
            steps.side_by_side(main, |steps| steps.run("third", || bail!("also broken")));
        });
        assert_eq!(outcome.unwrap_err().to_string(), "first: broken\nthird: also broken");
        assert!(has_run);
    }
}
