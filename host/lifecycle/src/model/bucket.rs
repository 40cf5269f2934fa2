//! Buckets and ObjectBuckets. Only admins and the controller write them, so they are evidence.

use std::time::Duration;

use bucketwright_api::{
    Api, Key, Kind, Meta, ObjectReference, Strings,
    names::{self, admin, option, stored},
    record::{Backend, BucketRecord, Origin, Trouble, Usage, VERSION},
};
use bucketwright_driver::{self as driver, Title, feature};
use serde::Deserialize;

use crate::{
    item::Item,
    model::class::Class,
    options::{
        self,
        policies::Disposal,
        settings::{self, Setting, lock},
    },
    problem::Problem,
    reason::Reason,
};

/// What a Bucket or ObjectBucket says, apart from our record.
#[derive(Clone, Debug, Default)]
pub struct BucketSpec {
    /// Empty where only the class names the driver.
    pub driver_name: String,
    pub class: String,
    /// As it is spelt. Only exactly `Delete` deletes.
    pub policy: String,
    pub parameters: Strings,
    pub claim: ObjectReference,
    /// A bucket that was on the store before this object.
    pub existing_id: Option<String>,
    /// `existingBucketID`, in the one API that lets an admin change it.
    pub editable_id: Option<String>,
    /// Set once its status has said that the bucket is there.
    pub provisioned_id: Option<String>,
    /// What an earlier provisioner kept on it for its driver.
    pub state: Strings,
    /// The account that an earlier provisioner made with it.
    pub account_id: Option<String>,
}

impl BucketSpec {
    /// The name on the store of a Bucket that has no record.
    pub fn backend_name<'a>(&'a self, meta: &'a Meta) -> &'a str {
        self.provisioned_id.as_deref().or(self.existing_id.as_deref()).unwrap_or(&meta.name)
    }

    /// Its own driver and parameters, with its class filling in what it lacks.
    pub fn class_over(&self, class: Class) -> Class {
        let own = Class::with_parameters(self.parameters.clone(), &Meta::default());
        Class {
            driver_name: if self.driver_name.is_empty() { class.driver_name } else { self.driver_name.clone() },
            parameters: if self.parameters.is_empty() { class.parameters } else { own.parameters },
            options: self.options_over(class.options),
            ..class
        }
    }

    /// The options among its own parameters win over its class's.
    pub(crate) fn options_over(&self, mut options: Strings) -> Strings {
        let own = self.parameters.iter().filter(|(key, _)| key.starts_with(names::PREFIX));
        options.extend(own.map(|(key, value)| (key.clone(), value.clone())));
        options
    }

    /// The class and the namespace whose budget it counts against, if it has had a claim.
    pub(crate) fn budget<'a>(&'a self, record: Option<&'a BucketRecord>) -> Option<(&'a str, &'a str)> {
        let Some(record) = record else {
            return (!self.claim.uid.is_empty()).then_some((&self.class, &self.claim.namespace));
        };
        Some((if self.class.is_empty() { &record.class } else { &self.class }, &record.claim.as_ref()?.namespace))
    }

    pub fn deletes_data(&self) -> bool {
        self.policy == "Delete"
    }
}

/// A Bucket or ObjectBucket with our record on it.
#[derive(Clone, Debug)]
pub struct Bucket {
    pub api: Api,
    pub item: Item,
    pub spec: BucketSpec,
    pub record: BucketRecord,
}

