//! Carries one call's requests.
//!
//! Bodies are buffered whole, in the call's memory budget. Admin calls are small, and the host then knows for certain
//! whether each request was sent and answered.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header::HOST};
use http_body_util::{BodyExt, Full};
use tokio::{sync::Semaphore, time::timeout};
use tracing::Instrument;
use wasmtime_wasi_http::{Error as Code, RequestOptions, WasiBody, WasiHttpHooks};

use super::{Exchange, Message, RawExchange, RawReply, RawRequest, Verdict, address::Refused, origin};
use crate::{
    call::Call,
    error::root_cause,
    limits::{KIB, Violation},
};

/// Requests that one call may have on the wire. Further ones wait.
const MAX_IN_FLIGHT: usize = 8;
/// Exchanges of one call that an interceptor is shown.
const MAX_OBSERVED: usize = 2000;

pub(crate) struct Outbound {
    call: Arc<Call>,
    connections: Arc<Semaphore>,
}

impl Outbound {
    pub fn new(call: Arc<Call>) -> Self {
        Self { call, connections: Arc::new(Semaphore::new(MAX_IN_FLIGHT)) }
    }
}

type Done = Box<dyn Future<Output = Result<(), Code>> + Send>;

impl WasiHttpHooks for Outbound {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Done,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Done), Code>> + Send> {
        let (call, connections) = (self.call.clone(), self.connections.clone());
        // Decided at once, so that a refusal counts even if the driver never waits for it.
        let admitted = call.environment.egress.admit(request.method(), request.uri(), call.redactor(None));
        let admitted = admitted.map(|(client, url)| (client.clone(), url)).map_err(|why| refuse(&call, why));
        Box::new(async move {
            let (client, url) = admitted?;
            let (mut head, mut body) = request.into_parts();
            let mut buffer = Buffer::new(&call);
            while let Some(frame) = body.frame().await {
                buffer.push(&frame?.into_data().unwrap_or_default())?;
            }
            // Drivers sign the authority as they wrote it. No other name may reach a shared front end.
            let authority = head.uri.authority().and_then(|authority| HeaderValue::from_str(authority.as_str()).ok());
            head.headers.insert(HOST, authority.ok_or(Code::HttpRequestUriInvalid)?);
            let mut request = reqwest::Request::new(head.method, url);
            *request.headers_mut() = head.headers;
            // Stores want a length on a PUT or POST, even when it is zero.
            if buffer.bytes.is_empty() && matches!(request.method().as_str(), "PUT" | "POST" | "PATCH") {
                request.headers_mut().insert(http::header::CONTENT_LENGTH, HeaderValue::from(0));
            }
            *request.body_mut() = Some(Bytes::from_owner(buffer).into());

            let _connection = connections.acquire().await;
            let origin = origin(request.url());
            let span = tracing::info_span!(parent: &call.span, "http", method = %request.method(), origin);
            let trip = Trip { call: &call, origin, options: options.unwrap_or_default() };
            let response = trip.run(&client, request).instrument(span).await?;
            let response = response.map(|body| Full::new(body).map_err(Code::from).boxed_unsync());
            Ok((response, Box::new(async { Ok(()) }) as Done))
        })
    }

    /// Bounds what a guest can park in request bodies that it never sends.
    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        64 * KIB
    }
}

fn refuse(call: &Call, violation: Violation) -> Code {
    let code = match violation {
        Violation::ResponseSize { .. } => Code::HttpResponseBodySize(None),
        Violation::Memory(_) => Code::InternalError(Some(violation.to_string())),
        _ => Code::HttpRequestDenied,
    };
    call.report(violation);
    code
}

fn response_of(reply: RawReply) -> Response<Bytes> {
    let mut response = Response::new(reply.body);
    (*response.status_mut(), *response.headers_mut()) = (reply.status, reply.headers);
    response
}

/// One request's way to the store and back.
struct Trip<'a> {
    call: &'a Arc<Call>,
    origin: String,
    options: RequestOptions,
}

/// Why there is no response: a code for the guest, and words for people.
struct Failure(Code, String);

impl From<Code> for Failure {
    fn from(code: Code) -> Self {
        let cause = code.to_string();
        Self(code, cause)
    }
}

