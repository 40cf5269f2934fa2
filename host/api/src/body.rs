//! An object's JSON, compressed. Thousands of small objects repeat the same words, so a dictionary has those.

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use serde::de::{DeserializeOwned, Error as _};

/// Compressed text never leaves memory, so this may change at any time. A word that it lacks only costs bytes.
const DICTIONARY: &[u8] = concat!(
    r#"{"spec":{"bucketName":"","generateBucketName":"","objectBucketName":"obc-","storageClassName":"","#,
    r#""reclaimPolicy":"Delete","endpoint":{"bucketHost":"","bucketPort":,"phase":"Bound","readyToUse":true,"#,
    r#"{"spec":{"access":{"name":"","namespace":"","uid":""},"accounts":[{"issuedAt":"20","name":"ba-","stage":"First"}],"#,
    r#""api":"cosi-v1alpha1","configDigest":"","generation":1,"grants":[{"backend":{"mark":"","name":"bucket-","#,
    r#""origin":"Generated"},"bucket":"bucket-","claim":{"name":"","details":{"s3.addressingStyle":"path","#,
    r#""s3.bucket":"bucket-","s3.endpoint":"https://","s3.region":"us-east-1"},"mode":"ReadWrite","secret":""}],"#,
    r#""home":{"cluster":"","driver":"","store":"endpoint=https://"},"recordedAt":"20","terms":{"#,
    r#""authenticationSpelling":"Key","class":"","driverName":"","protocol":"s3","protocolSpelling":"S3"},"version":1}}"#,
    r#"{"spec":{"bucketAccessClassName":"","bucketClaimName":"","credentialsSecretName":"","protocol":"S3"},"#,
    r#""status":{"accessGranted":true,"accountID":"ba-","message":"The keys are in the Secret","observedGeneration":1,"reason":"AccessGranted","#,
    r#""summary":{"key":{"issuedAt":"20","mode":"ReadWrite"}}}}"#,
    r#"{"spec":{"bucketClaim":{"name":"","bucketClassName":"","deletionPolicy":"Delete","driverName":"","#,
    r#""protocols":["S3"]},"status":{"bucketID":"bucket-","bucketName":"bucket-","bucketReady":true,"#,
    r#""conditions":[{"lastTransitionTime":"20Z","message":"The bucket is ready","observedGeneration":1,"reason":"BucketReady","#,
    r#""status":"True","type":"Ready"}],"observedGeneration":1,"summary":{"bucket":"bucket-","deletionPolicy":"Delete"}}}"#,
)
.as_bytes();

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Body(Box<[u8]>);

impl Body {
    pub fn new(json: &[u8]) -> Self {
        // A copy, since the compressor's buffer has room to spare.
        Self(compress_prepend_size_with_dict(json, DICTIONARY).as_slice().into())
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        if self.0.is_empty() {
            return serde_json::from_str("{}");
        }
        let json = decompress_size_prepended_with_dict(&self.0, DICTIONARY).map_err(serde_json::Error::custom)?;
        serde_json::from_str(str::from_utf8(&json).map_err(serde_json::Error::custom)?)
    }
}
