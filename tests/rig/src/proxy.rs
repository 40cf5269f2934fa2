//! An HTTP proxy that fails on cue, for use in front of a store or the API server.
//!
//! ```no_run
//! # fn example(minio: &rig::Minio) -> anyhow::Result<()> {
//! use rig::{Answer, Proxy};
//!
//! let proxy = Proxy::start(&minio.endpoint)?;
//! proxy.script(|call| async move {
//!     match call.method.as_str() {
//!         "PUT" => call.lose_reply().await,
//!         "DELETE" => Answer::refuse(503),
//!         _ => call.pass().await,
//!     }
//! });
//! # Ok(()) }
//! ```

use std::{
    net::Ipv4Addr,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering},
    },
};

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use http::{HeaderMap, Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use reqwest::Body;
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::Runtime,
    sync::{RwLock, watch},
    task::JoinHandle,
};

use crate::Port;

/// A request that has reached the proxy and gone no further yet.
#[derive(Clone)]
pub struct Call {
    pub method: Method,
    /// With the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    upstream: Arc<Upstream>,
}

struct Upstream {
    url: String,
    client: reqwest::Client,
    /// Read while a request is with the server.
    is_closed: RwLock<bool>,
}

impl Call {
    pub fn is_write(&self) -> bool {
        !self.method.is_safe()
    }

    /// Sends the request on, and returns once the server has answered. The body then streams, so watches work.
    pub async fn pass(self) -> Answer {
        let is_closed = self.upstream.is_closed.read().await;
        if *is_closed {
            return Answer::hang_up();
        }
        let request = self.upstream.client.request(self.method, format!("{}{}", self.upstream.url, self.path));
        // The Host header stays as it came, because signatures cover it.
        Answer(request.headers(self.headers).body(self.body).send().await.ok().map(Response::from))
    }

    /// Lets the server carry out the request, then hangs up on the client.
    pub async fn lose_reply(self) -> Answer {
        if let Answer(Some(response)) = self.pass().await {
            let _ = response.into_body().collect().await;
        }
        Answer::hang_up()
    }
}

/// What the client gets.
pub struct Answer(Option<Response<Body>>);

impl Answer {
    /// This status, with no body.
    pub fn refuse(status: u16) -> Self {
        Self::reply(status, "")
    }

    pub fn reply(status: u16, body: impl Into<Body>) -> Self {
        let mut response = Response::new(body.into());
        *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        Self(Some(response))
    }

    /// Adds a header. One that is malformed is left out.
    #[must_use]
    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        if let (Some(response), Ok(value)) = (&mut self.0, value.parse()) {
            response.headers_mut().append(name, value);
        }
        self
    }

    /// A closed connection.
    pub fn hang_up() -> Self {
        Self(None)
    }

    /// Silence, until the client gives up.
    pub async fn never() -> Self {
        std::future::pending().await
    }

    /// The reply, to look at or change. There is none after a hang-up.
    pub fn response(&mut self) -> Option<&mut Response<Body>> {
        self.0.as_mut()
    }
}

type Script = Arc<dyn Fn(Call) -> BoxFuture<'static, Answer> + Send + Sync>;

/// Connections are numbered as they open, and a fault applies to those below its number.
#[derive(Clone, Copy, Default)]
struct Faults {
    stalled_below: u64,
    cut_below: u64,
}

struct State {
    upstream: Arc<Upstream>,
    script: Mutex<Option<Script>>,
    calls: Mutex<Vec<Call>>,
    opened: AtomicU64,
    faults: watch::Sender<Faults>,
}

/// Listens for plain HTTP, and passes everything on until told otherwise.
pub struct Proxy {
    /// Such as `http://127.0.0.1:12345`.
    pub url: String,
    state: Arc<State>,
    listening: JoinHandle<()>,
}

impl Proxy {
    /// `upstream` is a URL with no path. For HTTPS its certificate must come from [`crate::Ca::shared`].
    pub fn start(upstream: &str) -> Result<Self> {
        Self::listen(0, upstream)
    }

    /// A server that has only its [script](Self::script). What that passes on gets no answer.
    pub fn mock() -> Result<Self> {
        // No request can be made of this address.
        Self::listen(0, "")
    }