impl Trip<'_> {
    async fn run(&self, client: &reqwest::Client, request: reqwest::Request) -> Result<Response<Bytes>, Code> {
        let started = Instant::now();
        let (verdict, observed) = self.intercept(&request).await;
        let outcome = self.send(client, request, verdict).await;
        match &outcome {
            Ok(response) => {
                tracing::debug!(status = response.status().as_u16(), elapsed = ?started.elapsed(), "answered")
            }
            Err(Failure(code, _)) => tracing::debug!(error = %code, elapsed = ?started.elapsed(), "not answered"),
        }

        let mut record = self.call.record.lock();
        if let Some(RawExchange(exchange)) = observed.and_then(|index| record.exchanges.get_mut(index)) {
            exchange.elapsed = started.elapsed();
            exchange.outcome = match &outcome {
                Ok(reply) => Ok((reply.status().as_u16(), Message::capture(reply.headers(), reply.body()))),
                Err(Failure(_, cause)) => Err(cause.clone()),
            };
        }
        let failure = outcome.as_ref().err().filter(|_| record.violation.is_none());
        record.transport_failure = failure.map(|Failure(_, cause)| format!("{}: {cause}", self.origin));
        outcome.map_err(|Failure(code, _)| code)
    }

    /// The interceptor's verdict, and where this exchange is recorded for it.
    async fn intercept(&self, request: &reqwest::Request) -> (Verdict, Option<usize>) {
        let Some(interceptor) = &self.call.environment.interceptor else { return (Verdict::Send, None) };
        let (method, url) = (request.method().to_string(), request.url().to_string());
        let raw = RawRequest::from(request);
        let verdict = interceptor.decide(&raw).await;
        let exchanges = &mut self.call.record.lock().exchanges;
        if exchanges.len() == MAX_OBSERVED {
            return (verdict, None);
        }
        let outcome = Err("no answer before the call ended".to_owned());
        let request = Message::capture(request.headers(), raw.body);
        exchanges.push(RawExchange(Exchange { method, url, request, outcome, elapsed: Duration::ZERO }));
        (verdict, Some(exchanges.len() - 1))
    }

    async fn send(
        &self,
        client: &reqwest::Client,
        request: reqwest::Request,
        verdict: Verdict,
    ) -> Result<Response<Bytes>, Failure> {
        if verdict == Verdict::FailBeforeSending {
            return Err(Failure(Code::ConnectionRefused, "injected fault: not sent".to_owned()));
        }
        if verdict == Verdict::Unavailable {
            return Ok(response_of(RawReply { status: StatusCode::SERVICE_UNAVAILABLE, ..RawReply::default() }));
        }
        let watcher =
            self.call.environment.interceptor.as_ref().and_then(|watcher| Some((watcher, request.try_clone()?)));
        let changes = usize::from(!request.method().is_safe());
        {
            let mut record = self.call.record.lock();
            if record.ended {
                return Err(Code::HttpRequestDenied.into());
            }
            record.unanswered += changes;
        }
        let settle = || {
            let mut record = self.call.record.lock();
            record.unanswered = record.unanswered.saturating_sub(changes);
        };

        let answered = |status| {
            // These come from a gateway that got no answer itself.
            let is_unclear = matches!(status, StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT);
            if !is_unclear && verdict != Verdict::LoseReply {
                settle();
            }
        };
        let deliver = |reply| match verdict {
            Verdict::LoseReply => Err(Failure(Code::ConnectionTerminated, "injected fault: reply lost".to_owned())),
            _ => Ok(response_of(reply)),
        };
        if let Some(reply) = watcher.as_ref().and_then(|(interceptor, request)| interceptor.answer(&request.into())) {
            answered(reply.status);
            return deliver(reply);
        }

        let patience = self.options.first_byte_timeout.unwrap_or(Duration::MAX);
        let mut response = match timeout(patience, client.execute(request)).await {
            Err(_) => return Err(Code::HttpResponseTimeout.into()),
            Ok(Err(error)) => {
                if error.is_connect() {
                    settle();
                }
                return Err(self.explain(&error));
            }
            Ok(Ok(response)) => response,
        };
        answered(response.status());
        let body = self.read_body(&mut response).await?;
        let mut reply = RawReply { status: response.status(), headers: std::mem::take(response.headers_mut()), body };
        if let Some((interceptor, request)) = &watcher {
            interceptor.replied(&request.into(), reply.status.as_u16(), &reply.body);
            interceptor.amend(&request.into(), request.headers(), &mut reply);
        }
        deliver(reply)
    }

    async fn read_body(&self, response: &mut reqwest::Response) -> Result<Bytes, Failure> {
        let limit = self.call.environment.limits.response_size;
        let too_large = || refuse(self.call, Violation::ResponseSize { origin: self.origin.clone(), limit }).into();
        if response.content_length().is_some_and(|length| length > limit as u64) {
            return Err(too_large());
        }
        let patience = self.options.between_bytes_timeout.unwrap_or(Duration::MAX);
        let mut body = Buffer::new(self.call);
        loop {
            let chunk = timeout(patience, response.chunk()).await.map_err(|_| Code::ConnectionReadTimeout)?;
            match chunk.map_err(|error| self.explain(&error))? {
                Some(chunk) if body.bytes.len() + chunk.len() > limit => return Err(too_large()),
                Some(chunk) => body.push(&chunk)?,
                None => return Ok(Bytes::from_owner(body)),
            }
        }
    }

    fn explain(&self, error: &reqwest::Error) -> Failure {
        let cause = root_cause(error);
        if let Some(Refused(address)) = cause.downcast_ref() {
            return refuse(self.call, Violation::AddressRefused(format!("{} at {address}", self.origin))).into();
        }
        let cause = cause.to_string();
        let code = match error.is_connect() {
            false => Code::ConnectionTerminated,
            true if error.is_dns() => Code::DnsError { rcode: None, info_code: None },
            true if error.is_timeout() => Code::ConnectionTimeout,
            true if bucketwright_tls::is_untrusted(&cause) => {
                return Failure(
                    Code::TlsCertificateError,
                    format!("{cause}; give its CA in caBundle, or its own certificate if that is self-signed"),
                );
            }
            true if cause.contains("certificate") => Code::TlsCertificateError,
            true => Code::ConnectionRefused,
        };
        Failure(code, cause)
    }
}

/// Bytes that count against a call's memory for as long as they are held.
struct Buffer {
    call: Arc<Call>,
    bytes: Vec<u8>,
}

impl Buffer {
    fn new(call: &Arc<Call>) -> Self {
        Self { call: call.clone(), bytes: Vec::new() }
    }

    fn push(&mut self, chunk: &[u8]) -> Result<(), Code> {
        self.call.memory.take(chunk.len()).map_err(|violation| refuse(&self.call, violation))?;
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.call.memory.give_back(self.bytes.len());
    }
}
