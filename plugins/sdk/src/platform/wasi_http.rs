//! One exchange over `wasi:http`. An error's `may_land` says whether the request may have left.

use wasip2::http::outgoing_handler;
use wasip2::http::types::{self, ErrorCode, Fields, IncomingResponse, OutgoingBody, OutgoingRequest, Scheme};
use wasip2::io::streams::StreamError;

use crate::http::{Method, Request, Response};
use crate::{Error, Result};

/// The most that `blocking-write-and-flush` takes.
const WRITE_CHUNK: usize = 4096;
const READ_CHUNK: u64 = 64 * 1024;

pub(crate) fn exchange(request: &Request) -> Result<Response> {
    let (outgoing, body) = prepare(request).ok_or_else(|| {
        let message = format!("{}: a config value or secret holds a character that HTTP forbids", request.label());
        Error::needs_change("InvalidRequest", message)
    })?;
    let failed = |code| explain(request, code);
    let pending = outgoing_handler::handle(outgoing, None).map_err(failed)?;
    // A write fails when the request was refused early, and the response then says why.
    let _ = write(body, &request.body);
    pending.subscribe().block();
    let incoming = pending.get().and_then(Result::ok).unwrap_or(Err(ErrorCode::HttpResponseIncomplete));
    let incoming = incoming.map_err(failed)?;
    let headers = incoming.headers().entries();
    let headers = headers.into_iter().map(|(name, value)| (name, String::from_utf8_lossy(&value).into())).collect();
    Ok(Response::new(request, incoming.status(), headers, read(&incoming).map_err(failed)?))
}

fn prepare(request: &Request) -> Option<(OutgoingRequest, OutgoingBody)> {
    let headers = Fields::new();
    for (name, value) in &request.headers {
        headers.append(name, value.as_bytes()).ok()?;
    }
    if !request.body.is_empty() || matches!(request.method, Method::Put | Method::Post | Method::Patch) {
        headers.set("content-length", &[request.body.len().to_string().into_bytes()]).ok()?;
    }
    let method = match request.method {
        Method::Get => types::Method::Get,
        Method::Head => types::Method::Head,
        Method::Put => types::Method::Put,
        Method::Post => types::Method::Post,
        Method::Patch => types::Method::Patch,
        Method::Delete => types::Method::Delete,
    };
    let outgoing = OutgoingRequest::new(headers);
    outgoing.set_method(&method).ok()?;
    outgoing.set_scheme(Some(if request.endpoint.is_https() { &Scheme::Https } else { &Scheme::Http })).ok()?;
    outgoing.set_authority(Some(request.endpoint.authority())).ok()?;
    outgoing.set_path_with_query(Some(&request.target())).ok()?;
    let body = outgoing.body().ok()?;
    Some((outgoing, body))
}

fn write(body: OutgoingBody, bytes: &[u8]) -> Option<()> {
    let stream = body.write().ok()?;
    bytes.chunks(WRITE_CHUNK).try_for_each(|chunk| stream.blocking_write_and_flush(chunk)).ok()?;
    drop(stream);
    OutgoingBody::finish(body, None).ok()
}

fn read(response: &IncomingResponse) -> Result<Vec<u8>, ErrorCode> {
    let body = response.consume().map_err(|()| ErrorCode::HttpResponseIncomplete)?;
    let stream = body.stream().map_err(|()| ErrorCode::HttpResponseIncomplete)?;
    let mut bytes = Vec::new();
    loop {
        match stream.blocking_read(READ_CHUNK) {
            Ok(chunk) => bytes.extend(chunk),
            Err(StreamError::Closed) => return Ok(bytes),
            Err(StreamError::LastOperationFailed(error)) => {
                return Err(types::http_error_code(&error).unwrap_or(ErrorCode::HttpResponseIncomplete));
            }
        }
    }
}

fn explain(request: &Request, code: ErrorCode) -> Error {
    let origin = request.endpoint.origin();
    let unreachable = |why| {
        Error::retry(
            "StoreUnreachable",
            format!("{origin} {why}; check the driver's endpoint and that the store is up"),
        )
    };
    let unanswered =
        |reason, why: &str| Error { may_land: true, ..Error::retry(reason, format!("{}: {why}", request.label())) };
    match code {
        ErrorCode::HttpRequestDenied | ErrorCode::DestinationIpProhibited => Error::needs_change(
            "HostNotAllowed",
            format!("the sandbox denied a request to {origin}; add it to the BucketDriver's allowedHosts"),
        ),
        ErrorCode::TlsCertificateError => Error::needs_change(
            "UntrustedCertificate",
            format!("the certificate of {origin} is not trusted for that name; give the BucketDriver its CA bundle"),
        ),
        ErrorCode::TlsProtocolError => unreachable("failed the TLS handshake"),
        ErrorCode::DnsError(_) | ErrorCode::DnsTimeout | ErrorCode::DestinationNotFound => {
            unreachable("was not found in DNS")
        }
        ErrorCode::ConnectionRefused => unreachable("refused the connection"),
        ErrorCode::ConnectionTimeout | ErrorCode::DestinationUnavailable | ErrorCode::DestinationIpUnroutable => {
            unreachable("could not be reached")
        }
        ErrorCode::HttpResponseBodySize(_) => unanswered("ReplyTooLarge", "the reply is over the sandbox's size limit"),
        ErrorCode::InternalError(Some(cause)) => unanswered("NoAnswer", &format!("the store did not answer ({cause})")),
        other => unanswered("NoAnswer", &format!("the store did not answer ({other:?})")),
    }
}
