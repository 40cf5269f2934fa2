//! A YAML document together with the line of each of its fields.

use std::{fmt, rc::Rc};

use anyhow::Error;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Spanned};

use crate::driver::yaml::explain;

/// Far above what a chart renders within the limit on a file's size.
const MOST_NODES: usize = 20_000_000;

pub(super) struct Document {
    pub file: Rc<str>,
    pub line: u64,
    pub value: Value,
    /// In the order of the text. A key that is repeated is here twice.
    pub fields: Vec<Field>,
}

pub(super) struct Field {
    /// Keys, and the indexes of lists.
    pub path: Vec<String>,
    pub line: u64,
    /// Its value, if that is a string.
    pub text: Option<String>,
}

impl Field {
    pub fn key(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }
}

enum Node {
    Scalar(Value),
    /// A list's keys are its indexes.
    List(Vec<Entry>),
    Map(Vec<Entry>),
}

struct Entry {
    key: String,
    line: u64,
    node: Node,
}

impl Document {
    /// The items of a `List` count as documents. An error comes with its line.
    pub fn parse_all(file: &str, text: &str) -> Result<Vec<Self>, (u64, Error)> {
        // A repeated key, an odd tag or an infinite number is no concern of ours in an object of another kind.
        let options = serde_saphyr::options! {
            with_snippet: false,
            duplicate_keys: DuplicateKeyPolicy::PassThrough,
            non_finite_float_policy: NonFiniteFloatPolicy::AsString,
            budget: serde_saphyr::budget! {
                max_documents: MOST_NODES,
                max_nodes: MOST_NODES,
                max_events: 2 * MOST_NODES,
                enforce_alias_anchor_ratio: false,
            },
        };
        let roots: Vec<Spanned<Node>> = serde_saphyr::from_multiple_with_options(text, options)
            .map_err(|error| (error.location().map_or(1, |place| place.line()), explain(error)))?;
        let (file, mut documents) = (Rc::from(file), Vec::new());
        roots.iter().for_each(|root| Self::collect(&file, root.referenced.line(), &root.value, &mut documents));
        Ok(documents)
    }

    fn collect(file: &Rc<str>, line: u64, node: &Node, into: &mut Vec<Self>) {
        let Node::Map(entries) = node else { return };
        if let Some(Entry { node: Node::List(items), .. }) = entries.iter().find(|entry| entry.key == "items") {
            return items.iter().for_each(|item| Self::collect(file, item.line, &item.node, into));
        }
        let mut fields = Vec::new();
        let value = node.flatten(&mut Vec::new(), &mut fields);
        into.push(Self { file: file.clone(), line, value, fields });
    }

    /// The line of the field or, if it is not there, of the nearest one that holds it.
    pub fn line_of(&self, path: &[impl AsRef<str>]) -> u64 {
        let leads_there = |field: &&Field| {
            field.path.len() <= path.len() && field.path.iter().zip(path).all(|(a, b)| a == b.as_ref())
        };
        self.fields
            .iter()
            .filter(leads_there)
            .max_by_key(|field| field.path.len())
            .map_or(self.line, |field| field.line)
    }

    /// The line of the field that `message` names first, by its key or its value.
    pub fn line_named_in(&self, message: &str) -> u64 {
        let is_word_end = |c: char| !c.is_alphanumeric() && !"-_/".contains(c);
        // In `spec.additionalConfig.maxSize`, only the last key is meant.
        let ends_here = |rest: &str| rest.strip_prefix('.').unwrap_or(rest).chars().next().is_none_or(is_word_end);
        let position = |word: &str| {
            let stands_alone = |(at, _): &(usize, &str)| {
                message[..*at].chars().next_back().is_none_or(is_word_end) && ends_here(&message[at + word.len()..])
            };
            message.match_indices(word).find(stands_alone).map(|(at, _)| at).filter(|_| !word.is_empty())
        };
        let rank = |field: &Field| {
            let is_identity =
                field.path.len() <= 2 && matches!(field.path[0].as_str(), "metadata" | "kind" | "apiVersion");
            let is_plain_word = field.key().chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
            let by_key = if is_plain_word {
                position(&format!("{:?}", field.key())).or(position(&format!("spec.{}", field.key())))
            } else {
                position(field.key())
            };
            let by_value = field.text.as_deref().and_then(position);
            // Naming a key is the surer sign.
            by_key.map(|at| (0, at)).or(by_value.map(|at| (1, at))).filter(|_| !is_identity)
        };
        self.fields
            .iter()
            .filter_map(|field| Some((rank(field)?, field.line)))
            .min()
            .map_or(self.line, |(_, line)| line)
    }
}

impl Node {
    fn flatten(&self, path: &mut Vec<String>, fields: &mut Vec<Field>) -> Value {
        let child = |Entry { key, line, node }: &Entry| {
            path.push(key.clone());
            let text = if let Self::Scalar(Value::String(text)) = node { Some(text.clone()) } else { None };
            fields.push(Field { path: path.clone(), line: *line, text });
            let value = node.flatten(path, fields);
            (path.pop().unwrap_or_default(), value)
        };
        match self {
            Self::Scalar(value) => value.clone(),
            Self::List(entries) => entries.iter().map(child).map(|(_, value)| value).collect(),
            // The API server drops a field that is null.
            Self::Map(entries) => {
                Value::Object(entries.iter().map(child).filter(|(_, value)| !value.is_null()).collect())
            }
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Scalar(value.into()))
        })*
    };
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        while let Some(item) = items.next_element::<Spanned<Node>>()? {
            entries.push(Entry { key: entries.len().to_string(), line: item.referenced.line(), node: item.value });
        }
        Ok(Node::List(entries))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, node)) = pairs.next_entry::<Spanned<Node>, Node>()? {
            let name = match key.value {
                Node::Scalar(Value::String(name)) => name,
                other => other.flatten(&mut Vec::new(), &mut Vec::new()).to_string(),
            };
            entries.push(Entry { key: name, line: key.referenced.line(), node });
        }
        Ok(Node::Map(entries))
    }
}
