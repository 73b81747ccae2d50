//! The name, type and label names of each series.

use outfitter_lab::Api;
use regex::Regex;
use serde_json::json;

use crate::released::Entries;

pub(super) fn describe(server: &Api) -> Entries {
    let exposition = server.get("/metrics").text();
    let (mut entries, mut kind, label) = (Entries::new(), "", Regex::new(r#"(\w+)="[^"]*""#).unwrap());
    for line in exposition.lines() {
        if let Some(declaration) = line.strip_prefix("# TYPE ") {
            kind = declaration.split_once(' ').unwrap().1;
        } else if !line.starts_with('#') {
            let labels: Vec<_> = label.captures_iter(line).map(|found| found[1].to_owned()).collect();
            entries.insert(line.split(['{', ' ']).next().unwrap().into(), json!({"type": kind, "labels": labels}));
        }
    }
    entries
}
