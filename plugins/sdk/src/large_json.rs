//! Splits a large JSON reply, so that each part can be parsed alone. As one tree it would take ten times its size.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};

use crate::{Error, Result};

fn unreadable(_: serde_json::Error) -> Error {
    Error::unexpected_reply("the reply is not the JSON that was expected")
}

/// Parses one part.
pub fn parse(json: &[u8]) -> Result<Value> {
    serde_json::from_slice(json).map_err(unreadable)
}

/// The items of a list, unparsed.
pub fn items(json: &[u8]) -> Result<Vec<&[u8]>> {
    let items: Vec<&RawValue> = serde_json::from_slice(json).map_err(unreadable)?;
    Ok(items.into_iter().map(|item| item.get().as_bytes()).collect())
}

/// The fields of an object by name, with their values unparsed.
pub fn fields(json: &[u8]) -> Result<Vec<(String, &[u8])>> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(json).map_err(unreadable)?;
    Ok(fields.into_iter().map(|(name, value)| (name, value.get().as_bytes())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_are_what_a_whole_parse_gives() {
        let json = br#" {"a:,\"}": [1, {"b": "]\\"}], "" : null} "#;
        let parts = fields(json).unwrap().into_iter().map(|(key, value)| (key, parse(value).unwrap()));
        assert_eq!(Value::Object(parts.collect()), parse(json).unwrap());
        assert_eq!(items(b"[[1,2], 3]").unwrap(), [&b"[1,2]"[..], b"3"]);
        assert!(items(b"[ ]").unwrap().is_empty());
    }

    #[test]
    fn what_is_cut_short_is_an_error() {
        for json in ["", "{", r#"{"a": {"b": 1}"#, r#"{"a"}"#, r#"{"a": "\}"#, "{1: 2}", "{}}", "[]"] {
            assert!(fields(json.as_bytes()).is_err(), "{json}");
        }
    }
}
