//! The crash sweep: the real binary is killed before and after each write of a claim's life.
//!
//! `SWEEP_ONLY=TEXT` runs only the cases whose name holds TEXT, such as `After store PUT add-user`.

mod life;
mod tripwire;

use std::{
    env, fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use futures::future::try_join_all;
use parking_lot::Mutex;

use self::{
    life::{Life, Step},
    tripwire::{Moment, Tripwire, Write},
};
use crate::harness::*;

/// Hosts that run side by side, each with its own BucketDriver and store.
const LANES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sequel {
    CarryOn,
    DeleteWhileDown,
}

struct Case {
    moment: Moment,
    write: Write,
    sequel: Sequel,
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}, {:?}", self.moment, self.write, self.sequel)
    }
}

scenario!(no_crash_point_leaks_or_loses_anything);
async fn no_crash_point_leaks_or_loses_anything(flavour: Flavour) -> Result<()> {
    // On a shared control plane, every restart would list the other tests' objects.
    let plane = Plane::private_and_busy(&flavour.crds().await?).await?;
    let began = Instant::now();
    let writes = record_clean_life(flavour, &plane).await?;
    let mut cases = cases_for(&writes);
    let only = env::var("SWEEP_ONLY").unwrap_or_default();
    cases.retain(|case| case.to_string().contains(&only));
    ensure!(!cases.is_empty(), "no case matches {only:?}");

    let (count, cases) = (cases.len(), Mutex::new(cases.into_iter()));
    let next_case = || cases.lock().next();
    let lane = || async {
        let world = World::on(flavour).plane(&plane).api_proxy().start().await?;
        while let Some(case) = next_case() {
            run(&world, &case).await.with_context(|| format!("in the case \"{case}\" of {}", world.name))?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..LANES.min(count)).map(|_| lane())).await?;

    let to_store = writes.iter().filter(|(_, write)| write.is_to_store()).count();
    println!(
        "{:?}: {} writes to the API server and {to_store} to the store, {} crash points, {count} cases run in {:.0?}",
        flavour.api,
        writes.len() - to_store,
        2 * writes.len(),
        began.elapsed()
    );
    Ok(())
}

/// The writes of a life in which nothing fails, each with its step.
async fn record_clean_life(flavour: Flavour, plane: &Arc<Plane>) -> Result<Vec<(Step, Write)>> {
    // A call that timed out would add writes that other lives never make.
    let patient = json!({"spec": {"limits": {"timeout": "2m"}}});
    let world = World::on(flavour).plane(plane).api_proxy().driver(patient).start().await?;
    let (wire, mut life, mut writes) = (Tripwire::set(&world, None), Life::new(&world), Vec::new());
    for &step in life.steps() {
        life.ask(step).await?;
        life.check(step).await?;
        let new: Vec<_> = wire.writes().into_iter().skip(writes.len()).collect();
        ensure!(new.iter().any(Write::is_to_store) && !new.iter().all(Write::is_to_store), "{step:?} made {new:?}");
        println!("{step:?}: {}", new.iter().map(Write::to_string).collect::<Vec<_>>().join(", "));
        writes.extend(new.into_iter().map(|write| (step, write)));
    }
    Ok(writes)
}

fn cases_for(writes: &[(Step, Write)]) -> Vec<Case> {
    let mut cases = Vec::new();
    for (step, write) in writes {
        for moment in [Moment::Before, Moment::After] {
            cases.push(Case { moment, write: write.clone(), sequel: Sequel::CarryOn });
            // In the last step the claim has been deleted already.
            if *step != Step::Delete {
                cases.push(Case { moment, write: write.clone(), sequel: Sequel::DeleteWhileDown });
            }
        }
    }
    cases
}

async fn run(world: &World, case: &Case) -> Result<()> {
    let wire = Tripwire::set(world, Some((case.moment, case.write.clone())));
    let mut life = Life::new(world);
    let mut steps = life.steps().iter().copied();
    let interrupted = loop {
        let Some(step) = steps.next() else {
            let killed = tokio::time::timeout(Duration::from_secs(30), wire.killed()).await;
            killed.with_context(|| format!("the write was never made, only {:?}", wire.writes()))?;
            break Step::Delete;
        };
        life.ask(step).await?;
        tokio::select! {
            biased;
            () = wire.killed() => break step,
            checked = life.check(step) => checked?,
        }
    };

    life.note_published_keys().await?;
    if case.sequel == Sequel::DeleteWhileDown && interrupted != Step::Delete {
        life.ask(Step::Delete).await?;
        restart(world).await?;
        return life.check(Step::Delete).await;
    }
    restart(world).await?;
    life.check(interrupted).await?;
    for step in steps {
        life.ask(step).await?;
        life.check(step).await?;
    }
    Ok(())
}

/// Returns once the host can act on what it finds, so that the checks that follow are of its doing too.
async fn restart(world: &World) -> Result<()> {
    world.host.restart().await?;
    super::wait_metric(&world.host, "bucketwright_driver_ready", &[("driver", &world.name)], 1.0).await?;
    super::wait_metric(&world.host, "bucketwright_queue_depth", &[], 0.0).await
}