    /// [`Self::start`], on a given port.
    pub fn start_on(port: &Port, upstream: &str) -> Result<Self> {
        Self::listen(port.number(), upstream)
    }

    fn listen(port: u16, upstream: &str) -> Result<Self> {
        // On a runtime of their own, proxies keep going while a test blocks, and can be shared between tests.
        static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(Runtime::new);
        let runtime = RUNTIME.as_ref().map_err(|error| anyhow!("cannot start a runtime: {error}"))?;
        let _context = runtime.enter();

        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}", listener.local_addr()?);
        // A store may close a kept connection just as the next request takes it. Only a TLS one is worth that risk.
        let kept = if upstream.starts_with("https:") { usize::MAX } else { 0 };
        let client = crate::tls::http_builder()?.http1_only().pool_max_idle_per_host(kept).build()?;
        let state = Arc::new(State {
            upstream: Arc::new(Upstream {
                url: upstream.trim_end_matches('/').to_owned(),
                client,
                is_closed: RwLock::default(),
            }),
            script: Mutex::default(),
            calls: Mutex::default(),
            opened: AtomicU64::default(),
            faults: watch::Sender::default(),
        });
        let listening = runtime.spawn(accept(TcpListener::from_std(listener)?, state.clone()));
        Ok(Self { url, state, listening })
    }

    /// Lets `script` answer each request from now on. It may do or await anything before and after [`Call::pass`], and
    /// runs to its end even if the client has gone, so a held request can land late.
    pub fn script<F>(&self, script: impl Fn(Call) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        *self.state.script.lock() = Some(Arc::new(move |call| script(call).boxed()));
    }

    /// Ends the script and any stall.
    pub fn heal(&self) {
        *self.state.script.lock() = None;
        self.state.faults.send_modify(|faults| faults.stalled_below = 0);
    }

    /// Every request so far, whatever became of it.
    pub fn calls(&self) -> Vec<Call> {
        self.state.calls.lock().clone()
    }

    /// Moves no more bytes on any connection, open or new, until healed.
    pub fn stall(&self) {
        self.state.faults.send_modify(|faults| faults.stalled_below = u64::MAX);
    }

    /// Stalls only the connections that are open now, as when a NAT forgets them.
    pub fn stall_open(&self) {
        self.state.faults.send_modify(|faults| faults.stalled_below = self.state.opened.load(Ordering::SeqCst));
    }

    /// Passes nothing more on, and returns once the server has answered all that it was sent.
    pub async fn close(&self) {
        *self.state.upstream.is_closed.write().await = true;
    }

    /// Closes the connections that are open now.
    pub fn cut(&self) {
        self.state.faults.send_modify(|faults| faults.cut_below = self.state.opened.load(Ordering::SeqCst));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listening.abort();
        self.state.script.lock().take();
        self.state.faults.send_modify(|faults| faults.cut_below = u64::MAX);
    }
}

async fn accept(listener: TcpListener, state: Arc<State>) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(serve(stream, state.opened.fetch_add(1, Ordering::SeqCst), state.clone()));
    }
}

async fn serve(stream: TcpStream, number: u64, state: Arc<State>) {
    let _ = stream.set_nodelay(true);
    let mut changes = state.faults.subscribe();
    let service = service_fn(|request| answer(request, state.clone()));
    let mut connection = std::pin::pin!(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    loop {
        let faults = *changes.borrow_and_update();
        if number < faults.cut_below {
            return;
        }
        tokio::select! {
            biased;
            _ = changes.changed() => {}
            _ = &mut connection, if number >= faults.stalled_below => return,
        }
    }
}

/// An error makes hyper close the connection.
async fn answer(request: Request<Incoming>, state: Arc<State>) -> Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let call = Call {
        method: head.method,
        path: head.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
        headers: head.headers,
        body: body.collect().await?.to_bytes(),
        upstream: state.upstream.clone(),
    };
    state.calls.lock().push(call.clone());
    let script = state.script.lock().clone();
    let answering = match script {
        Some(script) => script(call),
        None => call.pass().boxed(),
    };
    tokio::spawn(answering).await?.0.context("hanging up")
}
