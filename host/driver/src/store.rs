//! What a driver can tell of its store as a whole.

use serde::Serialize;

use crate::{Pairs, Usage};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct StoreReport {
    pub facts: Pairs,
    pub warnings: Vec<StoreWarning>,
}

/// Something that an admin should know, although the store works.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StoreWarning {
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Page<T> {
    pub entries: Vec<T>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ListedBucket {
    pub name: String,
    /// The store's identifier, where it is not the name.
    pub id: Option<String>,
    pub marking: Marking,
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Marking {
    /// The listing does not show marks.
    Unknown,
    Unmarked,
    Marked(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ListedAccount {
    pub id: String,
    /// The name that it was granted under, if the driver made it.
    pub name: Option<String>,
}
