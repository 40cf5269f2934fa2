//! The list of a store's buckets.

use super::Client;
use crate::http::{Method, Request};
use crate::xml::Element;
use crate::{BucketPage, ListedBucket, Marking, Result};

impl Client {
    /// All of [`Inventory::list_buckets`](crate::Inventory::list_buckets), without marks and contents.
    ///
    /// A store that does not page gives all its buckets at once.
    pub fn list_buckets(&self, cursor: Option<&str>) -> Result<BucketPage> {
        let mut request = Request::new(Method::Get, &self.endpoint).query("max-buckets", 5000);
        if let Some(cursor) = cursor {
            request = request.query("continuation-token", cursor);
        }
        // A bucket of another region can't be asked about here.
        if self.names_location {
            request = request.query("bucket-region", &self.region);
        }
        let reply = self.read(request, "ListAllMyBucketsResult")?;
        let listed = |bucket: &Element| {
            let name = bucket.require("Name")?.to_owned();
            Ok(ListedBucket { name, id: None, marking: Marking::Unknown, contents: None })
        };
        let next = reply.child("ContinuationToken").map(Element::text).filter(|next| !next.is_empty());
        let buckets = reply.all("Bucket").into_iter().map(listed).collect::<Result<_>>()?;
        Ok(BucketPage { buckets, next: next.map(str::to_owned) })
    }
}
