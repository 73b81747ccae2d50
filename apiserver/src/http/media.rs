//! Content negotiation, and an object in the form that was agreed.

use std::io::Write;

use http::{
    HeaderMap,
    header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE},
};
use serde_json::value::RawValue;

use super::{query::Query, table::Table};
use crate::registry::{ApiError, Encoded, Resource};

/// One entry of an `Accept` header.
pub(super) struct MediaRange<'a>(&'a str);

impl<'a> MediaRange<'a> {
    fn essence(&self) -> &'a str {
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
    ranges.retain(|range| ["application/json", "application/*", "*/*"].contains(&range.essence()));
    ranges.sort_by(|a, b| b.quality().total_cmp(&a.quality()));
    ranges
}

pub(super) fn accepts_gzip(headers: &HeaderMap) -> bool {
    let encodings = headers.get(ACCEPT_ENCODING).and_then(|value| value.to_str().ok()).unwrap_or_default();
    encodings.split(',').map(MediaRange).any(|range| range.essence() == "gzip" && range.quality() > 0.0)
}

/// The body's media type without parameters, in lowercase.
pub(super) fn content_type(headers: &HeaderMap) -> String {
    let value = headers.get(CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes())).unwrap_or_default();
    MediaRange(&value).essence().to_ascii_lowercase()
}

/// How objects are shown. `version` is that of `meta.k8s.io`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Whole,
    Metadata { version: &'static str },
    Table(Table),
}

impl Form {
    pub(super) fn negotiate(headers: &HeaderMap, query: &Query, is_list: bool) -> Result<Self, ApiError> {
        for range in json_ranges(headers) {
            let Some(kind) = range.parameter("as") else { return Ok(Self::Whole) };
            let version = ["v1", "v1beta1"].into_iter().find(|version| range.parameter("v") == Some(version));
            let Some(version) = version.filter(|_| range.parameter("g") == Some("meta.k8s.io")) else { continue };
            match (kind, is_list) {
                ("Table", _) => return Table::new(version, query).map(Self::Table),
                ("PartialObjectMetadata", false) | ("PartialObjectMetadataList", true) => {
                    return Ok(Self::Metadata { version });
                }
                ("PartialObjectMetadata" | "PartialObjectMetadataList", _) => {
                    let actual = if is_list { "a list" } else { "not a list" };
                    return Err(ApiError::not_acceptable(format!(
                        "you requested {kind}, but the requested object is {actual}"
                    )));
                }
                _ => {}
            }
        }
        Err(ApiError::not_acceptable("only the following media types are accepted: application/json"))
    }

    /// Writes one object as the answer to a request or in a watch event. `columns` matters to a table only.
    pub(super) fn write_object(self, resource: &Resource, object: &Encoded, columns: bool, out: &mut Vec<u8>) {
        match self {
            Self::Table(table) => table.write_single(resource, object, columns, out),
            _ => self.write_item(resource, object, out),
        }
    }

    /// Writes one object as an item of a list or a row of a table.
    pub(super) fn write_item(self, resource: &Resource, object: &Encoded, out: &mut Vec<u8>) {
        match self {
            Self::Whole => object.write_to(out),
            Self::Metadata { version } => write_metadata(version, object, out),
            Self::Table(table) => table.write_row(resource, object, out),
        }
    }
}

pub(super) fn write_metadata(version: &str, object: &Encoded, out: &mut Vec<u8>) {
    #[derive(serde::Deserialize)]
    struct Partial<'a> {
        #[serde(borrow)]
        metadata: &'a RawValue,
    }
    let json = object.to_vec();
    let metadata = serde_json::from_slice::<Partial>(&json).map_or("{}", |partial| partial.metadata.get());
    let _ =
        write!(out, r#"{{"apiVersion":"meta.k8s.io/{version}","kind":"PartialObjectMetadata","metadata":{metadata}}}"#);
}
