use docker_credential::{CredentialRetrievalError as Retrieval, DockerCredential};
use oci_client::Reference;
use serde_json::{Value, json};

use crate::Error;

/// Where a registry's credentials come from. They serve for basic and for token authentication.
#[derive(Clone, Default)]
pub enum Login {
    #[default]
    Anonymous,
    /// The user's Docker configuration and its credential helpers, or anonymous if they have nothing for the registry.
    Docker,
    /// The text of a `.dockerconfigjson` or a `.dockercfg`. No credential helper is run.
    DockerConfig(String),
    Basic {
        username: String,
        password: String,
    },
}

#[cfg_attr(test, derive(Debug, PartialEq))]
pub(crate) enum Credential {
    Anonymous,
    /// With the user's name first.
    Password(String, String),
    /// An OAuth refresh token, such as `az acr login` stores.
    IdentityToken(String),
}

impl Login {
    /// May run a credential helper, and so block.
    pub(crate) fn resolve(&self, image: &Reference) -> Result<Credential, Error> {
        let registry = image.registry();
        let found = match self {
            Self::Anonymous => return Ok(Credential::Anonymous),
            Self::Basic { username, password } => {
                return Ok(Credential::Password(username.trim().to_owned(), password.trim().to_owned()));
            }
            Self::Docker => {
                let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
                match docker_credential::get_credential(server) {
                    // A helper also fails when it merely has no entry.
                    Err(
                        Retrieval::NoCredentialConfigured
                        | Retrieval::ConfigNotFound
                        | Retrieval::ConfigReadError
                        | Retrieval::HelperFailure { .. },
                    ) => return Ok(Credential::Anonymous),
                    found => found,
                }
            }
            Self::DockerConfig(text) => {
                // Without `credsStore` and `credHelpers`, which name programs to run.
                let config = json!({"auths": {registry: entry_for(text, image)?}});
                docker_credential::get_credential_from_reader(config.to_string().as_bytes(), registry)
            }
        };
        match found {
            Ok(DockerCredential::UsernamePassword(username, password)) => Ok(Credential::Password(username, password)),
            Ok(DockerCredential::IdentityToken(token)) => Ok(Credential::IdentityToken(token)),
            Err(Retrieval::NoCredentialConfigured) => Err(Error::Login(format!("they have no entry for {registry}"))),
            Err(other) => Err(Error::Login(other.to_string())),
        }
    }
}

/// The entry that the kubelet would try first.
fn entry_for(text: &str, image: &Reference) -> Result<Value, Error> {
    let config: Value = serde_json::from_str(text).unwrap_or_default();
    // A `.dockercfg` is the entries alone.
    let auths = config.get("auths").unwrap_or(&config).as_object();
    let auths = auths.ok_or_else(|| Error::Login("expected the JSON of a Docker configuration".to_owned()))?;
    let fitting = auths.iter().filter_map(|(key, entry)| Some((fit(key, image)?, entry.as_object()?)));
    let missing = || Error::Login(format!("they have no entry for {}/{}", image.registry(), image.repository()));
    let (_, entry) = fitting.max_by(|(one, _), (other, _)| one.cmp(other)).ok_or_else(missing)?;
    // Some tools write the fields that they don't use as empty.
    Ok(entry.clone().into_iter().filter(|(key, value)| key == "password" || value != "").collect())
}

/// Whether `[scheme://]host[/path]` covers the image, and its rank if so. A `*` sorts before all else in a host.
fn fit(key: &str, image: &Reference) -> Option<(bool, String, usize)> {
    let mut parts = key.rsplit("://").next()?.split('/').filter(|part| !part.is_empty());
    let host = match parts.next()? {
        "index.docker.io" | "registry-1.docker.io" => "docker.io".to_owned(),
        other => other.to_ascii_lowercase(),
    };
    let mut path: Vec<_> = parts.collect();
    if matches!(path.first(), Some(&"v1" | &"v2")) {
        path.remove(0);
    }
    let repository: Vec<_> = image.repository().split('/').collect();
    let is_covered = covers_host(&host, &image.registry().to_ascii_lowercase()) && repository.starts_with(&path);
    is_covered.then(|| (!host.contains('*'), host, path.len()))
}

