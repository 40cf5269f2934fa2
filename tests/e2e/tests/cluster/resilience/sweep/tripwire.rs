//! Names the host's writes as they pass the proxies, and kills it at one of them.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use rig::{Answer, Call, Host};
use tokio::sync::watch;

use crate::harness::World;

/// A write, by a name that is the same in every life. Its place in the whole order is not, since a claim and its
/// access are reconciled side by side.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    request: String,
    /// How many such requests came before it, not counting those that failed.
    earlier: usize,
}

impl Write {
    pub fn is_to_store(&self) -> bool {
        self.request.starts_with("store")
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} #{}", self.request, self.earlier + 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// The write never arrives.
    Before,
    /// It takes effect, and the host never hears so.
    After,
}

/// Such as `API PATCH bucketclaims/status`. `None` for what the host writes about its BucketDriver when it starts.
fn api_request(call: &Call) -> Option<String> {
    let path = call.path.split('?').next()?;
    if path.contains("/bucketdrivers") || path.contains("/namespaces/default/") {
        return None;
    }
    let mut segments = path.split('/').skip(if path.starts_with("/api/") { 3 } else { 4 }).collect::<Vec<_>>();
    if segments.first() == Some(&"namespaces") {
        segments.drain(..2);
    }
    let resource: Vec<_> = segments.into_iter().step_by(2).collect();
    Some(format!("API {} {}", call.method, resource.join("/")))
}

/// Such as `store PUT add-user` or `store PUT bucket?tagging`.
fn store_request(call: &Call) -> Option<String> {
    let (path, query) = call.path.split_once('?').unwrap_or((&call.path, ""));
    let on_bucket = format!("bucket?{}", query.split(['=', '&']).next()?);
    let target = path.strip_prefix("/minio/admin/v3/").unwrap_or(on_bucket.trim_end_matches('?'));
    Some(format!("store {} {target}", call.method))
}

pub struct Tripwire {
    host: Arc<Host>,
    target: Mutex<Option<(Moment, Write)>>,
    writes: Mutex<Vec<Write>>,
    has_killed: watch::Sender<bool>,
}

impl Tripwire {
    /// Replaces the world's last one. Without a target it only records.
    pub fn set(world: &World, target: Option<(Moment, Write)>) -> Arc<Self> {
        let (host, target) = (world.host.clone(), Mutex::new(target));
        let wire = Arc::new(Self { host, target, writes: Mutex::default(), has_killed: watch::Sender::default() });
        let namers: [fn(&Call) -> Option<String>; 2] = [api_request, store_request];
        for (proxy, name) in [world.api_proxy(), &world.store_proxy].into_iter().zip(namers) {
            let wire = wire.clone();
            proxy.script(move |call| {
                wire.clone().answer(Some(&call).filter(|call| call.is_write()).and_then(name), call)
            });
        }
        wire
    }

    async fn answer(self: Arc<Self>, request: Option<String>, call: Call) -> Answer {
        let Some(request) = request else { return call.pass().await };
        let write = {
            let mut writes = self.writes.lock();
            let write = Write { earlier: writes.iter().filter(|write| write.request == request).count(), request };
            writes.push(write.clone());
            write
        };
        if self.trip(Moment::Before, &write) {
            return Answer::hang_up();
        }
        let mut answer = call.pass().await;
        if answer.response().is_some_and(|response| response.status().is_success()) {
            self.trip(Moment::After, &write);
        } else {
            self.writes.lock().retain(|other| *other != write);
        }
        answer
    }

    fn trip(&self, moment: Moment, write: &Write) -> bool {
        let is_hit = self.target.lock().take_if(|target| target.0 == moment && target.1 == *write).is_some();
        if is_hit {
            self.host.kill();
            self.has_killed.send_replace(true);
        }
        is_hit
    }

    pub async fn killed(&self) {
        let _ = self.has_killed.subscribe().wait_for(|has_killed| *has_killed).await;
    }

    pub fn writes(&self) -> Vec<Write> {
        self.writes.lock().clone()
    }
}
