//! The AWS IAM API, which some S3 stores serve too.

use crate::http::{Endpoint, Method, Request, Response, encode_pairs};
use crate::sigv4::Key;
use crate::xml::Element;
use crate::{Result, Tolerate};

/// The reason of an error about a missing user, role, key or policy.
pub const NO_SUCH_ENTITY: &str = "NoSuchEntity";
/// The reason of an error about making one of those twice.
pub const ENTITY_ALREADY_EXISTS: &str = "EntityAlreadyExists";

/// A client of one IAM endpoint.
pub struct Client {
    endpoint: Endpoint,
    region: String,
    key: Key,
}

impl Client {
    /// `region` is the one to sign for.
    pub fn new(endpoint: Endpoint, region: &str, key: Key) -> Self {
        Self { endpoint, region: region.to_owned(), key }
    }

    /// Calls an action, such as `CreateUser`.
    pub fn call(&self, action: &str, parameters: &[(&str, &str)]) -> Result<Element> {
        self.send(action, parameters)?.xml().map_err(|error| error.context(action))
    }

    /// Like [`Self::call`], for an action that some stores answer with no body.
    pub fn send(&self, action: &str, parameters: &[(&str, &str)]) -> Result<Response> {
        let form = [("Action", action), ("Version", "2010-05-08")].into_iter().chain(parameters.iter().copied());
        let mut request = Request::new(Method::Post, &self.endpoint)
            .header("content-type", "application/x-www-form-urlencoded; charset=utf-8")
            .body(encode_pairs(form));
        if action.starts_with("Get") || action.starts_with("List") {
            request = request.read_only();
        }
        self.key.sign(request, &self.region, "iam").send().map_err(|error| error.context(action))
    }

    /// Calls a `List…` action and returns the members of all its pages.
    pub fn list(&self, action: &str, parameters: &[(&str, &str)]) -> Result<Vec<Element>> {
        let mut members = Vec::new();
        let mut page = self.call(action, parameters)?;
        loop {
            members.extend(page.all("member").into_iter().cloned());
            if page.find("IsTruncated") != Some("true") {
                return Ok(members);
            }
            page = self.call(action, &[parameters, &[("Marker", page.require("Marker")?)]].concat())?;
        }
    }

    /// One page of the names of each `User` or each `Role`, and the marker of the next.
    pub fn page_of_names(&self, kind: &str, marker: Option<&str>) -> Result<(Vec<String>, Option<String>)> {
        let mut parameters = vec![("MaxItems", "1000")];
        parameters.extend(marker.filter(|marker| !marker.is_empty()).map(|marker| ("Marker", marker)));
        let page = self.call(&format!("List{kind}s"), &parameters)?;
        page.require(&format!("List{kind}sResult"))?;
        let names = page.all(&format!("{kind}Name")).into_iter().map(|name| name.text().to_owned()).collect();
        let next = (page.find("IsTruncated") == Some("true")).then(|| page.require("Marker")).transpose()?;
        Ok((names, next.map(str::to_owned)))
    }

    /// Whether the user exists and has an access key.
    pub fn has_key(&self, user: &str) -> Result<bool> {
        let reply = self.call("ListAccessKeys", &[("UserName", user)]).tolerate(&[NO_SUCH_ENTITY])?;
        let Some(reply) = reply else { return Ok(false) };
        reply.require("ListAccessKeysResult")?;
        Ok(reply.find("AccessKeyId").is_some() || reply.find("IsTruncated") == Some("true"))
    }

    /// The IDs of a user's access keys.
    pub fn key_ids(&self, user: &str) -> Result<Vec<String>> {
        let keys = self.list("ListAccessKeys", &[("UserName", user)])?;
        keys.iter().map(|key| key.require("AccessKeyId").map(str::to_owned)).collect()
    }

    /// Deletes every access key of a user, unless one of them is the key that this client signs with.
    pub fn delete_keys(&self, user: &str) -> Result<()> {
        let ids = self.key_ids(user)?;
        if ids.iter().any(|id| id == self.key.id()) {
            let message = format!("the account {user:?} is the driver's own admin, so the driver leaves it alone");
            return Err(crate::Error::needs_change("AccountNotOurs", message));
        }
        for id in &ids {
            self.call("DeleteAccessKey", &[("UserName", user), ("AccessKeyId", id)]).tolerate(&[NO_SUCH_ENTITY])?;
        }
        Ok(())
    }

    /// Adds an access key. Its secret is shown only once, so call [`Self::delete_keys`] first: an earlier reply may
    /// have been lost.
    pub fn create_key(&self, user: &str) -> Result<Key> {
        let reply = self.call("CreateAccessKey", &[("UserName", user)])?;
        Ok(Key::new(reply.require("AccessKeyId")?, reply.require("SecretAccessKey")?))
    }
}
