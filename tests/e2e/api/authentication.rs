//! Who a request is from. A refusal names the user, which shows whom the server took the caller for.

use outfitter_lab::{Api, Authority, Reply, eventually};
use serde_json::json;

use super::hub::{Hub, ROOT, addon, contains, refused, space, text, until_code, with};

fn list(api: &Api, headers: &[(&str, &str)]) -> Reply {
    let request = api.request("GET", &format!("{ROOT}/clusteraddons"));
    headers.iter().fold(request, |request, (name, value)| request.header(name, value)).send()
}

#[track_caller]
fn taken_for(reply: Reply, user: &str) {
    refused(reply, 403, &format!("User {user:?} cannot list"));
}

const PROXIED_ADMIN: &[(&str, &str)] = &[("X-Remote-User", "root"), ("X-Remote-Group", "system:masters")];

#[test]
fn identity_headers_count_only_from_the_front_proxy() {
    let Hub { server, plane } = Hub::shared();
    let holding = |ca: &Authority, name| server.direct().with_identity(&ca.client(name, &[]));
    list(&holding(plane.front_proxy_ca(), "front-proxy-client"), PROXIED_ADMIN).ok();

    taken_for(list(&server.direct(), PROXIED_ADMIN), "system:anonymous");
    taken_for(list(&server.direct().with_token("bob"), PROXIED_ADMIN), "bob");
    taken_for(list(&holding(plane.client_ca(), "front-proxy-client"), PROXIED_ADMIN), "front-proxy-client");
    for api in
        [holding(plane.front_proxy_ca(), "other"), holding(&Authority::new("front-proxy-ca"), "front-proxy-client")]
    {
        refused(list(&api, PROXIED_ADMIN), 401, "Unauthorized");
    }
}

#[test]
fn certificates_tokens_and_anonymous_callers_are_known_over_both_protocols() {
    let Hub { server, plane } = Hub::shared();
    for direct in [server.direct(), server.direct().http1()] {
        list(&direct.with_identity(&plane.client_ca().client("carol", &["system:masters"])), &[]).ok();
        taken_for(list(&direct.with_identity(&plane.client_ca().client("carol", &[])), &[]), "carol");
        list(&direct.with_token("admin"), &[]).ok();
        refused(list(&direct.with_token("wrong"), &[]), 401, "Unauthorized");
        direct.with_token("bob").get(ROOT).ok();
        refused(direct.get(ROOT), 403, r#"User "system:anonymous" cannot get path"#);
        assert_eq!(direct.get("/readyz").ok(), "ok");
    }
}

#[test]
fn a_user_may_be_in_hundreds_of_groups() {
    let Hub { server, plane } = Hub::shared();
    let proxy = server.direct().with_identity(&plane.front_proxy_ca().client("front-proxy-client", &[]));
    let groups: Vec<_> = (0..800).map(|index| format!("team-{index:060}")).collect();
    let headers = groups.iter().map(|group| ("X-Remote-Group", group.as_str())).chain(PROXIED_ADMIN.iter().copied());
    let headers: Vec<_> = headers.collect();
    assert_eq!([proxy.http1(), proxy].map(|api| list(&api, &headers).code), [200, 200]);
}

#[test]
fn impersonation_needs_the_right_to_each_part() {
    let space = space();
    let (admin, alice) = (space.hub.direct(), space.hub.server.direct().with_token("alice"));
    let account = format!("system:serviceaccount:{}:robot", space.name);
    space.grant("alice", json!([{"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["impersonate"]}]));

    for api in [&admin, &space.api] {
        taken_for(list(api, &[("Impersonate-User", "bob")]), "bob");
    }
    list(&admin, &[("Impersonate-User", "bob"), ("Impersonate-Group", "system:masters")]).ok();
    refused(list(&admin, &[("Impersonate-Group", "system:masters")]), 400, "Impersonate-User");
    taken_for(list(&alice, &[("Impersonate-User", &account)]), &account);
    refused(list(&alice, &[("Impersonate-User", "admin")]), 403, r#"cannot impersonate resource "users""#);
    for (header, resource) in [("Group", "groups"), ("Uid", "uids"), ("Extra-Scope", "userextras/scope")] {
        let headers = [("Impersonate-User", account.as_str()), (&format!("Impersonate-{header}"), "x")];
        refused(list(&alice, &headers), 403, &format!("cannot impersonate resource {resource:?}"));
    }
}

#[test]
fn a_write_is_logged_under_its_audit_id() {
    let (space, id) = (space(), crate::unique("audit"));
    let request = space.api.request("POST", &space.addons("")).header("Audit-ID", &id);
    let created = request.json(&with(addon(""), json!({"metadata": {"generateName": "a-"}}))).send().ok();
    let denied = space.hub.direct().request("DELETE", &space.addons("/a")).header("Impersonate-User", "bob").send();
    let line = |id: &str| {
        let has_id = |line: &&str| line.contains(&format!("audit_id={id:?}"));
        eventually("the audit line", || {
            space.hub.server.logs().lines().find(has_id).map(str::to_owned).ok_or(id.into())
        })
    };

    let place = format!(r#"resource="clusteraddons" namespace="{}""#, space.name);
    let name = text(&created["metadata"]["name"]);
    contains(&line(&id), &format!(r#"user="admin" verb="create" {place} name="{name}" dry_run=false code=201"#));
    let expected = format!(r#"user="bob" impersonator="admin" verb="delete" {place} name="a" dry_run=false code=403"#);
    contains(&line(denied.header("audit-id").unwrap()), &expected);
}

/// kube-apiserver writes its own CAs back into the ConfigMap, so a policy keeps it from doing so.
#[test]
fn traps_09_10_the_front_proxy_ca_rotates_without_a_restart_and_no_client_ca_is_needed() {
    const PUBLISHED: &str = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
    let hub = Hub::private(&[]);
    let (admin, direct) = (hub.plane.api(), hub.server.direct());
    hub.plane.apply("", include_str!("frozen-trust.yaml"));
    let trial =
        || admin.request("PATCH", &format!("{PUBLISHED}?dryRun=All")).body("application/merge-patch+json", "{}");
    until_code(422, || {
        trial().header("Impersonate-User", "system:apiserver").header("Impersonate-Group", "system:masters").send()
    });
    let publish = |data| admin.merge(PUBLISHED, &json!({"data": data})).ok();
    let (old_ca, new_ca) = (hub.plane.front_proxy_ca(), &Authority::new("next-front-proxy-ca"));
    let [old, new] = [old_ca, new_ca].map(|ca| direct.with_identity(&ca.client("front-proxy-client", &[])));
    assert_eq!([&old, &new].map(|api| list(api, PROXIED_ADMIN).code), [200, 401]);

    // Trap 9. Both clients keep their connections.
    publish(json!({"requestheader-client-ca-file": new_ca.pem()}));
    until_code(200, || list(&new, PROXIED_ADMIN));
    refused(list(&old, PROXIED_ADMIN), 401, "Unauthorized");

    // Trap 10.
    publish(json!({"requestheader-client-ca-file": old_ca.pem() + &new_ca.pem(), "client-ca-file": null}));
    hub.server.restart();
    assert_eq!([&admin, &new].map(|api| list(api, PROXIED_ADMIN).code), [200, 200]);
    refused(list(&direct.with_identity(&hub.plane.client_ca().client("carol", &[])), &[]), 401, "Unauthorized");
}
