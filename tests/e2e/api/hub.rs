//! A hub with the server in it, and the requests that many tests make.

use std::sync::OnceLock;

use outfitter_lab::{Api, Command, ControlPlane, Outfitter, Reply, Watch, eventually};
use serde_json::{Value, json};

pub(super) use crate::{text, until, with};

pub(super) const ROOT: &str = "/apis/outfitter.dev/v1alpha1";
/// A resourceVersion that no server reaches.
pub(super) const FAR_FUTURE: u64 = 1 << 62;
pub(super) const APPLY: &str = "application/apply-patch+yaml";
pub(super) const JSON_PATCH: &str = "application/json-patch+json";

pub(super) struct Hub {
    pub(super) server: Outfitter,
    pub(super) plane: ControlPlane,
}

impl Hub {
    pub(super) fn shared() -> &'static Self {
        static SHARED: OnceLock<Hub> = OnceLock::new();
        SHARED.get_or_init(|| Self::private(&[]))
    }

    pub(super) fn private(flags: &[&str]) -> Self {
        let plane = ControlPlane::hub();
        Self { server: Outfitter::start(&plane, crate::binary(), &[&["--api-only"], flags].concat()), plane }
    }

    pub(super) fn space(&self) -> Space<'_> {
        let name = crate::unique("api");
        self.plane.create_namespace(&name);
        Space { hub: self, api: self.plane.api(), name }
    }

    pub(super) fn openapi_v2(&self) -> Value {
        let ours = "dev.outfitter.v1alpha1.ClusterAddon";
        let merged = || self.plane.api().get("/openapi/v2");
        until("the hub to merge our definitions", || merged().text().contains(ours));
        merged().ok()
    }

    /// The hub fetches the OpenAPI index some time after discovery.
    pub(super) fn openapi_v3(&self) -> Value {
        until_code(200, || self.plane.api().get(&format!("/openapi/v3{ROOT}"))).json()
    }

    /// The admin, with no proxy between it and the server.
    pub(super) fn direct(&self) -> Api {
        self.server.direct().with_token("admin")
    }
}

/// A namespace of one test's own, and the admin's client of the hub.
pub(super) struct Space<'a> {
    pub(super) hub: &'a Hub,
    pub(super) api: Api,
    pub(super) name: String,
}

pub(super) fn space() -> Space<'static> {
    Hub::shared().space()
}

impl Space<'_> {
    pub(super) fn path(&self, rest: &str) -> String {
        format!("{ROOT}/namespaces/{}/{rest}", self.name)
    }

    /// The path of the ClusterAddons, followed by `rest`.
    pub(super) fn addons(&self, rest: &str) -> String {
        self.path(&format!("clusteraddons{rest}"))
    }

    pub(super) fn post(&self, addon: &Value) -> Reply {
        self.api.post(&self.addons(""), addon)
    }

    #[track_caller]
    pub(super) fn create(&self, name: &str) -> Value {
        self.post(&addon(name)).ok()
    }

    #[track_caller]
    pub(super) fn label(&self, name: &str, key: &str, value: &str) -> Value {
        self.api.merge(&self.addons(&format!("/{name}")), &json!({"metadata": {"labels": {key: value}}})).ok()
    }

    /// A creation as a dry run.
    pub(super) fn try_create(&self, addon: &Value) -> Reply {
        self.api.post(&self.addons("?dryRun=All"), addon)
    }

    pub(super) fn watch(&self, more_query: &str) -> Watch {
        self.api.request("GET", &self.addons(&format!("?watch=1{more_query}"))).watch()
    }

    /// A namespace selector for this one alone.
    pub(super) fn selector(&self) -> Value {
        json!({"matchLabels": {"kubernetes.io/metadata.name": self.name}})
    }

    pub(super) fn kubectl(&self, arguments: &str) -> Command {
        self.hub.plane.kubectl(&format!("-n {} {arguments}", self.name))
    }

    /// Gives `user` a Role here, and returns when the hub knows it. The server caches what the hub answered before.
    pub(super) fn grant(&self, user: &str, rules: Value) {
        let (name, rbac) = (crate::unique("role"), "rbac.authorization.k8s.io");
        let roles = format!("/apis/{rbac}/v1/namespaces/{}/roles", self.name);
        let first = |field: &str| rules[0][field][0].clone();
        let access = json!({
            "verb": first("verbs"), "group": first("apiGroups"), "resource": first("resources"),
            "name": first("resourceNames"),
        });
        self.api.post(&roles, &json!({"metadata": {"name": name}, "rules": rules})).ok();
        self.kubectl(&format!("create rolebinding {name} --role {name} --user {user}")).ok();
        self.await_right(user, access);
    }

    pub(super) fn await_right(&self, user: &str, mut access: Value) {
        access["namespace"] = self.name.as_str().into();
        let review = json!({"spec": {"user": user, "resourceAttributes": access}});
        until("the hub to know the right", || {
            self.api.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).ok()["status"]["allowed"]
                == true
        });
    }
}

pub(super) fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "outfitter.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub(super) fn addon(name: &str) -> Value {
    object("ClusterAddon", name, json!({"clusterRef": {"name": "c"}}))
}

pub(super) fn labelled(name: &str, key: &str) -> Value {
    with(addon(name), json!({"metadata": {"labels": {key: ""}}}))
}

pub(super) fn with_values(name: &str, values: Value) -> Value {
    with(
        addon(name),
        json!({"spec": {"components": [{"name": "x", "helm": {"serviceTemplate": "t", "values": values}}]}}),
    )
}

pub(super) fn bulky(name: &str, bytes: usize) -> Value {
    with_values(name, json!({"text": "x".repeat(bytes)}))
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
pub(super) fn version(object: &Value) -> &str {
    text(&object["metadata"]["resourceVersion"])
}

pub(super) fn names(list: &Value) -> Vec<&str> {
    items(&list["items"]).iter().map(|item| text(&item["metadata"]["name"])).collect()
}

#[track_caller]
pub(super) fn until_code(code: u16, mut request: impl FnMut() -> Reply) -> Reply {
    eventually(&format!("the code {code}"), || match request() {
        reply if reply.code == code => Ok(reply),
        reply => Err(format!("{reply:?}")),
    })
}

/// Asserts a Status with this code, whose message holds `words`.
#[track_caller]
pub(super) fn refused(reply: Reply, code: u16, words: &str) -> Value {
    assert_eq!(reply.code, code, "{reply:?}");
    let status = reply.json();
    assert_eq!((&status["kind"], &status["code"]), (&json!("Status"), &json!(code)));
    contains(text(&status["message"]), words);
    status
}

#[track_caller]
pub(super) fn contains(whole: &str, part: &str) {
    assert!(whole.contains(part), "{part:?} is not in:\n{whole}");
}
