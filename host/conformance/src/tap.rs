//! Sits between a driver and its store, to record requests and to make one fail.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bucketwright_sandbox::{Interceptor, RawReply, RawRequest, Verdict};
use parking_lot::Mutex;
use reqwest::header::{CONTENT_LENGTH, HeaderMap};
use tokio::sync::Notify;

use crate::exchange::Exchange;
use crate::tape::Tape;

const WEB_PAGE: &str = "<html><head><title>Sign in</title></head><body>Please sign in.</body></html>";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Unsent,
    Unavailable,
    /// A gateway answers for the store with a 200, as one that wants a sign-in does.
    WebPage,
    /// Likewise, with no body and no headers.
    EmptyOk,
    /// A read gets the answer that it had before the latest writes.
    Stale,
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
            Self::EmptyOk => "was answered with a gateway's empty 200",
            Self::Stale => "got a stale answer",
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
    /// The first answer to each read, while they are being kept.
    first_answers: Option<HashMap<String, RawReply>>,
    /// Replies in XML and JSON are filled up to this size with white space.
    padding: usize,
    delay: Duration,
    may_land: Option<bool>,
    requests: usize,
}

pub(crate) struct Tap {
    state: Mutex<State>,
    crash: Notify,
    /// Whoever else wants to see the redacted exchanges.
    observer: Option<Arc<dyn Interceptor>>,
    pub tape: Option<Tape>,
}

impl Tap {
    pub fn new(observer: Option<Arc<dyn Interceptor>>, tape: Option<Tape>) -> Self {
        Self { state: Mutex::default(), crash: Notify::new(), observer, tape }
    }

    /// How many requests the driver has tried to make.
    pub fn requests(&self) -> usize {
        self.state.lock().requests
    }

    /// True while a call's first answer is what counts, so that it must not be retried.
    pub fn is_injecting(&self) -> bool {
        self.state.lock().fault.is_some()
    }

    pub fn is_watching(&self) -> bool {
        self.state.lock().recording.is_some()
    }

    /// From now on, keeps what [`Fault::Stale`] answers with.
    pub fn keep_first_answers(&self) {
        self.state.lock().first_answers = Some(HashMap::new());
    }

    pub fn pad_replies(&self, size: usize) {
        self.state.lock().padding = size;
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
                Fault::Unavailable => Verdict::Unavailable,
                Fault::WebPage | Fault::EmptyOk | Fault::Stale => Verdict::Send,
                Fault::LostReply | Fault::CutOff => Verdict::LoseReply,
            },
            _ => Verdict::Send,
        };
        recording.push(Exchange::from(request));
        Some((verdict, state.delay))
    }

    /// What the fault puts in the place of the store's reply, if this is the request that it hits.
    fn false_answer(&self, request: &RawRequest<'_>) -> Option<RawReply> {
        let state = self.state.lock();
        let (position, fault) = state.fault?;
        let hit = state.recording.as_ref()?.get(position..).filter(|rest| rest.len() == 1)?.first()?;
        match fault {
            _ if hit.url != *request.url => None,
            Fault::WebPage => Some(RawReply { body: WEB_PAGE.into(), ..RawReply::default() }),
            Fault::EmptyOk => Some(RawReply::default()),
            Fault::Stale => state.first_answers.as_ref()?.get(&hit.question()).cloned(),
            _ => None,
        }
    }

    /// Notes a true reply on its way to the driver.
    fn pass_on(&self, request: &RawRequest<'_>, reply: &mut RawReply) {
        let state = &mut *self.state.lock();
        let mut unanswered = state.recording.iter_mut().flatten().rev().filter(|exchange| exchange.reply.is_none());
        if let Some(exchange) = unanswered.find(|sent| sent.method == request.method && sent.url == *request.url) {
            exchange.reply = Some((reply.status.as_u16(), String::from_utf8_lossy(&reply.body).into_owned()));
        }
        if let Some(first_answers) = &mut state.first_answers
            && let Some(read) = Some(Exchange::from(request)).filter(|sent| !sent.is_write())
        {
            first_answers.entry(read.question()).or_insert_with(|| reply.clone());
        }
        let is_document = matches!(reply.body.first(), Some(b'<' | b'{' | b'[')) && str::from_utf8(&reply.body).is_ok();
        if is_document && reply.body.len() < state.padding {
            let mut body = reply.body.to_vec();
            body.resize(state.padding, b'\n');
            reply.headers.insert(CONTENT_LENGTH, body.len().into());
            reply.body = body.into();
        }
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

    fn answer(&self, request: &RawRequest<'_>) -> Option<RawReply> {
        self.false_answer(request).or_else(|| {
            let mut reply = self.tape.as_ref()?.play_driver(request)?;
            self.pass_on(request, &mut reply);
            Some(reply)
        })
    }

    fn amend(&self, request: &RawRequest<'_>, headers: &HeaderMap, reply: &mut RawReply) {
        self.tape.iter().for_each(|tape| tape.record_driver(request, headers, reply));
        self.pass_on(request, reply);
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
