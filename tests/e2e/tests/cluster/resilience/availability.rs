//! Leaders, standbys and shards. Times are printed; what is asserted is the order of things, and the Lease.

use std::{sync::Arc, time::Instant};

use jiff::{SignedDuration, Timestamp};
use rig::{Answer, Host, Signal};
use tokio::sync::{Semaphore, SemaphorePermit, watch};

use super::wait_metric;
use crate::harness::*;

const LEADER: &str = "bucketwright_leader";
/// For a leader whose Lease has to run out. A busy machine could not renew a much shorter one in time.
const SHORT_LEASE: &str = "--lease-duration=6s";
/// For every other host. It outlasts the test's patience, so a takeover can't come from waiting for it.
const LONG_LEASE: &str = "--lease-duration=10m";

struct Pair {
    /// Its host leads.
    world: World,
    standby: Host,
    _turn: SemaphorePermit<'static>,
}

impl Pair {
    async fn start(flavour: Flavour, leaders_lease: &'static str, call_timeout: &str) -> Result<Self> {
        // Many hosts that start at once can starve a small machine's API server for longer than a leader's term.
        static TURNS: Semaphore = Semaphore::const_new(2);
        let turn = TURNS.acquire().await?;
        let limits = json!({"spec": {"limits": {"timeout": call_timeout}}});
        let world = World::on(flavour).host(move |host| host.leader_elect().arg(leaders_lease));
        let world = world.api_proxy().driver(limits).start().await?;
        let standby = Host::on(&world.plane).namespace(&world.system.name).leader_elect().arg(LONG_LEASE);
        let standby = standby.arg(format!("--driver-selector={HOST_LABEL}={}", world.name));
        let standby = standby.arg(format!("--lease-name={}", world.name)).start().await?;
        wait_metric(&standby, "bucketwright_driver_ready", &[("driver", &world.name)], 1.0).await?;
        assert_eq!((world.host.metric(LEADER, &[]).await?, standby.metric(LEADER, &[]).await?), (1.0, 0.0));
        Ok(Self { world, standby, _turn: turn })
    }

    async fn lease(&self) -> Result<Value> {
        Ok(self.world.system.get("Lease", &self.world.name).await?["spec"].take())
    }

    /// The Lease once the standby holds it.
    async fn wait_takeover(&self) -> Result<Value> {
        wait_metric(&self.standby, LEADER, &[], 1.0).await?;
        self.lease().await
    }

    /// Serves one claim from the leader and, after `signal`, one from the standby. Returns how much longer the
    /// leader's Lease had to run when the standby took it.
    async fn fail_over(&self, signal: Signal) -> Result<SignedDuration> {
        let world = &self.world;
        let before = world.provision_with_data("before").await?;
        assert_eq!(calls(&self.standby, &world.name, "create-bucket").await?, 0.0);
        let old = self.lease().await?;
        let began = Instant::now();
        world.host.process().signal(signal)?;
        let after = world.provision("after").await?;
        println!("the standby had served a new claim {:.1?} after the signal", began.elapsed());

        let new = self.lease().await?;
        assert_ne!(new["holderIdentity"], old["holderIdentity"]);
        assert_eq!(new["leaseTransitions"], old["leaseTransitions"].as_u64().unwrap() + 1);
        after.check().await?;
        before.check_data().await?;
        world.remove("before").await?;
        world.remove("after").await?;
        world.wait_nothing_left().await?;
        let time = |field: &Value| text(field).parse::<Timestamp>();
        let expiry =
            time(&old["renewTime"])? + SignedDuration::from_secs(old["leaseDurationSeconds"].as_i64().unwrap());
        Ok(time(&new["acquireTime"])?.duration_until(expiry))
    }
}

async fn calls(host: &Host, driver: &str, operation: &str) -> Result<f64> {
    host.metric("bucketwright_driver_calls_total", &[("driver", driver), ("operation", operation)]).await
}

/// Holds back the store's reply to the next request whose path has a given text.
struct HeldReply {
    is_held: watch::Sender<bool>,
    is_released: watch::Sender<bool>,
}

impl HeldReply {
    fn next(world: &World, text: &'static str) -> Arc<Self> {
        let held = Arc::new(Self { is_held: watch::Sender::default(), is_released: watch::Sender::default() });
        let shared = held.clone();
        world.store_proxy.script(move |call| {
            let held = shared.clone();
            async move {
                let matches = call.path.contains(text);
                let answer = call.pass().await;
                if matches && !held.is_held.send_replace(true) {
                    let _ = held.is_released.subscribe().wait_for(|is_released| *is_released).await;
                }
                answer
            }
        });
        held
    }

    async fn wait(&self) -> Result<()> {
        eventually("the request", || async {
            ensure!(*self.is_held.borrow(), "it has not come");
            Ok(())
        })
        .await
    }

    fn release(&self) {
        self.is_released.send_replace(true);
    }
}

scenario!(after_sigkill_the_standby_serves_once_the_lease_has_run_out: cosi_v1);
async fn after_sigkill_the_standby_serves_once_the_lease_has_run_out(flavour: Flavour) -> Result<()> {
    let left = Pair::start(flavour, SHORT_LEASE, "30s").await?.fail_over(Signal::KILL).await?;
    assert!(left.is_negative(), "the Lease had {left:#} to run");
    Ok(())
}

scenario!(after_sigterm_the_standby_need_not_wait_for_the_lease: cosi_v1);
async fn after_sigterm_the_standby_need_not_wait_for_the_lease(flavour: Flavour) -> Result<()> {
    let pair = Pair::start(flavour, LONG_LEASE, "30s").await?;
    let left = pair.fail_over(Signal::TERM).await?;
    assert!(left.is_positive(), "the Lease had run out by {left:#}");
    assert!(pair.world.host.process().wait().await?.success());
    Ok(())
}

