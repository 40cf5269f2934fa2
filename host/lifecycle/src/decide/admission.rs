//! Whether a new claim or access can be honoured as it is written.

use bucketwright_api::{
    Api, Key, Kind, Strings, is_object_name,
    names::option,
    record::{Origin, Terms},
};
use bucketwright_driver::{InputKind, feature};

use crate::{
    adapter,
    capabilities::Capabilities,
    item::Item,
    model::{
        bucket::Bucket,
        class::Class,
        request::{Access, Claim, NameRequest, Target},
    },
    naming,
    options::{
        self,
        additional_config::Choices,
        budget,
        policies::{Disposal, Schedule},
        rook,
        scope::further_claims,
        settings::{self, Setting, lock},
    },
    problem::Problem,
    reason::Reason,
    secret::shape::Shape,
};

/// What a new claim's bucket is made with.
pub(crate) struct Admitted {
    pub parameters: Strings,
    pub quota: Option<u64>,
    pub object_lock: Option<String>,
}

/// Refuses a claim that can't be honoured.
pub(crate) fn admit_claim(
    item: &Item,
    api: Api,
    claim: &Claim,
    class: &Class,
    driver: Capabilities<'_>,
    parameters: Strings,
) -> Result<Admitted, Problem> {
    options::check_class(Kind::Class(api), &claim.class, &class.options)?;
    options::check_annotations(item.key.kind(), item)?;
    check_protocols(claim, driver)?;

    let option = |key: &str| class.options.get(key).map(String::as_str);
    Disposal::read(option)?;
    let choices = Choices::read(item, &claim.config, &class.options, |key| driver.knows_parameter(key));
    choices.ignored.clone().map_or(Ok(()), Err)?;
    let (mut quota, mut object_lock) = (None, None);
    if class.named_bucket.is_none() {
        let mut wanted = settings::wanted(option, |_, _| true, &choices.chosen)?;
        lock::imply_versioning(&mut wanted, choices.chosen.has(option::VERSIONING))?;
        wanted.extend(rook::wanted(&choices.rook)?);
        driver.require_settings(&wanted, &choices)?;
        (quota, object_lock) = (settings::quota_in(&wanted), wanted.remove(feature::OBJECT_LOCK));
    }
    if let Some(key) = choices.parameters.keys().find(|key| !driver.knows_parameter(key)) {
        let message = format!("BucketDriver {} does not know spec.additionalConfig.{key}. Remove it", driver.driver);
        return Err(Problem::unsupported(message));
    }
    // Later entries win, so a tenant's value never replaces the class's.
    let parameters = choices.parameters.into_iter().chain(parameters).collect();
    Ok(Admitted { parameters: driver.parameters(api, InputKind::BucketParameter, parameters)?, quota, object_lock })
}

/// The list is copied to the Bucket, which must stay small enough to write.
pub(crate) fn check_protocols(claim: &Claim, driver: Capabilities<'_>) -> Result<(), Problem> {
    const MAX_PROTOCOLS: usize = 16;
    if claim.protocols.len() > MAX_PROTOCOLS {
        return Err(Problem::invalid(format!(
            "spec.protocols has more than {MAX_PROTOCOLS} entries. List each protocol once"
        )));
    }
    claim.protocols.iter().try_for_each(|protocol| driver.require_protocol(protocol).map(drop))
}

pub(crate) fn backend_name(item: &Item, api: Api, claim: &Claim, class: &Class) -> Result<(String, Origin), Problem> {
    let pattern = class.options.get(option::NAME_PREFIX).map(|pattern| expand(pattern, item)).transpose()?;
    let generated = |prefix: &str| Ok((naming::generated_bucket_name(prefix, &item.uid), Origin::Generated));
    match (&class.named_bucket, &claim.name, pattern) {
        (Some(shared), ..) => Ok((shared.clone(), Origin::Shared)),
        (None, NameRequest::Exact(name), _) => naming::check_bucket_name(name).map(|()| (name.clone(), Origin::Chosen)),
        (None, _, Some(prefix)) => generated(&prefix),
        (None, NameRequest::Prefix(prefix), None) => generated(prefix),
        (None, NameRequest::None, None) => Ok((adapter::of(api).bucket_name(item), Origin::Generated)),
        (None, NameRequest::Missing, None) => Err(Problem::invalid("Set spec.generateBucketName or spec.bucketName")),
    }
}

pub(crate) fn expand(pattern: &str, claim: &Item) -> Result<String, Problem> {
    let prefix = pattern.replace("{namespace}", &claim.namespace).replace("{claim}", &claim.name);
    if !prefix.contains(['{', '}']) {
        return Ok(prefix);
    }
    Err(Problem::invalid(format!(
        "{} is {pattern:?}. Its only placeholders are {{namespace}} and {{claim}}",
        option::NAME_PREFIX
    )))
}

