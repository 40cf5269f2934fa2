//! A bucket's switches: versioning, and the block on public ACLs.

use super::Client;
use crate::Result;
use crate::http::Method;
use crate::xml::Element;

impl Client {
    /// Whether versioning is on.
    pub fn versioning(&self, bucket: &str) -> Result<bool> {
        let reply = self.send(self.request(Method::Get, bucket).query("versioning", ""))?.xml()?;
        Ok(reply.find("Status") == Some("Enabled"))
    }

    /// Turns versioning on, or suspends it. A bucket that never had it is left that way.
    pub fn set_versioning(&self, bucket: &str, on: bool) -> Result<()> {
        if self.versioning(bucket)? != on {
            let status = Element::leaf("Status", if on { "Enabled" } else { "Suspended" });
            self.set_document(bucket, "versioning", Some(Element::new("VersioningConfiguration", [status])))?;
        }
        Ok(())
    }

    /// Makes the store disregard every ACL that opens the bucket or an object to all, and still take such uploads.
    pub fn ignore_public_acls(&self, bucket: &str) -> Result<()> {
        let block = Element::new("PublicAccessBlockConfiguration", [Element::leaf("IgnorePublicAcls", true)]);
        self.set_document(bucket, "publicAccessBlock", Some(block))
    }
}
