//! What may this key do?

use bucketwright_api::{
    Api,
    names::option,
    record::{AccessRecordSpec, Grant, Mode, Origin, Scope},
};

use crate::{
    adapter,
    capabilities::{Capabilities, feature_for, lacks_feature},
    decide::{
        limit::Limit,
        scope::{self, AdminsRules, ScopeFacts, exceeds},
    },
    item::Item,
    model::record::is_own_claim,
    options::{self, scope::scope_in},
    problem::Problem,
    reason::Reason,
};

/// Keeps a tenant, or a schedule much shorter than its overlap, from filling the store with accounts.
pub(crate) const MAX_ACCOUNTS: usize = 16;
const WIDEST_FIRST: [Mode; 3] = [Mode::ReadWrite, Mode::ReadOnly, Mode::WriteOnly];

/// Decides the rights of a new key. Every key comes through here: first, rotated, replaced, taken over or restored.
pub(crate) fn authorize(evidence: &Evidence, request: &Request) -> Result<Authorization, Problem> {
    let mut authorization =
        Authorization { modes: Vec::new(), scopes: Vec::new(), is_change: false, is_narrowing: false, refusal: None };
    for (bucket, asked) in evidence.buckets.iter().zip(&request.modes) {
        bucket.require_known_limits()?;
        let mut mode = match requested_mode(evidence, request, bucket, asked) {
            Ok(mode) => mode,
            // A bad request must not stop rotation, so an access that has had a key goes on with no more than it had.
            Err(refusal) => {
                granted_within_limits(bucket).ok_or(authorization.refusal.get_or_insert(refusal).clone())?
            }
        };
        evidence.require_support(mode)?;
        let scope = match requested_scope(evidence, request, bucket, mode) {
            Ok(scope) => scope,
            Err(refusal) => {
                // A wider mode may be what needs the scope that was refused.
                mode = granted_within_limits(bucket).filter(|granted| mode.includes(*granted)).unwrap_or(mode);
                granted_scope_within_limits(bucket).ok_or(authorization.refusal.get_or_insert(refusal).clone())?
            }
        };
        authorization.add(evidence, bucket, mode, scope)?;
    }
    if evidence.accounts >= MAX_ACCOUNTS {
        return Err(too_many_keys());
    }
    Ok(authorization)
}

/// What the access asks for, if every limit allows it. To ask for nothing is to ask for the most that they allow.
fn requested_mode(
    evidence: &Evidence,
    request: &Request,
    bucket: &BucketEvidence,
    asked: &Asked,
) -> Result<Mode, Problem> {
    let widest = || WIDEST_FIRST.into_iter().find(|mode| bucket.allow(*mode).is_ok());
    let mode = asked.clone()?.or_else(widest).unwrap_or(Mode::ReadWrite);
    bucket.allow(mode)?;
    if bucket.granted != Some(mode) {
        evidence.require_support(mode)?;
    }
    // A limit whose name is misspelt, or whose class is gone, looks like one that was lifted.
    let is_wider = !bucket.granted.is_some_and(|granted| granted.includes(mode));
    match evidence.class_fault.as_ref().or(request.fault.as_ref()) {
        Some(fault) if is_wider => Err(fault.clone()),
        _ => Ok(mode),
    }
}

fn requested_scope(
    evidence: &Evidence,
    request: &Request,
    bucket: &BucketEvidence,
    mode: Mode,
) -> Result<Scope, Problem> {
    let mut scope = scope::requested(&bucket.limits, request.scope.as_ref().map_err(Problem::clone)?)?;
    scope.keeps_versions &= mode != Mode::ReadOnly;
    if exceeds(mode, &bucket.scope.granted, &scope) {
        evidence.require_scope_support(bucket, &scope)?;
    }
    match evidence.class_fault.as_ref().or(request.fault.as_ref()) {
        Some(fault) if exceeds(mode, &scope, &bucket.scope.granted) => Err(fault.clone()),
        _ => Ok(scope),
    }
}

fn granted_scope_within_limits(bucket: &BucketEvidence) -> Option<Scope> {
    scope::narrowed_by(&bucket.limits, bucket.granted.map(|_| bucket.scope.granted.clone())?).ok()
}

fn granted_within_limits(bucket: &BucketEvidence) -> Option<Mode> {
    let granted = bucket.granted?;
    WIDEST_FIRST.into_iter().find(|mode| granted.includes(*mode) && bucket.allow(*mode).is_ok())
}

