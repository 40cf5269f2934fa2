use crate::bindings::driver::bucketwright::driver::host;
use crate::http::Endpoint;
use crate::{Error, Result};

/// The driver's configuration and admin Secret, and who is asking.
pub struct Context<'a>(pub(crate) &'a dyn Source);

/// The host, or what stands in for it in a test.
pub(crate) trait Source {
    fn config(&self, key: &str) -> Option<String>;
    fn secret(&self, key: &str) -> Option<String>;
    fn requester(&self, key: &str) -> Option<String>;
    fn remaining_milliseconds(&self) -> u64;
}

impl Source for host::Context {
    fn config(&self, key: &str) -> Option<String> {
        self.config(key)
    }

    fn secret(&self, key: &str) -> Option<String> {
        self.secret(key)
    }

    fn requester(&self, key: &str) -> Option<String> {
        self.requester(key)
    }

    fn remaining_milliseconds(&self) -> u64 {
        self.remaining_milliseconds()
    }
}

impl Context<'_> {
    /// A value of the BucketDriver's `config`. Empty values count as unset.
    pub fn config(&self, key: &str) -> Option<String> {
        self.0.config(key)
    }

    /// Like [`Self::config`], with an error that names the key.
    pub fn required_config(&self, key: &str) -> Result<String> {
        self.config(key).ok_or_else(|| missing_config(key))
    }

    /// A value of the config that is the URL of a service.
    pub fn endpoint(&self, key: &str) -> Result<Option<Endpoint>> {
        let parse = |url: String| {
            url.parse().map_err(|error: Error| error.context(format_args!("the driver's config key {key:?}")))
        };
        self.config(key).map(parse).transpose()
    }

    /// Like [`Self::endpoint`], with an error that names the key.
    pub fn required_endpoint(&self, key: &str) -> Result<Endpoint> {
        self.endpoint(key)?.ok_or_else(|| missing_config(key))
    }

    /// A value of the admin Secret.
    pub fn secret(&self, key: &str) -> Option<String> {
        self.0.secret(key)
    }

    /// Like [`Self::secret`], with an error that names the key.
    pub fn required_secret(&self, key: &str) -> Result<String> {
        self.secret(key)
            .ok_or_else(|| Error::needs_change("MissingSecret", format!("add the key {key:?} to the driver's Secret")))
    }

    /// `cluster`, `kind`, `namespace`, `name` or `uid`. Good for display names, never for identity.
    pub fn requester(&self, key: &str) -> Option<String> {
        self.0.requester(key)
    }
}

fn missing_config(key: &str) -> Error {
    Error::needs_change("MissingConfig", format!("add the key {key:?} to the driver's config"))
}
