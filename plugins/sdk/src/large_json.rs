//! Splits a large JSON reply, so that each part can be parsed alone. As one tree it would take ten times its size.

use serde_json::Value;

use crate::{Error, Result};

fn unreadable() -> Error {
    Error::unexpected_reply("the reply is not the JSON that was expected")
}

/// Parses one part.
pub fn parse(json: &[u8]) -> Result<Value> {
    serde_json::from_slice(json).map_err(|_| unreadable())
}

/// The items of a list, unparsed.
pub fn items(json: &[u8]) -> Result<Vec<&[u8]>> {
    split(json, b"[", b"]").ok_or_else(unreadable)
}

/// The fields of an object, with their values unparsed.
pub fn fields(json: &[u8]) -> Result<Vec<(String, &[u8])>> {
    let parts = split(json, b"{", b"}").ok_or_else(unreadable)?;
    let field = |pair: &[_]| match *pair {
        [key, value] => Ok((parse(key)?.as_str().ok_or_else(unreadable)?.to_owned(), value)),
        _ => Err(unreadable()),
    };
    parts.chunks(2).map(field).collect()
}

/// Cuts at each comma and colon of the outermost level.
fn split<'a>(json: &'a [u8], open: &[u8], close: &[u8]) -> Option<Vec<&'a [u8]>> {
    let inner = json.trim_ascii().strip_prefix(open)?.strip_suffix(close)?.trim_ascii();
    let (mut parts, mut start, mut at, mut depth, mut is_text) = (Vec::new(), 0, 0, 0_usize, false);
    while let Some(byte) = inner.get(at) {
        match byte {
            b'"' => is_text = !is_text,
            b'\\' => at += 1,
            _ if is_text => {}
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.checked_sub(1)?,
            b',' | b':' if depth == 0 => {
                parts.push(inner[start..at].trim_ascii());
                start = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    parts.extend((!inner.is_empty()).then(|| inner[start..].trim_ascii()));
    (depth == 0 && !is_text).then_some(parts)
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
