//! A container's ACL: each account's stored access policy, and the public level. A change keeps all the rest.

use bucketwright_sdk::http::{Method, Response};
use bucketwright_sdk::xml::Element;
use bucketwright_sdk::{Error, Mode, Result, Tolerate};

use crate::service::{Call, Service};

const MAX_POLICIES: usize = 5;
/// A policy must expire. The host ends it by revoking.
const FAR_FUTURE: &str = "2200-01-01T00:00:00.0000000Z";
/// Set by the same call as the policies, and reset unless it is sent again.
const PUBLIC_ACCESS: &str = "x-ms-blob-public-access";

fn rights(mode: Mode) -> &'static str {
    match mode {
        Mode::ReadWrite => "racwdxlt",
        Mode::ReadOnly => "rl",
        Mode::WriteOnly => "cw",
    }
}

/// Sets the policy `id`, or with no mode removes it.
pub fn replace(service: &Service, container: &str, id: &str, mode: Option<Mode>) -> Result<()> {
    let query = &[("comp", "acl")];
    let read = || -> Result<_> {
        let reply = service.send(Method::Get, Call { container, query, ..Call::default() })?;
        let (own, kept): (Vec<_>, Vec<_>) =
            policies(&reply)?.into_iter().partition(|policy| policy.find("Id") == Some(id));
        Ok((reply, own, kept))
    };
    let (mut reply, mut own, mut kept) = read()?;
    // One read may lag behind the grant, and the token would then live on with no record.
    if own.is_empty() && mode.is_none() {
        (reply, own, kept) = read()?;
    }
    // Writing the same again would restart the wait for it to take effect.
    if own.first().map(|policy| policy.find("Permission")) == mode.map(|mode| Some(rights(mode))) {
        return Ok(());
    }
    if let Some(mode) = mode {
        if kept.len() >= MAX_POLICIES {
            let message = format!(
                "Azure allows {MAX_POLICIES} stored access policies on the container {container:?} and all are in use. \
                 Each access takes one, and another while its key rotates; delete an access or an unused policy"
            );
            return Err(Error::needs_change("TooManyAccesses", message));
        }
        let terms = [Element::leaf("Expiry", FAR_FUTURE), Element::leaf("Permission", rights(mode))];
        kept.push(Element::new("SignedIdentifier", [Element::leaf("Id", id), Element::new("AccessPolicy", terms)]));
    }
    let public_access = reply.header(PUBLIC_ACCESS).map(|level| (PUBLIC_ACCESS.to_owned(), level.to_owned()));
    let xml = document(kept);
    let write = |headers| service.send(Method::Put, Call { container, query, headers, xml: xml.clone() });
    // An account that has since forbidden anonymous access still shows the level, and refuses to have it set.
    if write(public_access.into_iter().collect()).tolerate(&["PublicAccessNotPermitted"])?.is_none() {
        write([].into())?;
    }
    Ok(())
}

/// The level `container` lets anyone list too, so it is not what `public-read` sets.
pub fn is_public(service: &Service, container: &str) -> Result<bool> {
    Ok(service.send(Method::Get, Call { container, ..Call::default() })?.header(PUBLIC_ACCESS) == Some("blob"))
}

pub fn set_public(service: &Service, container: &str, is_public: bool) -> Result<()> {
    let query = &[("comp", "acl")];
    let reply = service.send(Method::Get, Call { container, query, ..Call::default() })?;
    let level = is_public.then_some("blob");
    if reply.header(PUBLIC_ACCESS) == level {
        return Ok(());
    }
    let headers = level.map(|level| (PUBLIC_ACCESS.to_owned(), level.to_owned())).into_iter().collect();
    let xml = document(policies(&reply)?);
    let written = service.send(Method::Put, Call { container, query, headers, xml });
    written.tolerate(&["PublicAccessNotPermitted"])?.map(drop).ok_or_else(|| {
        let message = "the storage account forbids anonymous access; allow it there, or remove public-read";
        Error::needs_change("PublicAccessNotPermitted", message)
    })
}

pub fn ids(service: &Service, container: &str) -> Result<Vec<String>> {
    let reply = service.send(Method::Get, Call { container, query: &[("comp", "acl")], ..Call::default() })?;
    policies(&reply)?.iter().map(|policy| policy.require("Id").map(str::to_owned)).collect()
}

fn policies(reply: &Response) -> Result<Vec<Element>> {
    let present = if reply.body().is_empty() { Element::default() } else { reply.xml()? };
    Ok(present.all("SignedIdentifier").into_iter().cloned().collect())
}

fn document(policies: Vec<Element>) -> String {
    format!(r#"<?xml version="1.0" encoding="utf-8"?>{}"#, Element::new("SignedIdentifiers", policies))
}
