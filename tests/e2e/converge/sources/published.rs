//! Artifacts in a registry, and files at a URL.

use outfitter_lab::{Chart, ChartRepository, OciRegistry, Scratch};
use outfitter_plan::short_hash;

use super::*;

pub(super) fn private_registry(fleet: &Fleet) -> (OciRegistry, Scratch) {
    let registry = OciRegistry::private("user", "right");
    fleet.secret("registry", json!({"username": "user", "password": "right", "ca.crt": registry.ca_pem()}));
    (registry, Scratch::new("publisher"))
}

/// Returns its digest.
pub(super) fn push_with_flux(registry: &OciRegistry, home: &Scratch, tag: &str, says: &str) -> String {
    home.write("content/app/map.yaml", map("map", says));
    let push = format!(
        "push artifact {}/files:{tag} --path content --source lab --revision {tag} --output json --kubeconfig /dev/null",
        registry.url()
    );
    text(&serde_json::from_str::<Value>(&registry.client("flux", home).args(&push).ok()).unwrap()["digest"]).into()
}

pub(super) fn artifact(fleet: &Fleet, registry: &OciRegistry, changes: Value) -> Value {
    fleet.files(json!({"oci": with(json!({"url": format!("{}/files", registry.url())}), changes), "secretRef": {"name": "registry"}}))
}

#[test]
fn artifacts_of_flux_and_of_oras_come_by_tag_range_or_digest() {
    let fleet = Fleet::new();
    let (registry, home) = private_registry(&fleet);
    let digests = [("v1.0.0", "first"), ("v1.2.0", "second"), ("latest", "third")]
        .map(|(tag, says)| push_with_flux(&registry, &home, tag, says));
    for (reference, index, says) in
        [(json!({}), 2, "third"), (json!({"semver": "1.x"}), 1, "second"), (json!({"digest": digests[0]}), 0, "first")]
    {
        let status = fleet.only(artifact(&fleet, &registry, reference), "Installed");
        assert_eq!((text(&status["source"]), fleet.message("map")), (digests[index].as_str(), says.into()));
    }
    fleet.refuses(artifact(&fleet, &registry, json!({"tag": "absent"})), "SourceNotFound", &["no tag absent"]);

    home.write("single.yaml", map("single", "a file"));
    let name = format!("{}/files:oras", registry.url().trim_start_matches("oci://"));
    registry.client("oras", &home).args(&format!("push {name} single.yaml content")).ok();
    fleet.only(artifact(&fleet, &registry, json!({"tag": "oras"})), "Installed");
    assert_eq!([fleet.message("single"), fleet.message("map")], ["a file", "third"]);
}

#[test]
fn a_url_has_yaml_or_a_tarball_and_a_digest_holds_it() {
    let (fleet, server) = (Fleet::new(), ChartRepository::private("user", "right"));
    fleet.secret("web", json!({"username": "user", "password": "right", "ca.crt": server.ca_pem()}));
    let at = |name: &str, digest: &str, path: &str| {
        fleet.files(json!({"http": {"url": format!("{}/{name}", server.url()), "digest": digest}, "secretRef": {"name": "web"}, "path": path}))
    };
    let first = format!("\u{feff}---\r\n# Nothing.\r\n---\r\n{}", map("map", "first").replace('\n', "\r\n"));
    let digest = format!("sha256:{}", short_hash(&first, 64));
    server.put("install", first);
    assert_eq!(fleet.only(at("install", "", ""), "Installed")["source"], digest);
    server.put("install", map("map", "second"));
    fleet.reconcile_now("cad/a");
    fleet.await_message("map", "second");
    // It has been kept.
    fleet.only(at("install", &digest, ""), "Installed");
    assert_eq!(fleet.message("map"), "first");

    server.put("other.yaml", map("map", "changed"));
    fleet.refuses(at("other.yaml", &digest, ""), "VerificationFailed", &["and not", &digest]);
    server.put("login", "<html>Sign in</html>");
    fleet.refuses(at("login", "", ""), "BuildFailed", &["without apiVersion"]);
    assert_eq!(fleet.message("map"), "first");

    server.put("v1.tgz", Chart::empty("app", "1").file("deploy/map.yaml", &map("map", "packed")).archive());
    fleet.only(at("v1.tgz", "", "app/deploy"), "Installed");
    assert_eq!(fleet.message("map"), "packed");
}
