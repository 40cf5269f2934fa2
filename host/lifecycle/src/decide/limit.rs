//! What one party lets a key do: its class, its bucket, or the bucket's owner.

use bucketwright_api::{
    Key, Strings,
    names::{self, option},
    record::{Mode, Scope},
};

use crate::{
    decide::{protection::strays_among, restriction::may_restrict},
    item::Item,
    options::{self, sharing::Consent},
    problem::Problem,
    reason::Reason,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Limit {
    Unlimited,
    /// With who says so.
    AtMost(Mode, &'static str),
    Within(Scope, &'static str),
    /// A class of COSI v1alpha2 lists the modes that it refuses.
    Except(Vec<Mode>),
    /// There may be a limit that we can't read, or the namespace is outside a class. Keys that exist stay, and there are
    /// no new ones.
    Unknown(Problem),
}

impl Limit {
    /// The `access-mode` among a class's options.
    pub fn of_options(class: &Key, options: &Strings, who: &'static str) -> Self {
        if let Some(value) = options.get(option::ACCESS_MODE) {
            return Self::read(value, who);
        }
        if let Some((key, _)) = strays_among(options).find(|(key, value)| may_restrict(key, value)) {
            return Self::misplaced(class, key);
        }
        // An option that we don't know may be this one, misspelt.
        let unknown = options.iter().filter(|(key, _)| !options::is_known(class.kind(), key));
        let suspects = unknown.filter(|(key, value)| may_restrict(key, value)).map(|(key, _)| key.as_str());
        options::check_keys(class.kind(), class.name(), suspects)
            .map_err(Problem::by_admin)
            .map_or_else(Self::Unknown, |()| Self::Unlimited)
    }

    /// Unknown if `item` has what looks like our `access-mode`, but is a label or is misspelt.
    pub fn of_strays(item: &Item) -> Self {
        let unknown = item.annotations().filter(|(key, _)| !options::is_known(item.key.kind(), key));
        let mut strays = unknown.chain(item.foreign().iter().map(|it| (&*it.key, &*it.value)));
        let suspect = strays.find(|(key, value)| names::resembles_prefix(key) && may_restrict(key, value));
        suspect.map_or(Self::Unlimited, |(key, _)| Self::misplaced(&item.key, key))
    }

    fn misplaced(object: &Key, key: &str) -> Self {
        let message = format!(
            "{key} on {object} may be meant as the annotation {}. An admin must correct it",
            option::ACCESS_MODE
        );
        Self::Unknown(Problem::new(Reason::RightsUnknown, message))
    }

    /// What the claim's owner has consented to.
    pub fn of_consent(Consent { mode, prefix }: Consent) -> [Self; 2] {
        let who = "the claim's owner";
        [Self::AtMost(mode, who), Self::Within(Scope { prefix, ..Scope::default() }, who)]
    }

    /// `other`, if this is no limit.
    pub fn or(self, other: impl FnOnce() -> Self) -> Self {
        if self == Self::Unlimited { other() } else { self }
    }

    pub fn read(value: &str, who: &'static str) -> Self {
        options::mode(option::ACCESS_MODE, value)
            .map_err(Problem::by_admin)
            .map_or_else(Self::Unknown, |mode| Self::AtMost(mode, who))
    }

    pub fn require_known(&self) -> Result<(), Problem> {
        if let Self::Unknown(why) = self { Err(why.clone()) } else { Ok(()) }
    }

    /// Refuses a mode that is known to be too much.
    pub fn allow(&self, mode: Mode) -> Result<(), Problem> {
        let message = match self {
            Self::AtMost(most, who) if !most.includes(mode) => {
                format!("The mode {mode:?} is more than {who} allows. Ask for {most:?}")
            }
            Self::Except(modes) if modes.contains(&mode) => {
                format!("The class disallows the mode {mode:?}. Ask for another")
            }
            _ => return Ok(()),
        };
        Err(Problem::new(Reason::ModeNotAllowed, message))
    }
}