/// Whether the keys that exist can do more than is now allowed or asked for. If so, they end at once.
pub(crate) fn keys_exceed(evidence: &Evidence, request: &Request) -> bool {
    evidence.buckets.iter().zip(&request.modes).any(|(bucket, asked)| {
        // An inherited key that nothing could replace is not given up for a mere request.
        let is_irreplaceable = evidence.is_inherited && bucket.require_known_limits().is_err();
        let requested = requested_mode(evidence, request, bucket, asked).ok().filter(|_| !is_irreplaceable);
        let kept = requested.or_else(|| granted_within_limits(bucket));
        // An inherited key has no scope, and a takeover cuts nobody off. So it is rotated, with an overlap.
        let is_too_wide = |granted| {
            let kept = requested_scope(evidence, request, bucket, granted)
                .ok()
                .or_else(|| granted_scope_within_limits(bucket));
            !evidence.is_inherited && kept.is_none_or(|kept| exceeds(granted, &bucket.scope.granted, &kept))
        };
        bucket.granted.is_some_and(|granted| !kept.is_some_and(|kept| kept.includes(granted)) || is_too_wide(granted))
    })
}

/// The modes to record for a key that an earlier provisioner made. It is taken to be within the limits, and no narrower.
pub(crate) fn presumed_modes(evidence: &Evidence) -> Vec<Mode> {
    let presume = |bucket: &BucketEvidence| granted_within_limits(bucket).or(bucket.granted).unwrap_or(Mode::ReadWrite);
    evidence.buckets.iter().map(presume).collect()
}

/// As in Rook, an ObjectBucketClaim's key may set its own bucket's CORS and lifecycle rules, unless it is narrowed.
pub(crate) fn may_configure(record: &AccessRecordSpec, grant: &Grant, mode: Mode, scope: &Scope) -> bool {
    mode == Mode::ReadWrite
        && *scope == Scope::default()
        && is_own_claim(record, grant)
        && grant.backend.origin != Origin::Shared
}

/// Leave to make one key. Only [`authorize`] can make this, and a grant needs it.
#[derive(Debug)]
pub(crate) struct Authorization {
    modes: Vec<Mode>,
    scopes: Vec<Scope>,
    is_change: bool,
    is_narrowing: bool,
    refusal: Option<Problem>,
}

impl Authorization {
    fn add(
        &mut self,
        evidence: &Evidence,
        bucket: &BucketEvidence,
        mode: Mode,
        mut scope: Scope,
    ) -> Result<(), Problem> {
        let ScopeFacts { granted, admins_rules, .. } = &bucket.scope;
        (scope.keeps_versions, scope.leaves_rules) =
            (scope.keeps_versions && mode != Mode::ReadOnly, *admins_rules != AdminsRules::None);
        evidence.require_scope_support(bucket, &scope)?;
        let is_plain = scope.prefix.is_empty() && !scope.keeps_versions;
        let must_leave_rules =
            *admins_rules == AdminsRules::BindAllKeys && mode == Mode::ReadWrite && is_plain && !evidence.is_inherited;
        if let Some(fault) = evidence.record_fault.as_ref().filter(|_| !is_plain || must_leave_rules) {
            return Err(fault.clone());
        }
        let loses_rules = must_leave_rules && !granted.leaves_rules;
        self.is_change |= bucket.granted != Some(mode)
            || (&scope.prefix, scope.keeps_versions) != (&granted.prefix, granted.keeps_versions)
            || loses_rules;
        self.is_narrowing |=
            bucket.granted == Some(mode) && (loses_rules || (evidence.is_inherited && exceeds(mode, granted, &scope)));
        self.modes.push(mode);
        self.scopes.push(scope);
        Ok(())
    }

    /// One for each bucket.
    pub fn scopes(&self) -> &[Scope] {
        &self.scopes
    }

    /// Whether the keys that the access has differ from this, and should be replaced.
    pub fn is_change(&self) -> bool {
        self.is_change
    }

    /// Whether those keys can do more than this, in a way that ends them by a rotation and not at once.
    pub fn is_narrowing(&self) -> bool {
        self.is_narrowing
    }

    /// The same leave for the recorded scopes, if they are no wider.
    pub fn within_scopes_of(mut self, grants: &[Grant]) -> Option<Self> {
        for (scope, grant) in self.scopes.iter_mut().zip(grants) {
            if exceeds(grant.mode, &grant.scope, scope) {
                return None;
            }
            *scope = Scope { leaves_rules: scope.leaves_rules || grant.scope.leaves_rules, ..grant.scope.clone() };
        }
        Some(self)
    }

    /// One for each bucket.
    pub fn modes(&self) -> &[Mode] {
        &self.modes
    }

    /// Why the key gets something else than was asked for.
    pub fn refusal(&self) -> Option<&Problem> {
        self.refusal.as_ref()
    }

