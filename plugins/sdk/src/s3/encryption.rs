//! The setting `encryption`.

use super::{Client, texts::invalid};
use crate::xml::Element;
use crate::{Result, feature};

const ABSENT: &[&str] = &["ServerSideEncryptionConfigurationNotFoundError"];

impl Client {
    pub(super) fn encryption(&self, bucket: &str) -> Result<String> {
        let document = self.document(bucket, "encryption", ABSENT)?.unwrap_or_default();
        Ok(match document.find("SSEAlgorithm") {
            None => String::new(),
            Some("AES256") => "store".to_owned(),
            Some(_) => format!("kms:{}", document.find("KMSMasterKeyID").unwrap_or_default()),
        })
    }

    pub(super) fn set_encryption(&self, bucket: &str, value: &str) -> Result<()> {
        let algorithm = |name| Element::leaf("SSEAlgorithm", name);
        let default = match (value, value.strip_prefix("kms:")) {
            ("", _) => return self.set_document(bucket, "encryption", None),
            ("store", _) => vec![algorithm("AES256")],
            (_, Some(key)) if !key.is_empty() => vec![algorithm("aws:kms"), Element::leaf("KMSMasterKeyID", key)],
            _ => return Err(invalid(feature::ENCRYPTION, "store or kms:KEY")),
        };
        let rule = Element::new("Rule", [Element::new("ApplyServerSideEncryptionByDefault", default)]);
        self.set_document(bucket, "encryption", Some(Element::new("ServerSideEncryptionConfiguration", [rule])))
    }
}
