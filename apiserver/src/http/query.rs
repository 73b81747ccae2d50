use std::str::FromStr;

use crate::error::ApiError;

/// A query string, read as Go reads it: the first value of a name counts, and a malformed pair is not there.
#[derive(Debug, Default)]
pub(super) struct Query(Vec<(String, String)>);

impl Query {
    pub(super) fn parse(text: &str) -> Self {
        let well_formed = |pair: &&str| {
            let escaped =
                |rest: &str| rest.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
            !pair.contains(';') && pair.split('%').skip(1).all(escaped)
        };
        Self(
            text.split('&')
                .filter(well_formed)
                .flat_map(|pair| form_urlencoded::parse(pair.as_bytes()).into_owned())
                .collect(),
        )
    }

    pub(super) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// An empty value counts as none.
    pub(super) fn text<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).next().filter(|value| !value.is_empty())
    }

    /// Every value but `false` and `0` is true.
    pub(super) fn flag(&self, name: &str) -> Option<bool> {
        self.all(name).next().map(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub(super) fn parsed<T: FromStr<Err: std::fmt::Display>>(&self, name: &str) -> Result<Option<T>, ApiError> {
        let parse =
            |text: &str| text.parse().map_err(|why| ApiError::bad_request(format!("invalid {name} {text:?}: {why}")));
        self.text(name).map(parse).transpose()
    }
}
