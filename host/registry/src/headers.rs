//! The headers by which a registry says to come back: later, or for more.

use std::time::{Duration, SystemTime};

use reqwest::header::{DATE, HeaderMap, LINK, RETRY_AFTER};

/// A mistake in a header must not stop a driver for days.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// A date counts from the reply's own, since the two clocks may differ.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let wait = match text(RETRY_AFTER)?.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => date(RETRY_AFTER)?.duration_since(date(DATE).unwrap_or_else(SystemTime::now)).ok()?,
    };
    Some(wait.min(LONGEST_WAIT))
}

/// The target of `Link: <TARGET>; rel="next"`, which may be relative.
pub(crate) fn next_page(headers: &HeaderMap) -> Option<&str> {
    let is_next = |parameter: &str| {
        parameter.split_once('=').is_some_and(|(name, relations)| {
            name.trim().eq_ignore_ascii_case("rel")
                && relations.split(['"', ' ']).any(|relation| relation.eq_ignore_ascii_case("next"))
        })
    };
    let links = headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok()).flat_map(|text| text.split('<'));
    let mut links = links.filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.split([';', ',']).any(is_next)).map(|(target, _)| target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_seconds_or_a_date_and_at_most_an_hour() {
        for (given, seconds) in [
            ("120", Some(120)),
            ("Wed, 01 Jan 2020 00:01:30 GMT", Some(90)),
            ("Tue, 31 Dec 2019 00:00:00 GMT", None),
            ("18446744073709551615", Some(3600)),
            ("-1", None),
            ("soon", None),
        ] {
            let headers = [(RETRY_AFTER, given), (DATE, "Wed, 01 Jan 2020 00:00:00 GMT")];
            let headers = headers.into_iter().map(|(name, value)| (name, value.parse().unwrap())).collect();
            assert_eq!(retry_after(&headers), seconds.map(Duration::from_secs), "{given}");
        }
    }

    #[test]
    fn only_a_link_to_the_next_page_counts() {
        for (given, next) in [
            (r#"</v2/a?last=x,y>; rel="next""#, Some("/v2/a?last=x,y")),
            ("<a>; rel=prev, <https://r.example/b>;REL=next, <c>; rel=last", Some("https://r.example/b")),
            (r#"<a>; title="next"; rel="prev""#, None),
            ("next", None),
        ] {
            assert_eq!(next_page(&HeaderMap::from_iter([(LINK, given.parse().unwrap())])), next, "{given}");
        }
    }
}
