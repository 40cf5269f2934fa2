//! One watch per host and kind. Each keeps its own order, lags on its own, and after a break starts from a new list.

use bucketwright_api::Kind;
use bucketwright_lifecycle::Cache;

use crate::{
    cluster::{Change, Stored},
    host::HostId,
    time::{LONGEST_LAG, SECOND, Time},
    world::World,
};

#[derive(Default)]
pub struct Watch {
    is_open: bool,
    /// Events of an earlier connection are dropped.
    connection: u32,
    last_delivery: Time,
    /// The serial of the last change that the cache has been told of.
    pub heard: u64,
}

fn is_selected(stored: &Stored) -> bool {
    stored.managed || !matches!(stored.key.kind(), Kind::Secret | Kind::ConfigMap | Kind::Event)
}

impl World {
    pub fn notify_watches(&mut self, change: &Change) {
        let kind = change.new.key.kind();
        // An object that loses the label leaves the watch as if it had been deleted.
        let was_selected = change.old.as_deref().is_some_and(is_selected);
        let is_removal = change.is_removal || !is_selected(&change.new);
        if !was_selected && is_removal {
            return;
        }
        let listening = self.hosts.iter().filter(|(_, host)| host.watches[&kind].is_open);
        for id in listening.map(|(id, _)| *id).collect::<Vec<_>>() {
            if self.strikes(self.plan.faults.broken_watch, "dropped watch events") {
                self.trace(|| format!("host {id}'s watch on {kind} breaks"));
                self.relist(id, kind);
                continue;
            }
            let stored = change.new.clone();
            self.deliver(id, kind, change.serial, move |cache| match is_removal {
                true => cache.deleted(kind, stored.object.clone()),
                false => cache.changed(kind, stored.object.clone()),
            });
        }
    }

    /// The watch falls silent, and the host finds that out only after `delay`.
    pub fn stall_watch(&mut self, id: HostId, kind: Kind, delay: Time) {
        let connection = self.disconnect(id, kind);
        self.for_host(id, delay, move |world| {
            if world.watch(id, kind).connection == connection {
                world.relist(id, kind);
            }
        });
    }

    /// A cache that has seen resource versions go back asks for new lists.
    pub fn relist_where_wanted(&mut self, id: HostId) {
        let host = &self.hosts[&id];
        for kind in host.watches.keys().copied().filter(|kind| host.cache.wants_list(*kind)).collect::<Vec<_>>() {
            self.saw("cache asks for a list");
            self.trace(|| format!("host {id} wants a list of {kind}"));
            self.relist(id, kind);
        }
    }

    fn disconnect(&mut self, id: HostId, kind: Kind) -> u32 {
        let watch = self.watch(id, kind);
        *watch = Watch { is_open: false, connection: watch.connection + 1, last_delivery: 0, heard: watch.heard };
        watch.connection
    }

    pub fn relist(&mut self, id: HostId, kind: Kind) {
        let (connection, delay) = (self.disconnect(id, kind), self.lag());
        self.host(id).cache.begin_listing(kind);
        self.for_host(id, delay, move |world| {
            if world.watch(id, kind).connection != connection {
                return;
            }
            world.watch(id, kind).is_open = true;
            let selected = world.cluster.list(kind).filter(|stored| is_selected(stored));
            let (objects, version) = (selected.map(|stored| stored.object.clone()).collect(), world.cluster.version);
            world.deliver(id, kind, world.cluster.serial, move |cache| cache.listed(kind, objects, version));
        });
    }

    fn deliver(&mut self, id: HostId, kind: Kind, serial: u64, tell: impl FnOnce(&Cache) + 'static) {
        let earliest = self.now + self.lag();
        let watch = self.watch(id, kind);
        watch.last_delivery = watch.last_delivery.max(earliest);
        let (connection, due) = (watch.connection, watch.last_delivery);
        self.for_host(id, due - self.now, move |world| {
            if world.watch(id, kind).connection == connection {
                world.watch(id, kind).heard = serial;
                tell(&world.host(id).cache);
                world.relist_where_wanted(id);
            }
        });
    }

    fn lag(&mut self) -> Time {
        if !self.strikes(self.plan.faults.lag, "stale cache") {
            return self.random.u64(1..8);
        }
        let longest = [50, SECOND, LONGEST_LAG][self.random.usize(..3)];
        self.random.u64(1..longest)
    }

    fn watch(&mut self, id: HostId, kind: Kind) -> &mut Watch {
        self.host(id).watches.get_mut(&kind).expect("the kind is watched")
    }
}