/// A `*` stays within its label, and the ports must be the same.
fn covers_host(pattern: &str, host: &str) -> bool {
    let [(patterns, wanted_port), (labels, port)] = [pattern, host].map(|text| {
        let (name, port) = text.rsplit_once(':').unwrap_or((text, ""));
        (name.split('.').collect::<Vec<_>>(), port)
    });
    wanted_port == port
        && patterns.len() == labels.len()
        && patterns.iter().zip(labels).all(|(pattern, label)| covers_label(pattern, label))
}

fn covers_label(pattern: &str, label: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == label };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = label.strip_prefix(start).and_then(|label| label.strip_suffix(end));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(config: Value, registry: &str) -> Result<Credential, Error> {
        Login::DockerConfig(config.to_string()).resolve(&format!("{registry}/acme/driver:1").parse().unwrap())
    }

    #[test]
    fn of_several_entries_the_closest_is_used() {
        let keys = ["*.example", "r.example", "r.example/acme", "r.example/ac", "r.example/other", "s.example/other"];
        let auths: Value = keys.into_iter().map(|key| (key, json!({"username": key, "password": "p"}))).collect();
        for (registry, key) in [("r.example", "r.example/acme"), ("s.example", "*.example")] {
            let found = resolve(json!({"auths": auths}), registry).unwrap();
            assert_eq!(found, Credential::Password(key.into(), "p".into()));
        }
        assert!(resolve(json!({"auths": auths}), "r.other").is_err());
    }

    #[test]
    fn an_entry_is_found_however_its_host_is_written() {
        for (key, registry) in [
            ("r.example:5000", "r.example:5000"),
            ("http://r.example:5000/v2/", "r.example:5000"),
            ("https://index.docker.io/v1/", "docker.io"),
        ] {
            for entry in [json!({"auth": "bWU6cDp3"}), json!({"username": "me", "password": "p:w"})] {
                let found = resolve(json!({"auths": {key: entry}}), registry).unwrap();
                assert_eq!(found, Credential::Password("me".into(), "p:w".into()), "{key}");
            }
        }
    }

    #[test]
    fn a_star_covers_any_part_of_one_label() {
        for (key, registry, is_covered) in [
            ("*.dkr.ecr.*.amazonaws.com", "123.dkr.ecr.eu-west-1.amazonaws.com", true),
            ("*-docker.pkg.dev", "europe-docker.pkg.dev", true),
            ("R.*:5000", "r.example:5000", true),
            ("a*b*c.example", "a-b-c.example", true),
            ("a*b*c.example", "a-c.example", false),
            ("ab*ba.example", "aba.example", false),
            ("*.example", "a.b.example", false),
            ("r.*", "r.example.com", false),
            ("r.*", "r.example:5000", false),
            ("r.example:*", "r.example:5000", false),
        ] {
            let found = resolve(json!({"auths": {key: {"auth": "bWU6cDp3"}}}), registry);
            assert_eq!(found.is_ok(), is_covered, "{key} and {registry}");
        }
    }

    #[test]
    fn an_identity_token_comes_before_a_password_in_either_kind_of_file() {
        for (token, expected) in
            [("t", Credential::IdentityToken("t".into())), ("", Credential::Password("me".into(), "p:w".into()))]
        {
            let entries = json!({"r.example": {"auth": "bWU6cDp3", "identitytoken": token, "email": ""}});
            assert_eq!(resolve(json!({"auths": entries}), "r.example").unwrap(), expected);
            assert_eq!(resolve(entries, "r.example").unwrap(), expected);
        }
    }

    #[test]
    fn a_pull_secret_cannot_name_a_program_to_run() {
        let config = json!({"auths": {}, "credsStore": "absent", "credHelpers": {"r.example": "absent"}});
        let error = resolve(config, "r.example").unwrap_err().to_string();
        assert!(error.contains("no entry for r.example"), "{error}");
    }
}
