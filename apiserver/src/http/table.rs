//! What `kubectl get` prints.

use std::io::Write;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{partial_metadata::write_metadata, query::Query};
use crate::{error::ApiError, object::Encoded, registry::Resource};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Table {
    pub(super) version: &'static str,
    include: Include,
}

/// What each row carries besides its cells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Include {
    None,
    Metadata,
    Object,
}

impl Table {
    pub(super) fn new(version: &'static str, query: &Query) -> Result<Self, ApiError> {
        let include = match query.text("includeObject") {
            None | Some("Metadata") => Include::Metadata,
            Some("Object") => Include::Object,
            Some("None") => Include::None,
            Some(other) => {
                return Err(ApiError::bad_request(format!(
                    "includeObject is {other:?}; it must be Metadata, Object or None"
                )));
            }
        };
        Ok(Self { version, include })
    }

    /// Everything before the first row.
    pub(super) fn write_prefix(self, resource: &Resource, metadata: &Value, columns: bool, out: &mut Vec<u8>) {
        let columns = if columns { column_definitions(resource) } else { Value::Null };
        let version = self.version;
        let _ = write!(
            out,
            r#"{{"apiVersion":"meta.k8s.io/{version}","kind":"Table","metadata":{metadata},"columnDefinitions":{columns},"rows":["#
        );
    }

    pub(super) fn write_single(self, resource: &Resource, object: &Encoded, columns: bool, out: &mut Vec<u8>) {
        let metadata = json!({"resourceVersion": object.decode().unwrap_or_default().meta_text("resourceVersion")});
        self.write_prefix(resource, &metadata, columns, out);
        self.write_row(resource, object, out);
        out.extend_from_slice(b"]}");
    }

    pub(super) fn write_row(self, resource: &Resource, object: &Encoded, out: &mut Vec<u8>) {
        let decoded = object.decode().unwrap_or_default();
        let created = decoded.meta_text("creationTimestamp").parse::<Timestamp>();
        let mut cells = resource.kind.strategy.cells(decoded.value());
        cells.resize(resource.kind.columns.len(), Value::Null);
        cells.insert(0, decoded.name().into());
        cells.push(created.map(|created| age(Timestamp::now().as_second() - created.as_second())).ok().into());
        let _ = write!(out, r#"{{"cells":{},"object":"#, Value::from(cells));
        match self.include {
            Include::Object => object.write_to(out),
            // A bookmark has no name, and its metadata is all that it has to say.
            Include::None if !decoded.name().is_empty() => out.extend_from_slice(b"null"),
            Include::None | Include::Metadata => write_metadata(self.version, object, out),
        }
        out.push(b'}');
    }
}

fn column_definitions(resource: &Resource) -> Value {
    let column = |name, kind, format, description, wide: bool| json!({"name": name, "type": kind, "format": format, "description": description, "priority": u8::from(wide)});
    let own = resource.kind.columns.iter();
    let own =
        own.map(|own| column(own.name, if own.numeric { "integer" } else { "string" }, "", own.description, own.wide));
    let name = column("Name", "string", "name", "The object's name.", false);
    let age = column("Age", "date", "", "How long ago the object was created.", false);
    std::iter::once(name).chain(own).chain([age]).collect()
}

/// Two or three significant digits, at the thresholds that kubectl uses.
fn age(seconds: i64) -> String {
    let pair = |large: i64, large_unit: char, small: i64, small_unit: char| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit}{small}{small_unit}"),
    };
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
    match () {
        () if minutes < 2 => format!("{}s", seconds.max(0)),
        () if minutes < 10 => pair(minutes, 'm', seconds % 60, 's'),
        () if hours < 3 => format!("{minutes}m"),
        () if hours < 8 => pair(hours, 'h', minutes % 60, 'm'),
        () if days < 2 => format!("{hours}h"),
        () if days < 8 => pair(days, 'd', hours % 24, 'h'),
        () if days < 2 * 365 => format!("{days}d"),
        () if days < 8 * 365 => pair(days / 365, 'y', days % 365, 'd'),
        () => format!("{}y", days / 365),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn ages_read_like_kubectls() {
        let seconds = [-3, 119, 120, 150, 601, 3 * 3600 + 60, 47 * 3600, 49 * 3600, 800 * 86_400];
        assert_eq!(seconds.map(super::age), ["0s", "119s", "2m", "2m30s", "10m", "3h1m", "47h", "2d1h", "2y70d"]);
    }
}
