//! The hub's admission webhooks.

use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use outfitter_lab::{Authority, BlackHole, HttpServer, refused_url};
use serde_json::{Value, json};

use super::hub::{APPLY, Space, addon, labelled, object, refused, space, until, until_code, with};

/// A webhook's server, and the requests that it has had.
struct Endpoint {
    server: HttpServer,
    ca: Authority,
    seen: Arc<Mutex<Vec<Value>>>,
}

impl Endpoint {
    fn start(answer: impl Fn(&Value) -> Value + Send + Sync + 'static) -> Self {
        let (ca, seen) = (Authority::new("webhook-ca"), Arc::new(Mutex::new(Vec::new())));
        let record = seen.clone();
        let server = HttpServer::start(Some(&ca.server(&["127.0.0.1"])), move |call| {
            let request = serde_json::from_slice::<Value>(call.body()).unwrap()["request"].take();
            let response = with(json!({"uid": request["uid"], "allowed": true}), answer(&request));
            record.lock().unwrap().push(request);
            let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
            http::Response::new(review.to_string().into_bytes())
        });
        Self { server, ca, seen }
    }

    fn hook(&self, extra: Value) -> Value {
        with(
            json!({"clientConfig": {"url": self.server.url(), "caBundle": BASE64_STANDARD.encode(self.ca.pem())}}),
            extra,
        )
    }

    fn last(&self) -> Value {
        self.seen.lock().unwrap().last().unwrap().clone()
    }
}

/// Registers `hooks` for this namespace's ClusterAddons, under the names `0.example.com` and so on.
fn register(space: &Space, kind: &str, hooks: Vec<Value>) {
    let complete = |(index, hook)| {
        let base = json!({
            "name": format!("{index}.example.com"), "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "namespaceSelector": space.selector(), "rules": [rule(&["*"], "clusteraddons")],
        });
        with(base, hook)
    };
    let hooks: Value = hooks.into_iter().enumerate().map(complete).collect();
    let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations");
    space.api.post(&path, &json!({"metadata": {"name": space.name}, "webhooks": hooks})).ok();
}

pub(super) fn rule(operations: &[&str], resource: &str) -> Value {
    json!({"apiGroups": ["outfitter.dev"], "apiVersions": ["*"], "operations": operations, "resources": [resource]})
}

