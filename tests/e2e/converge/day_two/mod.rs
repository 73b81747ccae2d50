//! After the install. The resync is ten minutes away in all of these, so only a watch can have seen a change.

mod alerts;
mod health;
mod history;
mod watches;
mod windows;

use std::sync::LazyLock;

use outfitter_lab::eventually;
use serde_json::{Value, json};

use super::fleet::{Fleet, WORKLOAD, assert_mentions, text, until, with};

const SERVICE: &str = "msvc/edge";

impl Fleet {
    /// Returns its message.
    fn await_healthy(&self, object: &str, status: &str, reason: &str) -> String {
        self.await_status(object, &format!("Healthy {status} {reason}"), |found| {
            let healthy = found["conditions"].as_array()?.iter().find(|condition| condition["type"] == "Healthy")?;
            (healthy["status"] == status && healthy["reason"] == reason).then(|| text(&healthy["message"]).into())
        })
    }

    fn await_event_saying(&self, reason: &str, parts: &[&str]) {
        let path = format!("/api/v1/namespaces/{}/events?fieldSelector=reason={reason}", self.namespace);
        eventually(&format!("an Event for {reason} with {parts:?}"), || {
            let events = self.hub.plane.api().get(&path).ok();
            let messages =
                Vec::from_iter(events["items"].as_array().unwrap().iter().map(|event| text(&event["message"])));
            let has_it = messages.iter().any(|message| parts.iter().all(|part| message.contains(part)));
            has_it.then_some(()).ok_or(format!("{messages:?}"))
        });
    }

    fn delete_and_await_return(&self, object: &str) {
        let uid = WORKLOAD.api().get(&self.path(object)).ok()["metadata"]["uid"].take();
        WORKLOAD.api().delete(&self.path(object)).ok();
        until(&format!("{object} to return"), || {
            Some(&self.live(object)["metadata"]["uid"]).is_some_and(|new| new.is_string() && *new != uid)
        });
    }

    /// A component of one object in this namespace, which it makes.
    fn object(&self, name: &str, object: Value) -> Value {
        json!({"name": name, "manifests": {"raw": with(object, json!({"metadata": {"name": name}})).to_string(), "namespace": self.namespace}})
    }

    fn widget(&self, name: &str) -> Value {
        static CRD: LazyLock<()> =
            LazyLock::new(|| WORKLOAD.install_open_crd("lab.example.com/v1", "Widget", "widgets"));
        LazyLock::force(&CRD);
        self.object(name, json!({"apiVersion": "lab.example.com/v1", "kind": "Widget", "spec": {"size": 1}}))
    }

    fn set_widget_status(&self, name: &str, status: Value) {
        let path = format!("{}/status", self.path(&format!("widget/{name}")));
        until("the Widget", || WORKLOAD.api().merge(&path, &json!({"status": status})).code == 200);
    }
}

fn map(says: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"message": says}})
}

fn waves(canary: Value, main: Value) -> Value {
    json!([
        with(json!({"name": "canary", "selector": {"matchLabels": {"ring": "canary"}}}), canary),
        with(json!({"name": "main", "selector": {}}), main)
    ])
}
