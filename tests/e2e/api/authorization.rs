//! What a user may do.

use serde_json::{Value, json};

use super::hub::{APPLY, ROOT, addon, names, object, refused, space, until_code, with};

fn ours(verbs: &[&str]) -> Value {
    json!([{"apiGroups": ["outfitter.dev"], "resources": ["*"], "verbs": verbs}])
}

#[test]
fn a_role_binding_admits_a_user_to_its_namespace_only() {
    let (own, other) = (space(), space());
    own.create("a");
    let callers = [own.hub.plane.api_as("alice"), own.hub.server.direct().with_token("alice")];
    let words = format!(
        "clusteraddons.outfitter.dev \"a\" is forbidden: User \"alice\" cannot get resource \"clusteraddons\" \
         in API group \"outfitter.dev\" in the namespace \"{}\"",
        own.name
    );
    let [by_hub, by_server] = callers.each_ref().map(|api| refused(api.get(&own.addons("/a")), 403, &words));
    assert_eq!(by_hub, by_server);
    assert_eq!(own.kubectl("auth can-i get cad --as alice").run().stdout, "no\n");

    own.grant("alice", ours(&["get", "list"]));
    assert_eq!(own.kubectl("auth can-i get cad --as alice").ok(), "yes\n");
    for api in &callers {
        until_code(200, || api.get(&own.addons("/a")));
        refused(api.get(&other.addons("")), 403, "cannot list");
        refused(api.get(&format!("{ROOT}/clusteraddons")), 403, "at the cluster scope");
        refused(api.get(&own.addons("?watch=1")), 403, "cannot watch");
        refused(api.delete(&own.addons("")), 403, "cannot deletecollection");
    }
}

#[test]
fn a_right_to_one_name_lists_that_name_only() {
    let space = space();
    let (bob, _) = (space.hub.server.direct().with_token("bob"), ["a", "b"].map(|name| space.create(name)));
    space.grant("bob", json!([with(ours(&["list"])[0].take(), json!({"resourceNames": ["a"]}))]));
    assert_eq!(names(&bob.get(&space.addons("?fieldSelector=metadata.name=a")).ok()), ["a"]);
    refused(bob.get(&space.addons("?fieldSelector=metadata.name!=a")), 403, "cannot list");
}

#[test]
fn a_right_to_the_empty_name_is_no_right_to_every_name() {
    let space = space();
    let (bob, _) = (space.hub.server.direct().with_token("bob"), ["a", "b"].map(|name| space.create(name)));
    space.grant("bob", json!([with(ours(&["get"])[0].take(), json!({"resourceNames": ["", "a"]}))]));
    bob.get(&space.addons("/a")).ok();
    refused(bob.get(&space.addons("/b")), 403, "cannot get");
}

#[test]
fn an_apply_that_creates_needs_the_right_to_create() {
    let space = space();
    space.create("a");
    space.grant("alice", ours(&["patch"]));
    let apply = |name: &str| {
        let request =
            space.hub.plane.api_as("alice").request("PATCH", &space.addons(&format!("/{name}?fieldManager=m")));
        request.body(APPLY, addon(name).to_string()).send()
    };
    apply("a").ok();
    refused(apply("b"), 403, r#"User "alice" cannot create resource "clusteraddons""#);
    assert_eq!(space.api.get(&space.addons("/b")).code, 404);
}

#[test]
fn a_spec_may_name_only_what_its_writer_may_use() {
    let space = space();
    let rule = |verb, resource| json!({"apiGroups": [""], "resources": [resource], "verbs": [verb], "resourceNames": ["mine"]});
    let (secrets, maps, accounts) = (("get", "secrets"), ("get", "configmaps"), ("impersonate", "serviceaccounts"));
    let rules = [secrets, maps, accounts].map(|(verb, resource)| rule(verb, resource));
    space.grant("alice", rules.into_iter().chain([ours(&["create"])[0].take()]).collect());

    let chart =
        json!({"repository": "https://example.com", "name": "c", "version": "1.0.0", "secretRef": {"name": "NAME"}});
    let values =
        |kind| json!({"name": "x", "helm": {"serviceTemplate": "t", "valuesFrom": [{"kind": kind, "name": "NAME"}]}});
    let components = [
        (secrets, json!({"name": "x", "helm": {"chart": chart}})),
        (secrets, json!({"name": "x", "secretCopy": {"source": "NAME", "namespace": "n"}})),
        (secrets, values("Secret")),
        (maps, values("ConfigMap")),
    ];
    let mut bundles = vec![(accounts, json!({"hubServiceAccountName": "NAME"}))];
    for (right, component) in components {
        bundles.push((right, json!({"components": [component]})));
        bundles.push((right, json!({"overrides": [{"components": [component]}]})));
    }
    let mut cases = vec![(secrets, "ServiceTemplate", json!({"chart": chart}))];
    for (right, bundle) in bundles {
        cases.push((right, "ClusterAddon", with(json!({"clusterRef": {"name": "c"}}), bundle.clone())));
        cases.push((right, "ManagedService", with(json!({"clusterSelector": {}}), bundle)));
    }
    for ((verb, resource), kind, spec) in cases {
        let create = |name| {
            let object = object(kind, "a", spec.to_string().replace("NAME", name).parse().unwrap());
            space.hub.plane.api_as("alice").post(&space.path(&format!("{}s?dryRun=All", kind.to_lowercase())), &object)
        };
        create("mine").ok();
        refused(create("theirs"), 403, &format!(r#"{resource} "theirs" is forbidden: User "alice" cannot {verb}"#));
    }
}

#[test]
fn a_cluster_needs_every_secret_unless_its_spec_stays_the_same() {
    let space = space();
    let secrets =
        |names| json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], "resourceNames": names});
    for (user, names) in [("alice", json!(["k"])), ("bob", Value::Null)] {
        space.grant(user, json!([secrets(names), ours(&["create", "patch"])[0]]));
    }
    let [alice, bob] = ["alice", "bob"].map(|user| space.hub.plane.api_as(user));
    let (clusters, path) = (space.path("managedclusters"), space.path("managedclusters/a"));
    let cluster = object("ManagedCluster", "a", json!({"kubeconfig": {"secretRef": {"name": "k"}}}));

    refused(alice.post(&clusters, &cluster), 403, r#"cannot get resource "secrets""#);
    bob.post(&clusters, &cluster).ok();
    refused(alice.merge(&path, &json!({"spec": {"suspend": true}})), 403, r#"cannot get resource "secrets""#);
    alice.merge(&path, &json!({"metadata": {"labels": {"env": "prod"}}})).ok();
    let hub = object("ManagedCluster", "hub", json!({"hub": {"serviceAccountName": "robot"}}));
    refused(bob.post(&clusters, &hub), 403, "cannot impersonate");
}

#[test]
fn the_shipped_roles_do_not_write_status() {
    for (role, verb, creation) in [("view", "get", 403), ("edit", "create", 201), ("admin", "create", 201)] {
        let space = space();
        let stored = space.create("a");
        space.kubectl(&format!("create rolebinding alice --clusterrole {role} --user alice")).ok();
        space.await_right("alice", json!({"verb": verb, "group": "outfitter.dev", "resource": "clusteraddons"}));
        let (alice, status) = (space.hub.server.direct().with_token("alice"), space.addons("/a/status"));
        assert_eq!(alice.post(&space.addons(""), &addon("b")).code, creation);
        refused(alice.put(&status, &stored), 403, r#"cannot update resource "clusteraddons/status""#);
        refused(alice.merge(&status, &json!({})), 403, r#"cannot patch resource "clusteraddons/status""#);
    }
}
