//! Another tool's object, from which each field is taken as it is carried over. What is left is reported.

use outfitter_plan::short_hash;
use serde_json::Value;

pub(super) struct Fields {
    /// Such as `HelmRelease apps/web`.
    pub(super) subject: String,
    spec: Value,
    notes: Vec<String>,
}

pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Such as `HelmRelease apps/web`.
pub(super) fn subject(object: &Value) -> String {
    let [kind, namespace, name] =
        [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]].map(text);
    format!("{kind} {namespace}{}{name}", if namespace.is_empty() { "" } else { "/" })
}

pub(super) fn group(object: &Value) -> &str {
    object["apiVersion"].as_str().and_then(|version| version.split_once('/')).map_or("", |(group, _)| group)
}

impl Fields {
    pub(super) fn of(object: &Value) -> Self {
        Self { subject: subject(object), spec: object["spec"].clone(), notes: Vec::new() }
    }

    /// By a path such as `install.crds` or `sources.0.path`.
    pub(super) fn take(&mut self, path: &str) -> Value {
        self.spec.pointer_mut(&format!("/{}", path.replace('.', "/"))).map(Value::take).unwrap_or_default()
    }

    pub(super) fn peek(&self, path: &str) -> &Value {
        self.spec.pointer(&format!("/{}", path.replace('.', "/"))).unwrap_or(&Value::Null)
    }

    pub(super) fn text(&mut self, path: &str) -> String {
        text(&self.take(path))
    }

    pub(super) fn is_set(&mut self, path: &str) -> bool {
        self.take(path) == true
    }

    pub(super) fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Each with its subject.
    pub(super) fn notes(mut self) -> Vec<(String, String)> {
        leftovers(&self.spec, "spec", &mut self.notes);
        self.notes.into_iter().map(|note| (self.subject.clone(), note)).collect()
    }
}

fn leftovers(value: &Value, path: &str, notes: &mut Vec<String>) {
    match value {
        Value::Object(fields) if path.matches('.').count() < 3 => {
            fields.iter().for_each(|(key, field)| leftovers(field, &format!("{path}.{key}"), notes))
        }
        Value::Array(all) if path == "spec.sources" => {
            all.iter().for_each(|item| leftovers(item, "spec.source", notes))
        }
        _ if without_empty(value.clone()).is_null() => {}
        _ => notes.push(format!("{path} is left out")),
    }
}

/// Null if nothing is left. Helm's values stay as they are, since null means something there.
pub(super) fn without_empty(value: Value) -> Value {
    let is_set = |value: &Value| !value.is_null();
    let kept = match value {
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, field)| match key.as_str() {
                "values" | "substitute" | "clusterSelector" | "labels" | "annotations"
                    if field.as_object().is_some_and(|all| !all.is_empty()) =>
                {
                    (key, field)
                }
                _ => (key, without_empty(field)),
            });
            Value::Object(fields.filter(|(_, field)| is_set(field)).collect())
        }
        Value::Array(all) => all.into_iter().map(without_empty).filter(is_set).collect(),
        other => other,
    };
    let is_empty =
        kept == "" || kept.as_array().is_some_and(Vec::is_empty) || kept.as_object().is_some_and(|all| all.is_empty());
    if is_empty { Value::Null } else { kept }
}

/// A DNS label. One that has to be altered gets a hash, so that it stays distinct.
pub(super) fn label(name: &str) -> String {
    if outfitter_api::names::dns_label(name).is_ok() {
        return name.into();
    }
    let plain = name.to_ascii_lowercase().replace(|next: char| !next.is_ascii_alphanumeric(), "-");
    format!("{}-{}", plain[..plain.len().min(54)].trim_matches('-'), short_hash(name, 8)).trim_start_matches('-').into()
}

/// A template that yields just this text.
pub(super) fn literal(text: &str) -> String {
    text.replace("{{", "{{ \"{{\" }}")
}