fn patch(path: &str, value: Value) -> Value {
    let operations = json!([{"op": "add", "path": path, "value": value}]);
    json!({"patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(operations.to_string())})
}

fn deny(_: &Value) -> Value {
    json!({"allowed": false, "status": {"code": 403, "message": "not today"}, "warnings": ["take care"]})
}

#[test]
fn a_validating_webhook_sees_and_denies_each_operation() {
    let (space, endpoint) = (space(), Endpoint::start(deny));
    let stored = space.create("a");
    register(&space, "validating", vec![endpoint.hook(json!({}))]);
    let denial = until_code(403, || space.try_create(&addon("b")));
    assert_eq!(denial.header("warning"), Some(r#"299 - "take care""#));
    refused(denial, 403, r#"admission webhook "0.example.com" denied the request: not today"#);
    let seen = endpoint.last();
    assert_eq!(
        json!([seen["operation"], seen["dryRun"], seen["userInfo"]["username"]]),
        json!(["CREATE", true, "admin"])
    );

    refused(space.api.merge(&space.addons("/a"), &json!({"spec": {"priority": 1}})), 403, "not today");
    assert_eq!((&endpoint.last()["oldObject"], &endpoint.last()["object"]["spec"]["priority"]), (&stored, &json!(1)));
    for rest in ["/a", ""] {
        refused(space.api.delete(&space.addons(rest)), 403, "not today");
        assert_eq!((&endpoint.last()["oldObject"], &endpoint.last()["object"]), (&stored, &Value::Null));
    }
    assert_eq!(space.api.get(&space.addons("")).ok()["items"], json!([stored]));
}

#[test]
fn rules_selectors_and_conditions_choose_the_writes() {
    let (space, elsewhere, endpoint) = (space(), space(), Endpoint::start(deny));
    let hook = json!({
        "rules": [rule(&["CREATE"], "clusteraddons"), rule(&["UPDATE"], "*/status")],
        "objectSelector": {"matchLabels": {"checked": ""}},
        "matchConditions": [{"name": "active", "expression": "!object.spec.?suspend.orValue(false)"}],
    });
    space.post(&labelled("a", "checked")).ok();
    register(&space, "validating", vec![endpoint.hook(hook)]);
    until_code(403, || space.try_create(&labelled("b", "checked")));
    refused(space.api.merge(&space.addons("/a/status"), &json!({})), 403, "not today");

    space.label("a", "x", "1");
    space.create("unlabelled");
    space.post(&with(labelled("suspended", "checked"), json!({"spec": {"suspend": true}}))).ok();
    elsewhere.post(&labelled("b", "checked")).ok();
    let service = object("ManagedService", "b", json!({"clusterSelector": {}}));
    space
        .api
        .post(&space.path("managedservices"), &with(service, json!({"metadata": {"labels": {"checked": ""}}})))
        .ok();
}

#[test]
fn mutating_webhooks_run_in_order_and_again_if_they_ask() {
    let space = space();
    let note = |key: &'static str| {
        let path = format!("/metadata/labels/{key}");
        Endpoint::start(move |request| patch(&path, request["object"]["spec"]["priority"].to_string().into()))
    };
    let (once, again, raise) = (note("once"), note("again"), Endpoint::start(|_| patch("/spec/priority", json!(7))));
    let hooks =
        vec![once.hook(json!({})), again.hook(json!({"reinvocationPolicy": "IfNeeded"})), raise.hook(json!({}))];
    register(&space, "mutating", hooks);
    until("the webhooks to act", || space.try_create(&labelled("a", "x")).ok()["spec"]["priority"] == 7);

    let apply =
        space.api.request("PATCH", &space.addons("/b?fieldManager=m")).body(APPLY, labelled("b", "x").to_string());
    for written in [space.post(&labelled("a", "x")).ok(), apply.send().ok()] {
        assert_eq!(written["metadata"]["labels"], json!({"x": "", "once": "100", "again": "7"}));
    }
    assert_eq!(space.api.merge(&space.addons("/a"), &json!({"spec": {"priority": 1}})).ok()["spec"]["priority"], 7);
}

#[test]
fn a_mutated_object_is_validated() {
    let (space, endpoint) = (space(), Endpoint::start(|_| patch("/spec/priority", json!(-1))));
    register(&space, "mutating", vec![endpoint.hook(json!({}))]);
    refused(until_code(422, || space.try_create(&addon("a"))), 422, "spec.priority");
}

#[test]
fn the_failure_policy_decides_when_there_is_no_usable_answer() {
    let (space, silent) = (space(), BlackHole::start());
    let (allowing, confused) = (Endpoint::start(|_| json!({})), Endpoint::start(|_| json!({"uid": "other"})));
    let faults = [
        ("down", json!({"clientConfig": {"url": refused_url()}})),
        ("silent", json!({"clientConfig": {"url": silent.url()}, "timeoutSeconds": 1})),
        ("untrusted", confused.hook(json!({"clientConfig": {"url": allowing.server.url()}}))),
        ("confused", confused.hook(json!({}))),
    ];
    let hooks = faults.iter().flat_map(|(fault, hook)| {
        let selector = |policy| json!({"matchLabels": {format!("{fault}-{policy}"): ""}});
        ["Fail", "Ignore"].map(|it| with(hook.clone(), json!({"failurePolicy": it, "objectSelector": selector(it)})))
    });
    register(&space, "validating", hooks.collect());
    for (fault, _) in faults {
        refused(
            until_code(500, || space.try_create(&labelled("a", &format!("{fault}-Fail")))),
            500,
            "failed calling webhook",
        );
        space.try_create(&labelled("a", &format!("{fault}-Ignore"))).ok();
    }
}
