//! Signatures of the real cosign and helm, and digests.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use outfitter_lab::{Command, OciRegistry, Scratch, gpg, tools};
use outfitter_plan::short_hash;

use super::{
    published::{artifact, private_registry, push_with_flux},
    *,
};
use crate::converge::fleet::{repository, saying};

struct Cosign<'a>(&'a OciRegistry, &'a Scratch);

impl Cosign<'_> {
    /// The Secret `keys` gets the public key of `ours`.
    fn new<'a>(fleet: &Fleet, registry: &'a OciRegistry, home: &'a Scratch) -> Cosign<'a> {
        let cosign = Cosign(registry, home);
        ["ours", "theirs"]
            .into_iter()
            .for_each(|name| drop(cosign.run(&format!("generate-key-pair --output-key-prefix {name}")).ok()));
        fleet.secret("keys", json!({"ours.pub": fs::read_to_string(home.path().join("ours.pub")).unwrap()}));
        cosign
    }

    fn run(&self, arguments: &str) -> Command {
        self.0.client("cosign", self.1).env("COSIGN_PASSWORD", "").args(arguments)
    }

    fn sign(&self, key: &str, name: &str, is_bundle: bool) {
        let flags = format!(
            "--yes --key {key}.key --use-signing-config=false --tlog-upload=false --new-bundle-format={is_bundle}"
        );
        self.run(&format!("sign {flags} {}/{name}", self.0.url().trim_start_matches("oci://"))).ok();
    }
}

fn verify() -> Value {
    json!({"verify": {"secretRef": {"name": "keys"}}})
}

#[test]
fn an_artifact_is_installed_only_if_our_key_has_signed_these_bytes() {
    let fleet = Fleet::new();
    let (registry, home) = private_registry(&fleet);
    let cosign = Cosign::new(&fleet, &registry, &home);
    let signed = |tag: &str| artifact(&fleet, &registry, with(verify(), json!({"tag": tag})));
    for (tag, is_bundle) in [("bundle", true), ("tagged", false)] {
        let before = fleet.message("map");
        let name = format!("files@{}", push_with_flux(&registry, &home, tag, tag));
        fleet.refuses(signed(tag), "VerificationFailed", &["is not signed"]);
        cosign.sign("theirs", &name, is_bundle);
        fleet.reconcile_now("cad/a");
        fleet.await_status("cad/a", "the other key", |status| {
            status.to_string().contains("by none of the keys").then_some(())
        });
        assert_eq!(fleet.message("map"), before);
        cosign.sign("ours", &name, is_bundle);
        fleet.reconcile_now("cad/a");
        fleet.await_message("map", tag);
    }

    // Other content, with a copy of the good signature.
    let good = text(&fleet.only(signed("tagged"), "Installed")["source"]).replace(':', "-");
    let forged = push_with_flux(&registry, &home, "tagged", "forged").replace(':', "-");
    registry
        .client("oras", &home)
        .args(&format!("tag {}/files:{good}.sig {forged}.sig", registry.url().trim_start_matches("oci://")))
        .ok();
    fleet.reconcile_now("cad/a");
    assert_mentions(&fleet.await_reason("cad/a", "VerificationFailed"), &["by none of the keys"]);
    assert_eq!(fleet.message("map"), "tagged");
}

#[test]
fn a_chart_in_a_registry_needs_its_signature_or_its_digest() {
    let fleet = Fleet::new();
    let (registry, home) = private_registry(&fleet);
    let cosign = Cosign::new(&fleet, &registry, &home);
    let web = |version: &str, more: Value| {
        fleet.helm("web", json!({"chart": with(json!({"repository": registry.url(), "version": version, "secretRef": {"name": "registry"}}), more)}))
    };
    let second = saying("2.0.0", "second");
    [&saying("1.0.0", "first"), &second].into_iter().for_each(|chart| registry.push(chart));
    cosign.sign("ours", "sample:1.0.0", true);
    fleet.only(web("1.0.0", verify()), "Installed");
    fleet.refuses(web("2.0.0", verify()), "VerificationFailed", &["is not signed"]);
    fleet.refuses(
        web("2.0.0", json!({"digest": format!("sha256:{}", "0".repeat(64))})),
        "VerificationFailed",
        &["has the digest"],
    );
    assert_eq!((fleet.message("web"), fleet.helm_runs().len()), ("first".into(), 1));

    let manifest = registry
        .client("oras", &home)
        .args(&format!("resolve {}/sample:2.0.0", registry.url().trim_start_matches("oci://")))
        .ok();
    registry.push(&saying("2.0.0", "replaced"));
    for digest in [manifest.trim().into(), format!("sha256:{}", short_hash(second.archive(), 64))] {
        assert_eq!(fleet.only(web("2.0.0", json!({"digest": digest})), "Installed")["source"], digest);
        assert_eq!(fleet.message("web"), "second");
    }
}

#[test]
fn a_chart_in_a_repository_needs_a_prov_file_by_our_key() {
    let (fleet, charts, home) = (Fleet::new(), repository(), Scratch::new("gpg"));
    // Its agent ends with this shell's process group, or when its folder goes.
    let script = r#"agent=$(dirname "$0")/gpg-agent; for name in ours theirs; do
        "$0" --agent-program "$agent" --batch --passphrase '' --quick-generate-key $name rsa2048 sign never; done
        "$0" --agent-program "$agent" --batch --export-secret-keys >secret.gpg && "$0" --export ours >ours.gpg && "$0" --export --armor ours >ours.asc"#;
    Command::isolated("sh".as_ref(), home.path())
        .env("GNUPGHOME", home.path())
        .args("-e -c")
        .arg(script)
        .arg(gpg())
        .ok();
    let read = |name: &str| fs::read(home.path().join(name)).unwrap();
    let publish = |version: &str, key: &str| {
        saying(version, key).write_to(home.path().join("sample"));
        Command::isolated(&tools().helm, home.path())
            .args(&format!("package sample --kubeconfig /dev/null --sign --keyring secret.gpg --key {key}"))
            .ok();
        charts.publish_archive("sample", version, read(&format!("sample-{version}.tgz")));
        charts.put(&format!("sample-{version}.tgz.prov"), read(&format!("sample-{version}.tgz.prov")));
    };
    [("2.0.0", "ours"), ("2.1.0", "ours"), ("3.0.0", "theirs"), ("4.0.0", "ours")]
        .into_iter()
        .for_each(|(version, key)| publish(version, key));
    charts.publish(&saying("4.0.0", "changed"));
    let web = |version: &str| {
        fleet.helm("web", json!({"chart": with(verify(), json!({"repository": charts.url(), "version": version}))}))
    };

    for (version, keyring) in [("2.0.0", "ours.gpg"), ("2.1.0", "ours.asc")] {
        fleet.apply_object("secret/keys", json!({"data": {"a.gpg": BASE64_STANDARD.encode(read(keyring))}})).ok();
        fleet.only(web(version), "Installed");
    }
    for (version, why) in
        [("1.0.0", "is not signed"), ("3.0.0", "unknown entity"), ("4.0.0", "sha256 sum does not match")]
    {
        fleet.refuses(web(version), "VerificationFailed", &[why]);
    }
    assert_eq!((fleet.message("web"), fleet.helm_runs().len()), ("ours".into(), 2));
}
