//! A bucket's documents, such as `?cors` and `?lifecycle`. Each is read and replaced whole.

use super::{Client, has_request_id};
use crate::http::{Method, Response};
use crate::xml::Element;
use crate::{Result, Tolerate};

impl Client {
    /// `None` if the store answers with one of the codes `absent`.
    pub(super) fn document(&self, bucket: &str, topic: &str, absent: &[&str]) -> Result<Option<Element>> {
        self.document_reply(bucket, topic, absent)?.map(|reply| reply.xml()).transpose()
    }

    /// The same, with the headers.
    pub(super) fn document_reply(&self, bucket: &str, topic: &str, absent: &[&str]) -> Result<Option<Response>> {
        let reply = self.exchange(self.request(Method::Get, bucket).query(topic, ""))?;
        // Garage says "none" with nothing but the status. A gateway's 404 must not pass for that, or rules would be lost.
        let is_bare_404 = reply.status() == 404 && reply.body().is_empty();
        if reply.status() == 204 || (is_bare_404 && (has_request_id(&reply) || !self.sends_ids()?)) {
            return Ok(None);
        }
        reply.success().tolerate(absent)
    }

    /// With `None`, removes it.
    pub(super) fn set_document(&self, bucket: &str, topic: &str, document: Option<Element>) -> Result<()> {
        let request = |method| self.request(method, bucket).query(topic, "");
        match document {
            Some(document) => self.write(request(Method::Put), &document).map(drop),
            None => self.send(request(Method::Delete)).map(drop),
        }
    }
}
