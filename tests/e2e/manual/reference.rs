//! docs/reference.md, from the schemas of the types.

use std::{collections::HashMap, fs};

use outfitter_api::{
    ClusterAddonSpec, ClusterDiscoverySpec, ManagedClusterSpec, ManagedServiceSpec, ServiceRevisionSpec,
    ServiceTemplateSpec, Spec, schema,
};
use serde_json::Value;

const OPENING: &str = "# API reference

The kinds of `outfitter.dev/v1alpha1`. This page is generated from their types; [Development](development.md#tests) says how.
";

#[derive(Default)]
struct Page {
    text: String,
    /// The path at which each set of fields was first listed.
    listed: HashMap<String, String>,
}

/// The name of a schema's type, and the object that is at its core.
fn type_of(schema: &Value) -> (String, &Value) {
    for (keyword, container) in [("items", "list"), ("additionalProperties", "map")] {
        if let Some(inner) = schema.get(keyword).filter(|inner| inner.is_object()) {
            let (name, core) = type_of(inner);
            return (format!("{container} of {name}"), core);
        }
    }
    let choices = schema["enum"].as_array().map(|choices| {
        choices.iter().map(|choice| format!("`{}`", crate::text(choice))).collect::<Vec<_>>().join(", ")
    });
    (choices.unwrap_or(schema["type"].as_str().unwrap_or("integer or string").into()), schema)
}

impl Page {
    fn kind<S: Spec>(&mut self) {
        self.text +=
            &format!("\n## {}\n\n{} Short name: `{}`.\n", S::KIND, S::DESCRIPTION, S::SHORT_NAMES.join("`, `"));
        for part in ["spec", "status"] {
            self.object(&format!("{}.{part}", S::KIND), &schema::<S>()["properties"][part]);
        }
    }

    fn object(&mut self, path: &str, schema: &Value) {
        self.text += &format!("\n### {path}\n\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n");
        let mut nested = Vec::new();
        for (name, field) in schema["properties"].as_object().unwrap() {
            let (mut kind, core) = type_of(field);
            if let Some(fields) = core.get("properties") {
                let first = self.listed.entry(fields.to_string()).or_insert_with(|| {
                    nested.push((format!("{path}.{name}"), core));
                    format!("{path}.{name}")
                });
                kind = format!("[{kind}](#{})", first.to_lowercase().replace('.', ""));
            }
            let default = match field.get("default") {
                _ if schema["required"].as_array().is_some_and(|required| required.contains(&name.as_str().into())) => {
                    "required".into()
                }
                Some(default) => format!("`{}`", default.as_str().map_or(default.to_string(), Into::into)),
                None => String::new(),
            };
            self.text += &format!(
                "| `{name}` | {kind} | {default} | {} |\n",
                crate::text(&field["description"]).replace('|', "\\|")
            );
        }
        nested.iter().for_each(|(path, schema)| self.object(path, schema));
    }
}

#[test]
fn it_is_what_the_types_say() {
    let (mut page, path) =
        (Page { text: OPENING.into(), ..Page::default() }, crate::in_repository("docs/reference.md"));
    page.kind::<ManagedServiceSpec>();
    page.kind::<ClusterAddonSpec>();
    page.kind::<ManagedClusterSpec>();
    page.kind::<ServiceRevisionSpec>();
    page.kind::<ServiceTemplateSpec>();
    page.kind::<ClusterDiscoverySpec>();
    if std::env::var_os("OUTFITTER_REGENERATE").is_some() {
        fs::write(&path, &page.text).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == page.text,
        "it is outdated; run this test with OUTFITTER_REGENERATE=1"
    );
}
