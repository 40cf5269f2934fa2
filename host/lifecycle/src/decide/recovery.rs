//! Which bucket an admin has promised to a claim, after the cluster that had its records was lost.

use bucketwright_api::{Meta, names::admin};

use crate::{
    model::request::{Claim, NameRequest},
    naming, options,
    problem::Problem,
    reason::Reason,
};

/// The value of a BucketDriver's `recover`.
#[derive(Clone, Copy)]
pub(crate) struct Recoveries<'a> {
    pub driver: &'a str,
    pub list: &'a str,
}

impl<'a> Recoveries<'a> {
    /// Each claim, as `namespace/name`, with its bucket.
    fn entries(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let entries = options::list(self.list).map(|entry| entry.split_once('=').unwrap_or((entry, "")));
        entries.map(|(claim, bucket)| (claim.trim(), bucket.trim()))
    }

    pub fn fault(self, what: &str) -> Problem {
        let message = format!("{} on BucketDriver {} {what}. An admin must correct that", admin::RECOVER, self.driver);
        Problem::invalid(message).by_admin().polled()
    }

    /// The bucket that is promised to this claim. It refuses a claim that names one that is promised to another.
    pub fn bucket_for(self, item: &Meta, claim: &Claim) -> Result<Option<String>, Problem> {
        let (path, asked) = (format!("{}/{}", item.namespace, item.name), &claim.name);
        let is_asked = |bucket: &str| matches!(asked, NameRequest::Exact(name) if name == bucket);
        let Some((_, bucket)) = self.entries().find(|(listed, _)| *listed == path) else {
            let Some((_, bucket)) = self.entries().find(|(_, bucket)| is_asked(bucket)) else { return Ok(None) };
            let message =
                format!("The bucket name {bucket:?} belongs to another claim. Choose another spec.bucketName");
            return Err(Problem::new(Reason::BucketNameTaken, message).polled());
        };
        if naming::check_bucket_name(bucket).is_err() {
            Err(self.fault("names this claim with no valid bucket; each entry is NAMESPACE/CLAIM=BUCKET"))
        } else if self.entries().any(|(other, its)| (other == path) != (its == bucket)) {
            Err(self.fault(&format!("names this claim or the bucket {bucket:?} twice")))
        } else if matches!(asked, NameRequest::Exact(_)) && !is_asked(bucket) {
            Err(self.fault(&format!("gives this claim the bucket {bucket:?}, and spec.bucketName names another")))
        } else {
            Ok(Some(bucket.to_owned()))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_promised_bucket_goes_to_its_claim_alone() {
        let item: Meta = serde_json::from_value(json!({"namespace": "ops", "name": "metrics"})).unwrap();
        let (named, generated) = (NameRequest::Exact("thanos".into()), NameRequest::Prefix("thanos".into()));
        for (list, name, expected) in [
            ("", &named, Ok(None)),
            ("ops/logs=loki,\n ops/metrics = thanos", &named, Ok(Some("thanos"))),
            ("ops/metrics=thanos-1234", &generated, Ok(Some("thanos-1234"))),
            ("dev/metrics=thanos", &generated, Ok(None)),
            ("dev/metrics=thanos", &named, Err("belongs to another claim")),
            ("ops/metrics=loki", &named, Err("names another")),
            ("ops/metrics", &generated, Err("no valid bucket")),
            ("ops/metrics=thanos, dev/metrics=thanos", &named, Err("twice")),
            ("ops/metrics=thanos, ops/metrics=loki", &named, Err("twice")),
        ] {
            let claim = Claim { name: name.clone(), ..Claim::default() };
            match ((Recoveries { driver: "minio", list }).bucket_for(&item, &claim), expected) {
                (Err(problem), Err(said)) => assert!(problem.message.contains(said), "{list}: {problem}"),
                (found, _) => assert_eq!(found.as_ref().map(Option::as_deref).map_err(|_| ""), expected, "{list}"),
            }
        }
    }
}
