//! What the controller would refuse, or warn of, if these objects were applied.

use std::collections::{BTreeMap, BTreeSet};

use bucketwright_api::{Api, Key, Kind, Strings, names::option};
use bucketwright_driver::{InputKind, feature};

use crate::{
    adapter,
    cache::index::Topic,
    decide::{
        admission::{
            admit_access, admit_claim, backend_name, check_authentication, check_policy_spelling, check_protocols,
            driver_mismatch,
        },
        authorize::{BucketEvidence, Evidence, Request, authorize},
        binding::{Ground, may_bind},
        budget::{Demand, Tally, require_room},
        edits::{check_bound_claim, check_granted_access},
        limit::Limit,
        scope::scope_limit,
        tenancy::{default_class, is_default_class},
        validity::not_shared,
    },
    dry_run::{driver::Driver, options::faulty_options, scene::DryRun, takeover::as_imported},
    item::Item,
    model::{class::Class, request::Claim},
    options::{self, additional_config::Choices, budget::Budget, scope::further_claims, settings},
    problem::{Problem, Stop},
    reason::Reason,
    reconcile::{
        access::record::record_of,
        budget::tally,
        claim::candidate::not_found,
        classes::{access_with_class, class_key, require_namespace},
        context::Context,
        limits::{bucket_limit, class_limit},
        lookup::{class_of_bucket, find_class, recorded_bucket},
    },
};

pub struct Finding {
    pub problem: Problem,
    pub subject: Subject,
}

/// What a finding is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    /// The option with this key.
    Option(String),
    /// An object that was not given. It may exist all the same. A class with no name is the default one.
    Missing(Key),
    /// The object as a whole. The message names the field.
    Object,
}

impl From<Problem> for Finding {
    fn from(problem: Problem) -> Self {
        Self { problem, subject: Subject::Object }
    }
}

impl DryRun {
    /// The findings on each of `items`, which must be among the objects that were given.
    ///
    /// An item with no namespace may be applied to any, so nothing that depends on its namespace is checked.
    pub fn check(&self, items: &[Item]) -> Vec<Vec<Finding>> {
        let (mut budgets, mut counted, mut secrets) = Default::default();
        let check = |item: &Item| {
            let of_option = |(key, problem)| Finding { problem, subject: Subject::Option(key) };
            let findings = faulty_options(item).into_iter().map(of_option).collect();
            let mut check = Check {
                cx: self.context(&item.key),
                item,
                findings,
                budgets: &mut budgets,
                counted: &mut counted,
                secrets: &mut secrets,
            };
            let verdict = match item.key.kind() {
                Kind::Class(api) | Kind::AccessClass(api) => check.class(api),
                Kind::Bucket(api) => check.bucket(api),
                Kind::Claim(Api::Obc) => check.object_bucket_claim(),
                Kind::Claim(api) => check.claim(api),
                Kind::Access(api) => check.access(api),
                _ => Ok(()),
            };
            check.note(verdict);
            check.findings
        };
        items.iter().map(check).collect()
    }
}

struct Check<'a> {
    cx: Context<'a>,
    item: &'a Item,
    findings: Vec<Finding>,
    /// By class and namespace, with the new claims that have been checked so far.
    budgets: &'a mut BTreeMap<(Key, String), Tally>,
    /// Two overlays can define one claim.
    counted: &'a mut BTreeSet<Key>,
    /// The access that has asked for each Secret.
    secrets: &'a mut BTreeMap<Key, Key>,
}

type Verdict = Result<(), Finding>;

