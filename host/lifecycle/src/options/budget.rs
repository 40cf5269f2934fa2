//! How much of a class one namespace may have.

use bucketwright_api::{Strings, names::option::*};

use crate::{
    options::{
        namespaces::Pattern,
        values::{list, refuse},
    },
    problem::Problem,
};

pub(crate) const KEYS: [&str; 2] = [NAMESPACE_MAX_BUCKETS, NAMESPACE_MAX_SIZE];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Budget {
    pub buckets: Option<u64>,
    /// The sum of the buckets' quotas.
    pub bytes: Option<u64>,
}

impl Budget {
    pub fn read(options: &Strings, namespace: &str) -> Result<Self, Problem> {
        let read = |key| options.get(key).map_or(Ok(None), |text| figure_for(namespace, key, text));
        Ok(Self {
            buckets: read(NAMESPACE_MAX_BUCKETS).map_err(Problem::by_admin)?,
            bytes: read(NAMESPACE_MAX_SIZE).map_err(Problem::by_admin)?,
        })
    }

    pub fn is_unlimited(self) -> bool {
        self == Self::default()
    }
}

/// The figure for the namespace's very name wins, then that of the first pattern that matches, then the bare one.
fn figure_for(namespace: &str, key: &str, text: &str) -> Result<Option<u64>, Problem> {
    let (usual, raised) = if key == NAMESPACE_MAX_SIZE { ("100Gi", "1Ti") } else { ("5", "50") };
    let wrong = || {
        let form =
            format!("one figure, and others for some namespaces, such as: {usual}, big-team={raised}, ops=unlimited");
        refuse(key, text, &form)
    };
    let mut figures: Vec<(Option<Pattern<'_>>, Option<u64>)> = Vec::new();
    for entry in list(text) {
        let (name, figure) = entry.split_once('=').map_or((None, entry), |(name, it)| (Some(name.trim()), it.trim()));
        let amount = match figure {
            "unlimited" => None,
            _ if key == NAMESPACE_MAX_SIZE => Some(parse_size::parse_size(figure).map_err(|_| wrong())?),
            _ => Some(figure.parse().map_err(|_| wrong())?),
        };
        // This also catches `1,000`.
        if figures.iter().any(|(earlier, _)| earlier.map(|pattern| pattern.0) == name) {
            return Err(wrong());
        }
        figures.push((name.map(|name| Pattern::read(key, name)).transpose()?, amount));
    }
    if figures.is_empty() {
        return Err(wrong());
    }
    figures.retain(|(name, _)| name.is_none_or(|name| name.matches(namespace)));
    let rank = |name: &Option<Pattern<'_>>| name.map_or(2, |name| u8::from(name.0 != namespace));
    Ok(figures.into_iter().min_by_key(|(name, _)| rank(name)).and_then(|(_, amount)| amount))
}