impl Bucket {
    pub fn record_in(item: &Item) -> Result<Option<BucketRecord>, Problem> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Some(text) = item.annotation(stored::RECORD) else { return Ok(None) };
        match serde_json::from_str::<BucketRecord>(text) {
            Ok(record) if record.version <= VERSION => Ok(Some(record)),
            parsed => Err(match (serde_json::from_str::<Versioned>(text), parsed) {
                (Ok(Versioned { version }), _) if version > VERSION => newer_record(&item.key, version),
                (_, parsed) => Problem::new(
                    Reason::Unreadable,
                    format!(
                        "The annotation {} on {} is damaged ({}). An admin must restore it from a backup, or remove it",
                        stored::RECORD,
                        item.key,
                        parsed.err().map(|error| error.to_string()).unwrap_or_default()
                    ),
                ),
            }),
        }
    }

    pub fn is_provisioned(&self) -> bool {
        self.spec.provisioned_id.is_some()
    }

    pub fn is_released(&self) -> bool {
        self.record.released_at.is_some()
    }

    pub fn is_usable(&self) -> bool {
        self.is_provisioned() && matches!(self.record.trouble, None | Some(Trouble::Unmarked))
    }

    pub fn is_bound_to(&self, claim: &Meta) -> bool {
        self.record.claim.as_ref().is_some_and(|bound| bound.uid == claim.uid)
    }

    /// Empty if it has no class.
    pub fn class_name(&self) -> &str {
        if self.spec.class.is_empty() { &self.record.class } else { &self.spec.class }
    }

    pub fn class_key(&self) -> Key {
        Key::global(Kind::Class(self.api), self.class_name())
    }

    /// How long its data outlives a deleted claim, as an admin wrote it. `None` if the data goes at once, or never.
    pub fn undo_window(&self) -> Option<&str> {
        let window = Disposal::read(|key| self.option(key)).ok()?.undo_window;
        self.option(option::UNDO_WINDOW).map(str::trim).filter(|_| self.is_to_be_destroyed() && !window.is_zero())
    }

    /// How long its data must outlive a deleted claim: for the undo window, and until the last object's lock has ended.
    pub(crate) fn kept_for(&self) -> Result<Duration, Problem> {
        let retention = self.record.object_lock.as_deref().map(lock::retention).unwrap_or_default();
        Ok(Disposal::read(|key| self.option(key))?.undo_window.max(retention))
    }

    /// Whether the setting is known to be on.
    pub(crate) fn has_setting(&self, key: &str) -> bool {
        self.record.settings.get(key).and_then(Option::as_deref).is_some_and(|value| !value.is_empty())
    }

    /// Whether the setting is on, or a write of it has had no answer.
    pub(crate) fn may_have_setting(&self, key: &str) -> bool {
        self.record.settings.get(key).is_some_and(|written| written.as_deref() != Some(""))
    }

    /// The quota or number of days that is known to be set.
    pub(crate) fn written_number(&self, key: &str) -> Option<u64> {
        self.record.settings.get(key)?.as_ref()?.parse().ok()
    }

    /// Whether an annotation on it, or on its `claim`, holds a deletion.
    pub fn is_protected(&self, claim: Option<&Meta>) -> bool {
        claim.into_iter().chain([&*self.item]).any(|object| options::is_set(object, option::PROTECT))
    }

    /// The annotations with which a new claim keeps the settings that the last one chose.
    pub fn chosen_settings(&self) -> Strings {
        settings::chosen(
            |key| self.option(key),
            |option, value| self.takes_default(option, value),
            &self.record.settings,
        )
    }

    /// As last measured. A bucket that has only ever been empty has none.
    pub fn usage(&self) -> Option<Usage> {
        Self::usage_on(&self.item)
    }

    pub(crate) fn usage_on(item: &Item) -> Option<Usage> {
        serde_json::from_str(item.annotation(stored::USAGE)?).ok()
    }

    /// One of the class's options. An admin's annotation on the Bucket wins.
    pub(crate) fn option(&self, key: &str) -> Option<&str> {
        let is_admins_alone =
            self.is_static_and_retained() && Setting::of_key(key).is_some_and(|setting| setting.is_risky);
        let defaults = if is_admins_alone { &self.spec.parameters } else { &self.record.options };
        self.item.annotation(key).or_else(|| defaults.get(key).map(String::as_str))
    }

    /// An admin supplied it and retains it. So neither claim nor class may expire or publish its data.
    pub(crate) fn is_static_and_retained(&self) -> bool {
        self.record.backend.origin == Origin::Adopted && !self.spec.deletes_data()
    }

    /// Rook made it for its claim, with that claim's own lifecycle rules.
    pub(crate) fn was_rooks(&self) -> bool {
        self.spec.state.contains_key("cephUser") && !self.record.created
    }

    /// Whether a setting that the claim leaves open gets `value`. A class changes no bucket that was there before it.
    pub(crate) fn takes_default(&self, option: &str, value: &str) -> bool {
        let is_its_own = |key: &str| self.item.annotation(key).is_some() || self.spec.parameters.contains_key(key);
        if self.record.backend.origin.is_made_by_us()
            || is_its_own(option)
            || is_its_own(&format!("{option}{}", option::CEILING_SUFFIX))
        {
            return true;
        }
        // A setting that we manage already stays so, but no default brings a risk that was not there.
        let Some(setting) = Setting::named(option) else { return false };
        let mut managed = self.record.settings.iter().filter(|(key, _)| feature::of_setting(key) == setting.feature);
        managed.any(|(_, written)| !setting.is_risky || written.as_deref() == Some(value))
    }

    /// The store has had the bucket at some time.
    pub(crate) fn was_made(&self) -> bool {
        self.is_provisioned() || self.record.created
    }

    /// Whether it was left between two steps. A late delete matters for any name, since a claim can choose a generated one.
    pub(crate) fn may_have_call_under_way(&self) -> bool {
        let is_being_made = self.record.backend.origin.is_made_by_us() && !self.was_made();
        is_being_made || self.item.is_deleting() || self.record.settings.values().any(Option::is_none)
    }

    /// Whether it may go with a claim that vanished before it was ready. An adopted one held data before that claim.
    pub(crate) fn may_follow_vanished_claim(&self) -> bool {
        self.record.backend.origin != Origin::Adopted
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        options::is_true(&self.item, admin::ABANDON)
    }

    /// An admin says that the store's bucket of this name is this one, whatever its mark.
    pub(crate) fn is_vouched_for(&self) -> bool {
        options::is_true(&self.item, admin::ADOPT)
    }

    /// Whether its deletion is meant to take the data with it.
    pub fn is_to_be_destroyed(&self) -> bool {
        self.spec.deletes_data() && !self.is_abandoned() && self.record.backend.origin != Origin::Shared
    }

    pub(crate) fn corrected_name(&self) -> Option<&str> {
        let backend = &self.record.backend;
        self.spec.editable_id.as_deref().filter(|named| *named != backend.name && *named != backend.id_or_name())
    }

    /// Stops while the spec names another bucket than the record does, since nobody can tell which one is meant.
    pub(crate) fn require_same_name(&self) -> Result<(), Problem> {
        let (Some(named), recorded) = (self.corrected_name(), &self.record.backend.name) else { return Ok(()) };
        Err(Problem::invalid(format!(
            "spec.existingBucketID of {} is {named:?}, but it stands for the bucket {recorded:?} already. An admin must \
             set it back, and make another Bucket for {named:?}",
            self.item.key
        )))
    }

    pub(crate) fn how_to_abandon(&self) -> String {
        format!("If the store is gone for good, an admin can let go with: {}", self.annotate_command(admin::ABANDON))
    }

    /// A `kubectl` command that sets an annotation on it.
    pub(crate) fn annotate_command(&self, annotation: &str) -> String {
        format!("kubectl annotate {} {} {annotation}=true", self.item.key.kind().plural(), self.item.name)
    }
}

pub(crate) fn newer_record(key: &Key, version: u32) -> Problem {
    let message = format!("{key} has a record of version {version}, from a newer Bucketwright. An admin must upgrade");
    Problem::new(Reason::Unreadable, message)
}

/// A recorded bucket as drivers know it.
pub(crate) fn bucket_request(backend: &Backend, title_if_ours: Title) -> driver::Bucket {
    let Backend { name, mark, origin, id, state, parameters } = backend.clone();
    let title = if origin.is_made_by_us() { title_if_ours } else { Title::Adopted };
    driver::Bucket { name, mark, title, id, state, parameters }
}