impl Check<'_> {
    fn note<T>(&mut self, result: Result<T, impl Into<Finding>>) -> Option<T> {
        let finding: Finding = match result {
            Ok(value) => return Some(value),
            Err(finding) => finding.into(),
        };
        if self.findings.iter().all(|earlier| earlier.problem.message != finding.problem.message) {
            self.findings.push(finding);
        }
        None
    }

    /// A class that is not there is noted. The caller goes on with one that allows everything.
    fn class_named(&mut self, key: &Key) -> Option<Class> {
        let is_missing = self.cx.get(key).is_none();
        let subject = if is_missing { Subject::Missing(key.clone()) } else { Subject::Object };
        self.note(find_class(&self.cx, key).map_err(|problem| Finding { problem, subject }))
    }

    /// The driver, and the parameters that are left for it. `config` has the further keys that a claim gives it.
    fn driver(&self, api: Api, class: &Class, config: &Strings) -> (Driver, Strings) {
        let found = self.cx.driver_for_class(api, class);
        match found.and_then(|(driver, parameters)| Ok((driver.open()?, parameters))) {
            Ok((store, parameters)) => (Driver::Known(store), parameters),
            Err(_) => {
                (Driver::accepting(class.parameters.keys().chain(config.keys()).cloned()), class.parameters.clone())
            }
        }
    }

    fn require_driver(&self, api: Api, class: &Class) -> Verdict {
        match self.cx.driver_for_class(api, class) {
            Err(Stop::Problem(problem)) => Err(problem.into()),
            Err(Stop::NotOurs) => {
                let name = &class.driver_name;
                let message = format!("No BucketDriver has the name or alias {name:?}. Add one, or name another");
                let subject = Subject::Missing(Key::global(Kind::BucketDriver, name));
                Err(Finding { problem: Problem::new(Reason::DriverNotReady, message), subject })
            }
            _ => Ok(()),
        }
    }

    fn require_inside(&mut self, key: &Key, class: &Class) {
        let (namespace, object) = (&self.item.namespace, Key::global(Kind::Namespace, &self.item.namespace));
        match require_namespace(&self.cx, key, &class.options, namespace) {
            _ if namespace.is_empty() => {}
            Err(problem) if problem.is(Reason::RightsUnknown) && self.cx.get(&object).is_none() => {
                let message = format!("{key} goes by the labels of {object}, which does not exist. Create it");
                let problem = Problem::new(Reason::NamespaceNotAllowed, message);
                self.note::<()>(Err(Finding { problem, subject: Subject::Missing(object) }));
            }
            verdict => _ = self.note(verdict),
        }
    }

    fn class(&mut self, api: Api) -> Verdict {
        let (item, kind) = (self.item, self.item.key.kind());
        let class = adapter::of(api).class(item);
        // Most StorageClasses are for disks.
        if api == Api::Obc && !class.as_ref().is_ok_and(|it| !it.options.is_empty() || self.cx.is_served(api, it)) {
            return Ok(());
        }
        let class = class?;
        self.note(self.require_driver(api, &class));
        if is_default_class(item) {
            self.note(default_class(kind, &self.cx.find(Topic::Classes(kind))));
        }
        let (driver, parameters) = self.driver(api, &class, &Strings::new());
        if kind == Kind::Class(api) {
            self.note(check_policy_spelling(&class.policy));
            self.note(driver.capabilities().parameters(api, InputKind::BucketParameter, parameters.clone()));
            let wanted =
                settings::wanted(|key| class.options.get(key).map(String::as_str), |_, _| true, &Default::default());
            self.note(wanted.and_then(|wanted| driver.capabilities().require_settings(&wanted, &Choices::default())));
        }
        if kind == api.access_class() {
            self.note(driver.capabilities().parameters(api, InputKind::AccountParameter, parameters));
            self.note(check_authentication(&class, driver.capabilities()));
        }
        Ok(())
    }

    fn bucket(&mut self, api: Api) -> Verdict {
        let spec = adapter::of(api).bucket(self.item)?;
        self.note(check_policy_spelling(&spec.policy));
        if spec.driver_name.is_empty() {
            return Ok(());
        }
        self.require_driver(api, &spec.class_over(Class::default()))
    }

    fn object_bucket_claim(&mut self) -> Verdict {
        if self.item.annotation(option::SHARED_FROM).is_none() {
            let verdict = self.claim(Api::Obc);
            self.note(verdict);
        }
        self.access(Api::Obc)
    }

    fn claim(&mut self, api: Api) -> Verdict {
        let (item, claim) = (self.item, adapter::of(api).claim(self.item)?);
        let bound = recorded_bucket(&self.cx, item, api);
        if let Some(bucket) = &bound {
            self.note(check_bound_claim(item, &Ok(claim.clone()), bucket));
        }
        if let Some(name) = &claim.existing {
            return self.existing_bucket(api, &claim, &Key::global(Kind::Bucket(api), name));
        }
        let key = class_key(&self.cx, item, api)?;
        let claim = Claim { class: key.name().to_owned(), ..claim };
        let mut class = self.class_named(&key).unwrap_or_else(|| {
            let allowed = claim.config.keys().map(String::as_str).collect::<Vec<_>>().join(",");
            Class { options: [(option::ALLOW_CONFIG.to_owned(), allowed)].into(), ..Class::default() }
        });
        class.options.retain(|option, _| options::is_known(key.kind(), option));
        self.require_inside(&key, &class);
        if self.cx.get(&key).is_some() {
            self.note(backend_name(item, api, &claim, &class));
        }
        let (driver, parameters) = self.driver(api, &class, &claim.config);
        self.note(check_protocols(&claim, driver.capabilities()));
        let quota = admit_claim(item, api, &claim, &class, driver.capabilities(), parameters)?.quota;
        if bound.is_some()
            || class.named_bucket.is_some()
            || item.namespace.is_empty()
            || !self.counted.insert(item.key.clone())
        {
            return Ok(());
        }
        let (cx, namespace) = (&self.cx, &item.namespace);
        let taken =
            self.budgets.entry((key.clone(), namespace.clone())).or_insert_with(|| tally(cx, &key, namespace, None));
        require_room(
            &key,
            namespace,
            Budget::read(&class.options, namespace)?,
            *taken,
            Demand { is_new: true, quota },
        )?;
        taken.add_new(quota.unwrap_or(0));
        Ok(())
    }

    fn existing_bucket(&mut self, api: Api, claim: &Claim, key: &Key) -> Verdict {
        let Some(bucket) = self.cx.get(key) else {
            return Err(Finding { problem: not_found(key), subject: Subject::Missing(key.clone()) });
        };
        let bucket = as_imported(&self.cx, api, &bucket)?;
        if !self.item.namespace.is_empty() {
            // A manifest does not show whether its claim is the one that is bound already.
            self.note(may_bind(self.item, &bucket, Ground::Returning));
        }
        let spec = bucket.spec;
        let class = class_of_bucket(&self.cx, api, &spec);
        self.require_inside(&Key::global(Kind::Class(api), &spec.class), &class);
        Ok(check_protocols(claim, self.driver(api, &class, &Strings::new()).0.capabilities())?)
    }

    fn access(&mut self, api: Api) -> Verdict {
        let (item, access) = (self.item, access_with_class(&self.cx, self.item, api)?);
        if let Ok(Some(record)) = record_of(&self.cx, item) {
            self.note(check_granted_access(item, &record));
        }
        let key = Key::global(api.access_class(), &access.class);
        let anything = || Class { authentication: "Key".to_owned(), allows_several_buckets: true, ..Class::default() };
        let mut class = self.class_named(&key).unwrap_or_else(anything);
        class.options.retain(|option, _| options::is_known(key.kind(), option));
        self.require_inside(&key, &class);
        let (driver, parameters) = self.driver(api, &class, &Strings::new());
        self.note(admit_access(item, api, &access, &class, driver.capabilities(), parameters));
        // Only a driver's description tells a parameter that it enforces from a restriction that it can't.
        let of_class = match driver.store() {
            Some(store) => class_limit(&self.cx, &key, &class, Some(store), false, "the class"),
            None => Limit::of_options(&key, &class.options, "the class"),
        };
        for target in &access.targets {
            let secret = Key::new(Kind::Secret, &item.namespace, &target.secret);
            let first = self.secrets.entry(secret.clone()).or_insert_with(|| item.key.clone()).clone();
            // With no namespace they may be meant for two.
            if first.name() != item.name && !item.namespace.is_empty() {
                let message = format!("{first} asks for the Secret {:?} too. Name another", secret.name());
                self.note::<()>(Err(Problem::new(Reason::SecretInUse, message)));
            }
        }
        let meant =
            access.targets.iter().map(|target| (options::claim_meant(item, &target.claim), target.secret.as_str()));
        let further =
            access.targets.first().and_then(|first| further_claims(item, &first.claim).ok()).unwrap_or_default();
        let claims: Vec<_> =
            meant.chain(further.into_iter().map(|name| ((item.namespace.as_str(), name), ""))).collect();
        let mut evidence = Evidence::of_driver(driver.capabilities());
        for ((namespace, name), _) in &claims {
            let bucket = self.evidence_of_claim(api, &Key::new(Kind::Claim(api), namespace, name), &class);
            let mut bucket = self.note(bucket).unwrap_or_default();
            let scope = scope_limit(&key, &class.options, &item.namespace, "the class");
            bucket.limits.extend([of_class.clone(), Limit::Except(class.disallowed_modes.clone()), scope]);
            evidence.buckets.push(bucket);
        }
        authorize(&evidence, &Request::read(item, api, claims.iter().map(|(_, secret)| *secret)))?;
        Ok(())
    }

    /// What the claim's owner and the claim's class allow.
    fn evidence_of_claim(&mut self, api: Api, key: &Key, access_class: &Class) -> Result<BucketEvidence, Finding> {
        let Some(claim) = self.cx.get(key) else {
            let message = format!("{key} does not exist. Create it, or name another claim in the spec");
            return Err(Finding {
                problem: Problem::new(Reason::ClaimNotFound, message),
                subject: Subject::Missing(key.clone()),
            });
        };
        let (mut evidence, own) = (BucketEvidence::default(), &self.item.namespace);
        if key.namespace() != own && !own.is_empty() {
            evidence
                .limits
                .extend(Limit::of_consent(options::consent(&claim, own).ok_or_else(|| not_shared(key, own))?));
        }
        let class_key = class_key(&self.cx, &claim, api).ok();
        let Some((class_key, Ok(class))) = class_key.map(|key| (key.clone(), find_class(&self.cx, &key))) else {
            return Ok(evidence);
        };
        self.require_inside(&class_key, &class);
        let driver_of = |class: &Class| Some(self.cx.driver_for_class(api, class).ok()?.0.name().to_owned());
        if let Some((own, other)) = driver_of(access_class).zip(driver_of(&class)).filter(|(own, other)| own != other) {
            return Err(driver_mismatch(&own, key, &other).into());
        }
        let bound = recorded_bucket(&self.cx, &claim, api);
        let chosen = Choices::read(&claim, &Strings::new(), &class.options, |_| false).chosen;
        let wanted = settings::wanted(|key| class.options.get(key).map(String::as_str), |_, _| true, &chosen);
        let is_on = |wanted: &Strings, key: &str| wanted.get(key).is_some_and(|value| !value.is_empty());
        evidence.scope.is_unversioned = wanted
            .is_ok_and(|it| !is_on(&it, feature::VERSIONING) && !is_on(&it, feature::OBJECT_LOCK))
            && !bound.as_ref().is_some_and(|bucket| bucket.has_setting(feature::VERSIONING));
        evidence.limits.push(scope_limit(&class_key, &class.options, key.namespace(), "the bucket's class"));
        evidence.limits.push(match bound {
            Some(bucket) => bucket_limit(&self.cx, &bucket, self.cx.store_at(&bucket.record.home).ok().as_ref(), true),
            None => Limit::of_options(&class_key, &class.options, "the bucket's class"),
        });
        Ok(evidence)
    }
}
