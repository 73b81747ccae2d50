//! The commands that need no hub.

mod argocd;
mod confinement;
mod flux;
mod render;

use outfitter_lab::{Command, Programs, Scratch};
use outfitter_plan::yaml;
use serde_json::{Value, json};

use crate::{text, with};

const URL: &str = "https://git.invalid/fleet.git";

/// A folder with a working copy in `fleet`.
struct Folder {
    home: Scratch,
    programs: Programs,
}

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let home = Scratch::new("offline");
        files.iter().for_each(|(path, text)| drop(home.write(&format!("fleet/{path}"), text)));
        Self { home, programs: Programs::install() }
    }

    fn outfitter(&self, arguments: &str) -> Command {
        self.programs.command(crate::binary(), self.home.path()).args(arguments)
    }

    fn render(&self, objects: &[Value], flags: &str) -> Command {
        let input = String::from_iter(objects.iter().map(|object| format!("{object}\n")));
        self.outfitter(&format!("render -f - --source {URL}=fleet {flags}")).stdin(&input)
    }
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "outfitter.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn service(components: Value) -> Value {
    object(
        "ManagedService",
        "edge",
        json!({"clusterSelector": {"matchLabels": {"env": "prod"}}, "components": components}),
    )
}

fn at(path: &str) -> Value {
    json!({"name": "files", "manifests": {"source": {"git": {"url": URL}, "path": path}}})
}

fn map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n")
}

fn documents(output: &str) -> Vec<Value> {
    yaml::documents(output.as_bytes()).unwrap()
}

fn names(output: &str) -> Vec<String> {
    documents(output).iter().map(|object| text(&object["metadata"]["name"]).into()).collect()
}

#[track_caller]
fn assert_mentions(message: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(message.contains(part), "{part:?} is not in:\n{message}"));
}
