//! Uses granted credentials on the store, as an application would.

mod azure;
mod s3;

use std::fmt;

use bucketwright_driver::{BucketInfo, Pairs, keys};
use jiff::Timestamp;

use crate::lab::Lab;
use crate::verdict::{Checked, Stop, fail, require, skip};

/// What every object holds, unless its size matters.
pub(crate) const CONTENT: &[u8] = b"written by the Bucketwright conformance kit";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action<'a> {
    Write(&'a str),
    WriteBytes(&'a str, usize),
    Read(&'a str),
    Remove(&'a str),
    List,
    StartUpload(&'a str),
    CreateBucket,
    DeleteBucket,
    ReplaceMark,
    ReplacePolicy,
    /// Without an object, this lists the bucket.
    ReadAnonymously(Option<&'a str>),
    WriteAnonymously(&'a str),
    // The rest exist in S3 alone.
    ListVersions,
    WriteCors,
    WriteLifecycle,
    ReadLifecycle,
    CreateKey,
    /// `from` is `/BUCKET/OBJECT`.
    Copy {
        from: &'a str,
        object: &'a str,
    },
    CopyPart {
        from: &'a str,
        object: &'a str,
        upload: &'a str,
    },
    WritePart {
        object: &'a str,
        upload: &'a str,
    },
    FinishUpload {
        object: &'a str,
        upload: &'a str,
    },
    WritePublic(&'a str, Publicity),
    StartPublicUpload(&'a str, Publicity),
    /// Without an object, this is about the bucket.
    Publish(Option<&'a str>, Publicity),
    ReadPresigned(&'a str),
    ReadTags(&'a str),
    WriteTags(&'a str),
    RemoveInBatch(&'a str),
    Head(&'a str),
    Locate,
    ListUnder(&'a str),
    ListUploads,
    ReadVersion {
        object: &'a str,
        version: &'a str,
    },
    /// `bypass` asks to override a retention in governance mode.
    RemoveVersion {
        object: &'a str,
        version: &'a str,
        bypass: bool,
    },
    RemoveVersionInBatch {
        object: &'a str,
        version: &'a str,
    },
    OverwriteVersion {
        object: &'a str,
        version: &'a str,
    },
    /// As `mc rm --purge` does. Stores other than MinIO see a plain delete.
    RemoveByForce(&'a str),
    SuspendVersioning,
    WriteRetained(&'a str, Timestamp),
    Retain(&'a str, Timestamp),
    LiftLegalHold(&'a str),
    RemoveDefaultRetention,
    RemoveEncryption,
    Preflight {
        origin: &'a str,
        method: &'a str,
    },
}

/// The two ways to ask that everyone may read.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Publicity {
    Canned,
    Grant,
}

pub(crate) use s3::LIFECYCLE_RULE;

impl fmt::Display for Action<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Write(_) | Self::WriteBytes(..) => "write an object",
            Self::Read(_) => "read an object",
            Self::Remove(_) => "delete an object",
            Self::List => "list objects",
            Self::StartUpload(_) => "start an upload in parts",
            Self::CreateBucket => "create a bucket",
            Self::DeleteBucket => "delete the bucket",
            Self::ReplaceMark => "replace the bucket's tags or metadata",
            Self::ReplacePolicy => "replace the bucket's policy",
            Self::ListVersions => "list object versions",
            Self::WriteCors => "set CORS rules",
            Self::WriteLifecycle => "set lifecycle rules",
            Self::ReadLifecycle => "read lifecycle rules",
            Self::CreateKey => "create a further key",
            Self::Copy { .. } => "copy an object",
            Self::CopyPart { .. } => "copy an object as a part",
            Self::WritePart { .. } => "upload a part",
            Self::FinishUpload { .. } => "finish an upload in parts",
            Self::WritePublic(..) => "write a public object",
            Self::StartPublicUpload(..) => "start a public upload in parts",
            Self::Publish(Some(_), _) => "set an object's ACL",
            Self::Publish(None, _) => "set the bucket's ACL",
            Self::ReadAnonymously(_) => "read without a key",
            Self::ReadPresigned(_) => "read through a presigned URL",
            Self::ReadTags(_) => "read an object's tags",
            Self::WriteTags(_) => "set an object's tags",
            Self::RemoveInBatch(_) => "delete objects in a batch",
            Self::WriteAnonymously(_) => "write without a key",
            Self::Head(_) => "read an object's headers",
            Self::Locate => "ask for the bucket's region",
            Self::ListUnder(_) => "list objects by prefix",
            Self::ListUploads => "list unfinished uploads",
            Self::ReadVersion { .. } => "read a version",
            Self::RemoveVersion { bypass: false, .. } => "delete a version",
            Self::RemoveVersion { bypass: true, .. } => "delete a version and bypass governance",
            Self::RemoveVersionInBatch { .. } => "delete a version in a batch",
            Self::OverwriteVersion { .. } => "write over a version",
            Self::RemoveByForce(_) => "delete an object by force",
            Self::SuspendVersioning => "suspend versioning",
            Self::WriteRetained(..) => "write an object with a retention of its own",
            Self::Retain(..) => "set an object's retention",
            Self::LiftLegalHold(_) => "change an object's legal hold",
            Self::RemoveDefaultRetention => "remove the default retention",
            Self::RemoveEncryption => "turn encryption off",
            Self::Preflight { .. } => "send a CORS preflight",
        })
    }
}

/// The text of the first XML element of this name. Good for codes and keys, which need no escaping.
pub(crate) fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}

/// The store's reply to an [`Action`].
pub(crate) struct Answer {
    pub status: u16,
    /// Those of [`Self::HEADERS`] that it has.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Answer {
    /// The headers that checks look at. Others might hold a secret, and would reach a recording.
    pub const HEADERS: [&str; 5] = [
        "access-control-allow-methods",
        "last-modified",
        "x-amz-expiration",
        "x-amz-server-side-encryption",
        "x-amz-version-id",
    ];

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The store said no, as opposed to "not now".
    pub fn refused(&self) -> bool {
        matches!(self.status, 400..=407 | 409..=428 | 501 | 507)
    }

    pub fn element(&self, name: &str) -> Option<&str> {
        element(&self.body, name)
    }

    /// The error code, which S3, IAM and Azure all put in the same element.
    pub fn code(&self) -> &str {
        self.element("Code").filter(|code| code.chars().all(|c| c.is_ascii_alphanumeric())).unwrap_or_default()
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("HTTP {} {}", self.status, self.code()).trim_end())
    }
}

/// Credentials, aimed at one bucket.
#[derive(Clone)]
pub(crate) struct Key<'a> {
    lab: &'a Lab<'a>,
    pub secrets: Pairs,
    details: Pairs,
}

impl<'a> Key<'a> {
    pub fn new(lab: &'a Lab<'a>, secrets: Pairs, bucket: &BucketInfo) -> Self {
        lab.tap.tape.iter().for_each(|tape| tape.learn_credentials(&secrets));
        Self { lab, secrets, details: bucket.details.clone() }
    }

    pub fn on(&self, bucket: &BucketInfo) -> Self {
        Self::new(self.lab, self.secrets.clone(), bucket)
    }

    /// Aimed at a bucket on the same store that need not exist.
    pub fn on_name(&self, name: &str) -> Self {
        let mut key = self.clone();
        key.details.extend([keys::S3_BUCKET, keys::AZURE_CONTAINER].map(|key| (key.to_owned(), name.to_owned())));
        key
    }

    pub fn bucket(&self) -> &str {
        self.details.get(keys::S3_BUCKET).or(self.details.get(keys::AZURE_CONTAINER)).map_or("", String::as_str)
    }

    pub async fn attempt(&self, action: Action<'_>) -> Checked<Answer> {
        let request = match self.lab.protocol.as_str() {
            "s3" => s3::request(action, &self.details, &self.secrets)?,
            "azure" => azure::request(action, &self.details, &self.secrets)?,
            other => skip!("the kit cannot use {other} credentials"),
        };
        self.lab.send(request).await
    }

    /// Waits until the store lets the key do this.
    pub async fn can(&self, action: Action<'_>) -> Checked<Answer> {
        let allowed = async || {
            let answer = self.attempt(action).await?;
            require!(answer.succeeded(), "the key cannot {action}: {answer}");
            Ok(answer)
        };
        self.lab.eventually(allowed).await
    }

    /// Waits until the store says yes or no.
    pub async fn answer(&self, action: Action<'_>) -> Checked<Answer> {
        let clear = async || {
            let answer = self.attempt(action).await?;
            require!(answer.succeeded() || answer.refused(), "trying to {action} gave {answer}");
            Ok(answer)
        };
        self.lab.eventually(clear).await
    }

    /// Requires that the first clear answer is no. Only a key that was seen to work proves anything by this.
    pub async fn cannot(&self, action: Action<'_>) -> Checked {
        require!(self.answer(action).await?.refused(), "the key can {action}");
        Ok(())
    }

    /// Waits until the store no longer lets the key do this.
    pub async fn loses(&self, action: Action<'_>) -> Checked {
        let lost = async || {
            let answer = self.attempt(action).await?;
            require!(answer.refused(), "the key can still {action}: {answer}");
            Ok(())
        };
        self.lab.eventually(lost).await
    }

    pub async fn works(&self) -> Checked {
        self.can(Action::Write("probe")).await?;
        self.finds("probe").await
    }

    /// Writes an object, and returns the id of that version.
    pub async fn writes_version(&self, object: &str) -> Checked<String> {
        let versioned = async || match self.can(Action::Write(object)).await?.header("x-amz-version-id") {
            None | Some("null") => fail!("an upload got no version, so the bucket is not versioned"),
            Some(version) => Ok(version.to_owned()),
        };
        self.lab.eventually(versioned).await
    }

    pub async fn finds(&self, object: &str) -> Checked {
        let answer = self.can(Action::Read(object)).await?;
        require!(answer.body.as_bytes() == CONTENT, "the object {object:?} came back with other content");
        Ok(())
    }

    /// Waits until the key has no rights, and the store answers it as it answers one that never existed.
    pub async fn is_dead(&self) -> Checked {
        self.loses(Action::List).await?;
        self.loses(Action::Write("probe")).await?;
        let Some(stranger) = self.stranger() else { return Ok(()) };
        let forgotten = async || {
            let (ours, unknown) = (self.attempt(Action::List).await?, stranger.attempt(Action::List).await?);
            require!(
                ours.code() == unknown.code(),
                "the store still knows the key's id: it answers {ours}, and an id that never existed gets {unknown}"
            );
            Ok(())
        };
        self.lab.eventually(forgotten).await
    }

    /// The same key under an id of the same form that was never issued. A session outlives its rights, so has none.
    fn stranger(&self) -> Option<Self> {
        let mut stranger = self.clone();
        let id = stranger.secrets.get_mut(keys::S3_ACCESS_KEY_ID)?;
        let kept = id.chars().count().saturating_sub(8);
        *id = id.chars().take(kept).chain("23452345".chars()).collect();
        (!self.secrets.contains_key(keys::S3_SESSION_TOKEN)).then_some(stranger)
    }
}

fn needed<'a>(pairs: &'a Pairs, key: &str) -> Checked<&'a str> {
    match pairs.get(key).filter(|value| !value.is_empty()) {
        Some(value) => Ok(value),
        None => fail!("the driver's reply lacks {key}"),
    }
}

/// `endpoint`, followed by `segments`.
fn url_under<'a>(endpoint: &str, segments: impl IntoIterator<Item = &'a str>) -> Checked<url::Url> {
    // What SigV4 leaves unescaped; any other server accepts the same.
    const ESCAPED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');
    let mut url = endpoint.trim_end_matches('/').to_owned();
    for segment in segments {
        url = format!("{url}/{}", percent_encoding::utf8_percent_encode(segment, ESCAPED));
    }
    url.parse().map_err(|error| Stop::Failed(format!("the endpoint {endpoint:?} is not a URL: {error}")))
}