    /// The same leave for modes that are no wider.
    pub fn narrowed_to(self, modes: Vec<Mode>) -> Option<Self> {
        let is_within =
            modes.len() == self.modes.len() && self.modes.iter().zip(&modes).all(|(most, mode)| most.includes(*mode));
        is_within.then_some(Self { modes, ..self })
    }
}

/// What admins, the buckets' owners and our own record say. The access's tenant can write none of it.
#[derive(Debug, Default)]
pub(crate) struct Evidence {
    pub buckets: Vec<BucketEvidence>,
    /// The class is gone, or has an option that we don't know.
    pub class_fault: Option<Problem>,
    /// The accounts that count towards [`MAX_ACCOUNTS`], without the one that is being made.
    pub accounts: usize,
    /// The key is an earlier provisioner's.
    pub is_inherited: bool,
    /// The BucketDriver's name, and the modes that it can't give.
    pub driver: String,
    pub unsupported: Vec<Mode>,
    /// The features for a scope that it lacks.
    pub unsupported_scopes: Vec<&'static str>,
    /// Why a record could not keep a scope.
    pub record_fault: Option<Problem>,
}

#[derive(Debug, Default)]
pub(crate) struct BucketEvidence {
    /// The class's limit, the bucket's own, and its owner's consent.
    pub limits: Vec<Limit>,
    /// The mode of the keys that the access has had.
    pub granted: Option<Mode>,
    pub scope: ScopeFacts,
}

impl Evidence {
    /// With no buckets yet.
    pub fn of_driver(driver: Capabilities<'_>) -> Self {
        let (unsupported, unsupported_scopes) = (driver.unsupported_modes(), driver.unsupported_scopes());
        Self { driver: driver.driver.to_owned(), unsupported, unsupported_scopes, ..Self::default() }
    }

    fn require_scope_support(&self, bucket: &BucketEvidence, scope: &Scope) -> Result<(), Problem> {
        scope::require_support(scope, &bucket.scope, &self.driver, &self.unsupported_scopes)
    }

    fn require_support(&self, mode: Mode) -> Result<(), Problem> {
        match feature_for(mode).filter(|_| self.unsupported.contains(&mode)) {
            Some(feature) => Err(lacks_feature(&self.driver, feature, &format!("the mode {mode:?}"))),
            None => Ok(()),
        }
    }
}

impl BucketEvidence {
    pub fn require_known_limits(&self) -> Result<(), Problem> {
        self.limits.iter().try_for_each(Limit::require_known)
    }

    fn allow(&self, mode: Mode) -> Result<(), Problem> {
        self.limits.iter().try_for_each(|limit| limit.allow(mode))
    }
}

/// A mode by name, no preference, or something unreadable.
pub(crate) type Asked = Result<Option<Mode>, Problem>;

/// What the access's tenant asks for. It can ask for less than the evidence allows, and proves nothing.
#[derive(Debug)]
pub(crate) struct Request {
    /// One for each bucket.
    pub modes: Vec<Asked>,
    pub scope: Result<Scope, Problem>,
    /// The access has an option that we don't know.
    pub fault: Option<Problem>,
}

impl Request {
    /// `secrets` tells the buckets apart.
    pub fn read<'a>(access: &Item, api: Api, secrets: impl Iterator<Item = &'a str>) -> Self {
        let annotated = access.annotation(option::ACCESS_MODE).map(|value| options::mode(option::ACCESS_MODE, value));
        let (annotated, spec) = (annotated.transpose(), adapter::of(api).access(access));
        let asked = |secret: &str| {
            let targets = &spec.as_ref().map_err(Problem::clone)?.targets;
            let in_spec = targets.iter().find(|target| target.secret == secret).and_then(|target| target.mode);
            match (in_spec, annotated.clone()?) {
                (Some(one), Some(other)) if one != other => Err(Problem::invalid(format!(
                    "{} contradicts accessMode in the spec. Remove it",
                    option::ACCESS_MODE
                ))),
                (in_spec, annotated) => Ok(in_spec.or(annotated)),
            }
        };
        let scope = scope_in(|key| access.annotation(key), &access.namespace);
        Self {
            modes: secrets.map(asked).collect(),
            scope,
            fault: options::check_annotations(access.key.kind(), access).err(),
        }
    }
}

fn too_many_keys() -> Problem {
    let message = format!(
        "{MAX_ACCOUNTS} keys are alive, so the next waits until one ends. Shorten {}",
        option::ROTATION_OVERLAP
    );
    Problem::new(Reason::TooManyKeys, message)
}
