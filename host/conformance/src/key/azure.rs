use bucketwright_driver::{Pairs, keys};
use reqwest::header::HeaderValue;
use reqwest::{Method, Request};

use super::{Action, CONTENT, needed, url_under};
use crate::verdict::{Checked, require, skip};

pub(super) fn request(action: Action<'_>, details: &Pairs, secrets: &Pairs) -> Checked<Request> {
    let (method, blob, query, body) = match action {
        Action::Write(blob) | Action::WriteAnonymously(blob) => (Method::PUT, Some(blob), "", CONTENT.to_vec()),
        Action::WriteBytes(blob, size) => (Method::PUT, Some(blob), "", vec![b'x'; size]),
        Action::Read(blob) | Action::ReadAnonymously(Some(blob)) => (Method::GET, Some(blob), "", vec![]),
        Action::Remove(blob) => (Method::DELETE, Some(blob), "", vec![]),
        Action::List | Action::ReadAnonymously(None) => (Method::GET, None, "restype=container&comp=list&", vec![]),
        Action::StartUpload(blob) => (Method::PUT, Some(blob), "comp=block&blockid=a2l0&", CONTENT.to_vec()),
        Action::CreateBucket => (Method::PUT, None, "restype=container&", vec![]),
        Action::DeleteBucket => (Method::DELETE, None, "restype=container&", vec![]),
        Action::ReplaceMark => (Method::PUT, None, "restype=container&comp=metadata&", vec![]),
        Action::ReplacePolicy => (Method::PUT, None, "restype=container&comp=acl&", vec![]),
        _ => skip!("a container's SAS has no way to {action}"),
    };
    let token = needed(secrets, keys::AZURE_SAS_TOKEN)?;
    require!(!token.starts_with('?'), "{} must not start with `?`", keys::AZURE_SAS_TOKEN);
    let container = needed(details, keys::AZURE_CONTAINER)?;
    let mut url = url_under(needed(details, keys::AZURE_ENDPOINT)?, [container].into_iter().chain(blob))?;
    let token = if matches!(action, Action::ReadAnonymously(_) | Action::WriteAnonymously(_)) { "" } else { token };
    url.set_query(Some(&format!("{query}{token}")));

    let mut request = Request::new(method, url);
    request.headers_mut().insert("x-ms-version", HeaderValue::from_static("2021-08-06"));
    request.headers_mut().insert("content-length", body.len().into());
    if matches!(action, Action::Write(_) | Action::WriteBytes(..) | Action::WriteAnonymously(_)) {
        request.headers_mut().insert("x-ms-blob-type", HeaderValue::from_static("BlockBlob"));
    }
    *request.body_mut() = Some(body.into());
    Ok(request)
}
