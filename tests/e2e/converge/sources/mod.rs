//! Objects and charts from Git, registries and URLs.

mod charts;
mod git;
mod kustomize;
mod patches;
mod published;
mod pushes;
mod signatures;
mod variables;

use outfitter_lab::GitRepository;
use serde_json::{Value, json};

use super::fleet::{Fleet, WORKLOAD, assert_mentions, text, until, with};

fn map(name: &str, says: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  message: {says}\n")
}

impl Fleet {
    /// A repository whose login is in the Secret `git`.
    pub(super) fn repository(&self) -> GitRepository {
        let repository = GitRepository::start();
        self.secret("git", repository.login());
        repository
    }

    /// A component `files` with this source, whose objects go to this fleet's namespace.
    fn files(&self, source: Value) -> Value {
        json!({"name": "files", "manifests": {"source": source, "namespace": self.namespace}})
    }

    fn in_git(&self, repository: &GitRepository, changes: Value) -> Value {
        self.files(with(json!({"git": {"url": repository.url()}, "secretRef": {"name": "git"}}), changes))
    }

    /// Makes it the one component of `cad/a`, and returns its status once it has this reason.
    fn only(&self, component: Value, reason: &str) -> Value {
        let name = text(&component["name"]).to_owned();
        self.addon("a", json!([component]));
        self.await_reason("cad/a", if reason == "Installed" { "Converged" } else { reason });
        self.await_component("cad/a", &name, reason)
    }

    #[track_caller]
    fn refuses(&self, component: Value, reason: &str, parts: &[&str]) {
        assert_mentions(text(&self.only(component, reason)["message"]), parts);
    }

    fn await_source(&self, addon: &str, source: &str) {
        self.await_status(addon, source, |status| {
            (status["components"][0]["source"] == source && status["components"][0]["phase"] == "Ready").then_some(())
        });
    }
}
