//! The values of settings that are one number or word.

use crate::{
    options::values::{boolean, duration, quantity, refuse},
    problem::Problem,
};

pub(crate) const DAY: u64 = 86_400;

pub(crate) fn read_quantity(key: &str, text: &str) -> Result<String, Problem> {
    let amount = parse_size::parse_size(text.trim()).ok().filter(|amount| (1..1 << 63).contains(amount));
    amount
        .map(|amount| amount.to_string())
        .ok_or_else(|| refuse(key, text, "a quantity above zero, such as 1000, 16G or 6Gi"))
}

pub(super) fn write_size(value: &str) -> String {
    value.parse().map_or_else(|_| value.to_owned(), quantity)
}

pub(super) fn is_at_least(most: &str, value: &str) -> bool {
    most.parse::<u64>().ok() >= value.parse().ok()
}

pub(super) fn read_switch(key: &str, text: &str) -> Result<String, Problem> {
    Ok(if boolean(key, text)? { "true" } else { "" }.to_owned())
}

pub(super) fn write_switch(value: &str) -> String {
    (!value.is_empty()).to_string()
}

pub(super) fn days(key: &str, text: &str) -> Result<u64, Problem> {
    let seconds = duration(key, text).map_or(0, |duration| duration.as_secs());
    (seconds > 0 && seconds.is_multiple_of(DAY))
        .then_some(seconds / DAY)
        .ok_or_else(|| refuse(key, text, "whole days, such as 30d"))
}

pub(super) fn read_encryption(key: &str, text: &str) -> Result<String, Problem> {
    let is_key_name = |name: &str| {
        (1..=256).contains(&name.len()) && name.bytes().all(|c| c.is_ascii_alphanumeric() || b":/_.-".contains(&c))
    };
    match text.trim() {
        "store" => Ok("store".to_owned()),
        other if other.strip_prefix("kms:").is_some_and(is_key_name) => Ok(other.to_owned()),
        _ => Err(refuse(key, text, "store, for the store's own key, or kms: and the name or ARN of a key")),
    }
}
