//! Each test has a thread of its own, so what stands in for the host is kept by thread.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::rc::Rc;
use std::sync::LazyLock;
pub(crate) use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use super::Level;
use crate::http::{Request, Response};
use crate::testing::{Reply, Sent};
use crate::{Error, Result};

pub(crate) type Script = Box<dyn FnMut(&Sent) -> Reply>;

/// What one [`Harness`](crate::testing::Harness) keeps between calls.
#[derive(Default)]
pub(crate) struct Host {
    pub script: Option<Script>,
    pub sent: Vec<Sent>,
    cache: HashMap<String, (String, Duration)>,
}

thread_local! {
    pub(crate) static HOST: RefCell<Rc<RefCell<Host>>> = RefCell::default();
}

fn with_host<T>(work: impl FnOnce(&mut Host) -> T) -> T {
    work(&mut HOST.with_borrow(Rc::clone).borrow_mut())
}

pub(crate) fn elapsed() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

pub(crate) fn unix_seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(())
}

pub(crate) fn log(level: Level, message: &str) {
    eprintln!("{level:?}: {message}");
}

pub(crate) fn cache_get(key: &str) -> Option<String> {
    with_host(|host| host.cache.get(key).filter(|(_, end)| elapsed() < *end).map(|(value, _)| value.clone()))
}

pub(crate) fn cache_set(key: &str, value: &str, seconds: u32) {
    let end = elapsed() + Duration::from_secs(seconds.into());
    with_host(|host| host.cache.insert(key.to_owned(), (value.to_owned(), end)));
}

pub(crate) fn exchange(request: &Request) -> Result<Response> {
    let (method, target) = (request.method.as_str(), request.target());
    let sent = Sent { method, target, headers: request.headers.clone(), body: request.body.clone() };
    let scripted = with_host(|host| {
        host.sent.push(sent.clone());
        host.script.as_mut().map(|script| script(&sent))
    });
    match scripted.unwrap_or_else(|| send(&request.endpoint.origin(), &sent)) {
        Reply::Answered { status, headers, body } => Ok(Response::new(request, status, headers, body)),
        Reply::Unreachable => Err(Error::retry("StoreUnreachable", format!("{} was not sent", request.label()))),
        Reply::Lost => {
            Err(Error { may_land: true, ..Error::retry("NoAnswer", format!("{}: no answer", request.label())) })
        }
    }
}

fn send(origin: &str, sent: &Sent) -> Reply {
    let agent = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
    let agent = agent.timeout_global(Some(crate::time::remaining().min(Duration::from_secs(3600)))).build().new_agent();
    let request = ureq::http::Request::builder().method(sent.method).uri(format!("{origin}{}", sent.target));
    let request = sent.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
    let exchange = || -> Result<Reply, ureq::Error> {
        let (head, mut body) = agent.run(request.body(sent.body.as_slice())?)?.into_parts();
        let headers = head.headers.iter();
        let headers = headers.map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
        Ok(Reply::Answered { status: head.status.as_u16(), headers: headers.collect(), body: body.read_to_vec()? })
    };
    exchange().unwrap_or_else(|error| {
        log(Level::Error, &format!("{origin}: {error}"));
        match error {
            ureq::Error::Io(error) if error.kind() == ErrorKind::ConnectionRefused => Reply::Unreachable,
            ureq::Error::HostNotFound | ureq::Error::ConnectionFailed | ureq::Error::TlsRequired => Reply::Unreachable,
            _ => Reply::Lost,
        }
    })
}
