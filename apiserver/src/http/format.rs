//! Content negotiation, and an object in the format that was agreed.

use http::HeaderMap;

use super::{media::json_ranges, partial_metadata::write_metadata, query::Query, table::Table};
use crate::{error::ApiError, object::Encoded, registry::Resource};

/// How objects are shown. `version` is that of `meta.k8s.io`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Full,
    Metadata { version: &'static str },
    Table(Table),
}

impl Format {
    pub(super) fn negotiate(headers: &HeaderMap, query: &Query, is_list: bool) -> Result<Self, ApiError> {
        for range in json_ranges(headers) {
            let Some(kind) = range.parameter("as") else { return Ok(Self::Full) };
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
            Self::Full => object.write_to(out),
            Self::Metadata { version } => write_metadata(version, object, out),
            Self::Table(table) => table.write_row(resource, object, out),
        }
    }
}
