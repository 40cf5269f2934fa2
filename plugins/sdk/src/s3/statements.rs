//! A bucket's policy, which several writers share, and the setting `public-read` in it.

use serde_json::{Map, Value, json};

use super::{Client, texts::invalid};
use crate::http::Method;
use crate::{Error, Result, Tolerate, feature, policy};

const PUBLIC_READ: &str = "BucketwrightPublicRead";

fn sid_of(statement: &Value) -> &str {
    statement["Sid"].as_str().unwrap_or_default()
}

impl Client {
    /// The statements of the bucket's policy.
    pub fn statements(&self, bucket: &str) -> Result<Vec<Value>> {
        Ok(self.bucket_policy(bucket)?.1)
    }

    /// Puts `wanted` in the place of the statements whose Sid `is_replaced`, and keeps all others.
    pub fn replace_statements(&self, bucket: &str, is_replaced: impl Fn(&str) -> bool, wanted: &[Value]) -> Result<()> {
        let (mut fields, present) = self.bucket_policy(bucket)?;
        let (own, mut kept): (Vec<_>, Vec<_>) = present.into_iter().partition(|it| is_replaced(sid_of(it)));
        if own == wanted {
            return Ok(());
        }
        kept.extend_from_slice(wanted);
        let request = |method| self.request(method, bucket).query("policy", "");
        if kept.is_empty() {
            return self.send(request(Method::Delete)).map(drop);
        }
        fields.insert("Statement".to_owned(), kept.into());
        self.send(request(Method::Put).json(&fields.into())).map(drop)
    }

    /// The policy's other fields, and its statements.
    fn bucket_policy(&self, bucket: &str) -> Result<(Map<String, Value>, Vec<Value>)> {
        let stored = self.send(self.request(Method::Get, bucket).query("policy", ""));
        let stored = stored.tolerate(&["NoSuchBucketPolicy"])?;
        let Value::Object(mut fields) = stored.map_or_else(|| Ok(policy::document(vec![])), |it| it.json())? else {
            return Err(Error::unexpected_reply("the bucket's policy is no object"));
        };
        let statements = match fields.remove("Statement") {
            Some(Value::Array(statements)) => statements,
            single => single.into_iter().collect(),
        };
        Ok((fields, statements))
    }

    pub(super) fn public_read(&self, bucket: &str) -> Result<String> {
        let is_public = self.statements(bucket)?.iter().any(|statement| sid_of(statement) == PUBLIC_READ);
        Ok(if is_public { "true" } else { "" }.to_owned())
    }

    pub(super) fn set_public_read(&self, bucket: &str, value: &str) -> Result<()> {
        let [_, objects] = policy::resources("aws", bucket);
        let wanted = match value {
            "" => vec![],
            "true" => vec![json!({
                "Sid": PUBLIC_READ, "Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject"], "Resource": [objects],
            })],
            _ => return Err(invalid(feature::PUBLIC_READ, "true or empty")),
        };
        self.replace_statements(bucket, |sid| sid == PUBLIC_READ, &wanted)
    }
}