/// Refuses an access that can't be honoured, whatever its mode, and gives the terms to record.
pub(crate) fn admit_access(
    item: &Item,
    api: Api,
    access: &Access,
    class: &Class,
    driver: Capabilities<'_>,
    parameters: Strings,
) -> Result<Terms, Problem> {
    options::check_class(api.access_class(), &access.class, &class.options)?;
    options::check_annotations(item.key.kind(), item)?;
    adapter::of(api).check_access(item)?;
    Schedule::read(&class.options)?;
    Shape::read(&class.options, &Strings::new())?.check().map_err(Problem::by_admin)?;
    Shape::read(&class.options, &Shape::options_of(item))?.check()?;
    let parameters = driver.parameters(api, InputKind::AccountParameter, parameters)?;

    let terms = terms(access, class, driver.require_protocol(&access.protocol)?, parameters);
    if terms.service_account.as_ref().is_some_and(|name| !is_object_name(name)) {
        let needs = format!("The class's authenticationType is {}", class.authentication);
        return Err(Problem::invalid(format!("{needs}, so set spec.serviceAccountName to a ServiceAccount's name")));
    }
    check_authentication(class, driver)?;
    if !further_claims(item, access.targets.first().map_or("", |first| &first.claim))?.is_empty() {
        driver.require_feature(feature::MULTI_BUCKET, option::FURTHER_CLAIMS)?;
    }
    if access.targets.len() > 1 {
        if !class.allows_several_buckets {
            return Err(Problem::invalid(
                "The class allows one claim per access. Name only one, or use a class with multiBucketAccess: MultipleBuckets",
            ));
        }
        driver.require_feature(feature::MULTI_BUCKET, "all but one of spec.bucketClaims")?;
    }
    for (index, Target { claim, secret, .. }) in access.targets.iter().enumerate() {
        for (field, name) in adapter::of(api).rules().target_fields.into_iter().zip([claim, secret]) {
            if !is_object_name(name) {
                return Err(Problem::invalid(format!(
                    "{field} is {name:?}. Change it to a name of lower-case letters, digits and dashes"
                )));
            }
        }
        if access.targets[..index].iter().any(|earlier| earlier.secret == *secret || earlier.claim == *claim) {
            return Err(Problem::invalid(format!(
                "The claim {claim:?} or the Secret {secret:?} is named twice. Give each claim its own Secret"
            )));
        }
    }
    Ok(terms)
}

fn uses_service_account(class: &Class) -> bool {
    ["iam", "serviceaccount"].contains(&class.authentication.to_ascii_lowercase().as_str())
}

pub(crate) fn check_authentication(class: &Class, driver: Capabilities<'_>) -> Result<(), Problem> {
    match &class.authentication {
        _ if uses_service_account(class) => {
            driver.require_feature(feature::SERVICE_ACCOUNT, "the class's authenticationType")
        }
        key if key.eq_ignore_ascii_case("key") => Ok(()),
        other => Err(Problem::invalid(format!("The class's authenticationType is {other:?}. Change it to Key or IAM"))),
    }
}

pub(crate) fn driver_mismatch(of_access: &str, claim: &Key, of_bucket: &str) -> Problem {
    let message = format!(
        "The class is for BucketDriver {of_access}, but {claim} has a bucket of {of_bucket}. Use a class of that driver"
    );
    Problem::new(Reason::DriverMismatch, message)
}

/// Upstream compares exactly, so `delete` has always kept the data. We do the same, and say so.
pub(crate) fn check_policy_spelling(policy: &str) -> Result<(), Problem> {
    if matches!(policy, "Delete" | "Retain" | "") {
        return Ok(());
    }
    let message =
        format!("The deletion policy {policy:?} counts as Retain, so the data will be kept. Spell it Delete or Retain");
    Err(Problem::new(Reason::UnknownDeletionPolicy, message))
}

/// Reads the terms without judging them, as a takeover needs.
pub(crate) fn terms(access: &Access, class: &Class, protocol: String, parameters: Strings) -> Terms {
    Terms {
        class: access.class.clone(),
        driver_name: class.driver_name.clone(),
        protocol,
        protocol_spelling: access.protocol.clone(),
        authentication_spelling: class.authentication.clone(),
        service_account: uses_service_account(class).then(|| access.service_account.clone()),
        parameters,
    }
}

/// Says which of a class's options have no effect, because it names its bucket.
pub(crate) fn check_named_bucket(bucket: &Bucket) -> Result<(), Problem> {
    let is_for_own_buckets = |key: &&String| {
        let key = key.as_str();
        Setting::of_key(key).is_some()
            || budget::KEYS.contains(&key)
            || [option::NAME_PREFIX, option::ADOPT_EXISTING].contains(&key)
    };
    match bucket.record.options.keys().find(is_for_own_buckets) {
        Some(key) if bucket.record.backend.origin == Origin::Shared => {
            Err(Problem::invalid(format!("{key} has no effect on a class that names its bucket. Remove it")).by_admin())
        }
        _ => Ok(()),
    }
}
