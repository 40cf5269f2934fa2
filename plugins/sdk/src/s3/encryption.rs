//! The setting `encryption`.

use super::{Client, texts::invalid};
use crate::xml::Element;
use crate::{Error, Result, feature};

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
        let document = Element::new("ServerSideEncryptionConfiguration", [rule]);
        self.set_document(bucket, "encryption", Some(document)).map_err(|error| {
            // MinIO's code for this is not a word, so it would pass for a wrong endpoint.
            if error.message.contains("key ID does not exist") {
                Error::needs_change("NoSuchKmsKey", format!("the store's KMS has no key for {value:?}; name another"))
            } else {
                error
            }
        })
    }
}
