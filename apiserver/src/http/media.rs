//! Media types and encodings in request headers.

use http::{
    HeaderMap,
    header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE},
};

/// One entry of an `Accept` header.
pub(super) struct MediaRange<'a>(&'a str);

impl<'a> MediaRange<'a> {
    fn media_type(&self) -> &'a str {
        self.0.split(';').next().unwrap_or_default().trim()
    }

    pub(super) fn parameter(&self, name: &str) -> Option<&'a str> {
        let mut parameters = self.0.split(';').skip(1).filter_map(|parameter| parameter.split_once('='));
        parameters.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
    }

    fn quality(&self) -> f32 {
        self.parameter("q").and_then(|quality| quality.parse().ok()).unwrap_or(1.0)
    }
}

/// The entries that allow JSON, the preferred first. Others, such as protobuf, are passed over.
pub(super) fn json_ranges(headers: &HeaderMap) -> Vec<MediaRange<'_>> {
    let accept =
        headers.get(ACCEPT).and_then(|value| value.to_str().ok()).filter(|text| !text.is_empty()).unwrap_or("*/*");
    let mut ranges: Vec<_> = accept.split(',').map(MediaRange).collect();
    ranges.retain(|range| ["application/json", "application/*", "*/*"].contains(&range.media_type()));
    ranges.sort_by(|a, b| b.quality().total_cmp(&a.quality()));
    ranges
}

pub(super) fn accepts_gzip(headers: &HeaderMap) -> bool {
    let encodings = headers.get(ACCEPT_ENCODING).and_then(|value| value.to_str().ok()).unwrap_or_default();
    encodings.split(',').map(MediaRange).any(|range| range.media_type() == "gzip" && range.quality() > 0.0)
}

/// The body's media type without parameters, in lowercase.
pub(super) fn content_type(headers: &HeaderMap) -> String {
    let value = headers.get(CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes())).unwrap_or_default();
    MediaRange(&value).media_type().to_ascii_lowercase()
}
