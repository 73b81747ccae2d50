//! Today's binary against what each release offered and left behind. tests/fixtures/released has the recordings.

mod interface;
mod upgrade;

use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

const FIXTURES: &str = "tests/fixtures/released";
const API: &str = "/apis/outfitter.dev/v1alpha1";

/// The content of each JSON file of a fixture.
type Entries = BTreeMap<String, Value>;

/// The folder of each release.
fn releases() -> Vec<PathBuf> {
    let entries = fs::read_dir(crate::in_repository(FIXTURES)).unwrap();
    let folders: Vec<_> = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!folders.is_empty(), "{FIXTURES} has no release");
    folders
}

/// The folder in which to record the binary under test, if `OUTFITTER_RECORD_RELEASE` names its version.
fn release_to_record() -> Option<PathBuf> {
    let folder = crate::in_repository(FIXTURES).join(std::env::var_os("OUTFITTER_RECORD_RELEASE")?);
    fs::create_dir_all(&folder).unwrap();
    Some(folder)
}

fn read(file: &Path) -> Entries {
    serde_json::from_slice(&fs::read(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()))).unwrap()
}

/// One entry to a line. It never replaces a recording.
fn write(file: &Path, entries: &Entries) {
    let lines: Vec<_> = entries.iter().map(|(key, value)| format!("{}: {value}", json!(key))).collect();
    let mut file = fs::File::create_new(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    writeln!(file, "{{\n{}\n}}", lines.join(",\n")).unwrap();
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// `object` less the fields at `paths`, such as `metadata.uid`.
fn without(object: &Value, paths: &[&str]) -> Value {
    let mut object = object.clone();
    for path in paths {
        let pointer = format!("/{}", path.replace('.', "/"));
        let (parent, name) = pointer.rsplit_once('/').unwrap();
        if let Some(Value::Object(parent)) = object.pointer_mut(parent) {
            parent.remove(name);
        }
    }
    object
}

fn without_nulls(object: Value) -> Value {
    fields(&object).filter(|(_, value)| !value.is_null()).map(|(name, value)| (name, value.clone())).collect()
}

#[track_caller]
fn assert_none(what: &str, findings: &[String]) {
    assert!(findings.is_empty(), "{what}:\n{}", findings.join("\n"));
}
