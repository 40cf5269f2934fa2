//! Sits between a driver and its store, to record requests and to make one fail.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bucketwright_sandbox::{Interceptor, RawRequest, Verdict};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::exchange::Exchange;

const WEB_PAGE: &str = "<html><head><title>Sign in</title></head><body>Please sign in.</body></html>";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Unsent,
    Unavailable,
    /// A gateway answers for the store with a 200, as one that wants a sign-in does.
    WebPage,
    LostReply,
    /// The request lands and the call ends there, as when the host is killed. The driver gets no chance to tidy up.
    CutOff,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unsent => "could not be sent",
            Self::Unavailable => "was answered with a 503",
            Self::WebPage => "was answered with a gateway's web page",
            Self::LostReply => "lost its reply",
            Self::CutOff => "was the last before a crash",
        })
    }
}

/// What came of a call with a fault in it.
pub(crate) struct Injected<T> {
    /// Nothing if the call was cut off.
    pub result: Option<T>,
    /// The request that failed. Nothing if the call made too few.
    pub hit: Option<Exchange>,
    pub exchanges: Vec<Exchange>,
    /// What the driver itself put in its error. The sandbox corrects that before anyone else sees it.
    pub may_land: Option<bool>,
}

#[derive(Default)]
struct State {
    recording: Option<Vec<Exchange>>,
    fault: Option<(usize, Fault)>,
    delay: Duration,
    may_land: Option<bool>,
    requests: usize,
}

pub(crate) struct Tap {
    state: Mutex<State>,
    crash: Notify,
    /// Whoever else wants to see the redacted exchanges.
    observer: Option<Arc<dyn Interceptor>>,
}

impl Tap {
    pub fn new(observer: Option<Arc<dyn Interceptor>>) -> Self {
        Self { state: Mutex::default(), crash: Notify::new(), observer }
    }

    /// How many requests the driver has tried to make.
    pub fn requests(&self) -> usize {
        self.state.lock().requests
    }

    /// True while a call's first answer is what counts, so that it must not be retried.
    pub fn is_injecting(&self) -> bool {
        self.state.lock().fault.is_some()
    }

    /// Forgets what an interrupted check had set up.
    pub fn reset(&self) {
        *self.state.lock() = State::default();
    }

    pub async fn watch<T>(&self, calls: impl Future<Output = T>) -> (T, Vec<Exchange>) {
        self.state.lock().recording = Some(Vec::new());
        let result = calls.await;
        (result, self.state.lock().recording.take().unwrap_or_default())
    }

    /// Fails the request at `position`, counted from zero.
    pub async fn inject<T>(&self, position: usize, fault: Fault, call: impl Future<Output = T>) -> Injected<T> {
        self.state.lock().fault = Some((position, fault));
        let until_crash = async {
            tokio::select! {
                biased;
                () = self.crash.notified() => None,
                result = call => Some(result),
            }
        };
        let (result, exchanges) = self.watch(until_crash).await;
        let mut state = self.state.lock();
        state.fault = None;
        Injected { result, hit: exchanges.get(position).cloned(), exchanges, may_land: state.may_land.take() }
    }

    pub async fn slowed<T>(&self, delay: Duration, call: impl Future<Output = T>) -> T {
        self.state.lock().delay = delay;
        let result = call.await;
        self.state.lock().delay = Duration::ZERO;
        result
    }

    /// Records the request. Nothing means that it comes after the crash.
    fn admit(&self, request: &RawRequest<'_>) -> Option<(Verdict, Duration)> {
        let state = &mut *self.state.lock();
        state.requests += 1;
        state.may_land = None;
        let Some(recording) = &mut state.recording else { return Some((Verdict::Send, state.delay)) };
        let verdict = match state.fault {
            Some((position, Fault::CutOff)) if position < recording.len() => return None,
            Some((position, fault)) if position == recording.len() => match fault {
                Fault::Unsent => Verdict::FailBeforeSending,
                Fault::Unavailable | Fault::WebPage => Verdict::Unavailable,
                Fault::LostReply | Fault::CutOff => Verdict::LoseReply,
            },
            _ => Verdict::Send,
        };
        let body = String::from_utf8_lossy(request.body).into_owned();
        recording.push(Exchange { method: request.method.to_owned(), url: request.url.clone(), body, reply: None });
        Some((verdict, state.delay))
    }
}

#[async_trait]
impl Interceptor for Tap {
    async fn decide(&self, request: &RawRequest<'_>) -> Verdict {
        let Some((verdict, delay)) = self.admit(request) else {
            self.crash.notify_waiters();
            return Verdict::FailBeforeSending;
        };
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        verdict
    }

    fn page_instead(&self) -> Option<&'static str> {
        matches!(self.state.lock().fault, Some((_, Fault::WebPage))).then_some(WEB_PAGE)
    }

    fn replied(&self, request: &RawRequest<'_>, status: u16, body: &[u8]) {
        let mut state = self.state.lock();
        let mut unanswered = state.recording.iter_mut().flatten().rev().filter(|exchange| exchange.reply.is_none());
        if let Some(exchange) = unanswered.find(|sent| sent.method == request.method && sent.url == *request.url) {
            exchange.reply = Some((status, String::from_utf8_lossy(body).into_owned()));
        }
    }

    fn returned(&self, may_land: Option<bool>) {
        self.state.lock().may_land = may_land;
    }

    fn observe(&self, exchange: &bucketwright_sandbox::Exchange) {
        if let Some(observer) = &self.observer {
            observer.observe(exchange);
        }
    }
}