scenario!(a_call_that_hangs_does_not_hold_up_a_shutdown: cosi_v1);
async fn a_call_that_hangs_does_not_hold_up_a_shutdown(flavour: Flavour) -> Result<()> {
    let Pair { world, standby: _standby, _turn } = Pair::start(flavour, LONG_LEASE, "5m").await?;
    let grant = HeldReply::next(&world, "set-user-or-group-policy");
    world.request("books").await?;
    grant.wait().await?;
    assert!(world.host.terminate().await?.success());

    let keys = world.wait_keys("books").await?;
    keys.check().await?;
    let accounts = world.store_accounts().await?;
    assert!(accounts.iter().all(|name| name.ends_with(keys.id())), "{accounts:?}");
    Ok(())
}

scenario!(a_leader_that_cannot_renew_stops_before_the_standby_starts: cosi_v1);
async fn a_leader_that_cannot_renew_stops_before_the_standby_starts(flavour: Flavour) -> Result<()> {
    let pair = Pair::start(flavour, SHORT_LEASE, "4s").await?;
    let world = &pair.world;
    // The leader has work that keeps it calling the store, and all else that it needs to go on.
    world.store_proxy.script(|_| async { Answer::refuse(503) });
    world.request("books").await?;
    world.wait_warning("BucketClaim", "books", &["could not create"]).await?;
    world.api_proxy().script(|call| async move {
        if call.is_write() && call.path.contains("/leases/") { Answer::never().await } else { call.pass().await }
    });

    world.wait_logged(&["lost the Lease"]).await?;
    // By its own words, since this test may have been slow to notice.
    let log = world.host.log();
    let line = log.lines().find(|line| line.contains("lost the Lease"));
    let ended: Timestamp = line.and_then(|line| line.split(' ').next()).unwrap_or_default().parse()?;
    let last = pair.lease().await?;
    world.store_proxy.heal();
    let taken: Timestamp = text(&pair.wait_takeover().await?["acquireTime"]).parse()?;
    println!("the leader had ended {:#} before the standby began", ended.duration_until(taken));
    assert!(ended < taken, "the leader ran until {ended}, and the Lease was {last}");
    world.wait_keys("books").await?.check().await?;

    // The same process is a standby now, and leads again when its turn comes.
    assert_eq!(world.host.metric(LEADER, &[]).await?, 0.0);
    world.api_proxy().heal();
    pair.standby.terminate().await?;
    world.remove("books").await?;
    world.wait_nothing_left().await
}

scenario!(a_frozen_leader_does_not_finish_its_call_when_it_wakes: cosi_v1);
async fn a_frozen_leader_does_not_finish_its_call_when_it_wakes(flavour: Flavour) -> Result<()> {
    // The call's own timeout is too long to be what stops it.
    let pair = Pair::start(flavour, SHORT_LEASE, "5m").await?;
    let (world, leader) = (&pair.world, pair.world.host.process());
    let first_write = HeldReply::next(world, "add-canned-policy");
    world.request("books").await?;
    first_write.wait().await?;
    // A request that is on its way out when the process freezes can't be called back.
    world.wait_event("Normal", "BucketClaim", "books", &[]).await?;
    leader.signal(Signal::STOP)?;
    first_write.release();
    pair.wait_takeover().await?;
    let keys = world.wait_keys("books").await?;

    // That includes a renewal, which the API server refuses since the Lease has changed.
    let is_work = |call: &&rig::Call| call.is_write() && !call.path.contains("/leases/");
    let api_writes = || world.api_proxy().calls().iter().filter(is_work).count();
    let before = (world.count_store_writes(), api_writes());
    leader.signal(Signal::CONT)?;
    world.wait_logged(&["lost the Lease"]).await?;
    assert_eq!((world.count_store_writes(), api_writes()), before, "writes to the store and the API server");
    keys.check().await
}

scenario!(hosts_split_the_drivers_by_label: cosi_v1, obc);
async fn hosts_split_the_drivers_by_label(flavour: Flavour) -> Result<()> {
    let mut shards = Vec::new();
    for label in [rig::unique("east"), rig::unique("west")] {
        let labelled = json!({"metadata": {"labels": {HOST_LABEL: label}}});
        let world = World::on(flavour).driver(labelled.clone()).bare().start().await?;
        // In one namespace, and with no --lease-name.
        let host = Host::on(&world.plane).leader_elect().arg(format!("--driver-selector={HOST_LABEL}={label}"));
        let host = host.arg(LONG_LEASE).start().await?;
        world.system.apply(&world.driver).await?;
        world.apply_classes().await?;
        shards.push((world, host, labelled));
    }
    let [(east, east_host, _), (west, west_host, west_label)] = &shards[..] else { unreachable!() };
    let (east_keys, _) = tokio::try_join!(east.provision_with_data("books"), west.provision("books"))?;
    for (host, own, other) in [(east_host, east, west), (west_host, west, east)] {
        assert_eq!(host.metric(LEADER, &[]).await?, 1.0);
        assert_eq!(calls(host, &own.name, "grant").await?, 1.0);
        assert_eq!(host.metric("bucketwright_driver_calls_total", &[("driver", &other.name)]).await?, 0.0);
    }

    // With its host gone, a driver's work waits until a label hands it to another.
    east_host.kill();
    east.delete("books").await?;
    west.remove("books").await?;
    east_keys.check_data().await?;
    east.change_driver(west_label.clone()).await?;
    east.wait_nothing_left().await
}
