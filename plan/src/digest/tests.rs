//! The values are those of the first release. None may change: a different digest rolls every fleet out.

use serde_json::from_value;

use super::*;
use crate::yaml;

fn installation() -> Installation {
    Installation("id".into())
}

fn every_field() -> Bundle {
    from_value(yaml::documents(include_bytes!("every-field.yaml")).unwrap().remove(0)).unwrap()
}

#[test]
fn marks_and_plain_digests_are_as_released() {
    let installation = installation();
    assert_eq!(installation.mark("ClusterAddon", "fleet", "edge.prod-1"), "7d088b936abf7747a1c1dfe453569024");
    assert_eq!(installation.mark("ManagedCluster", "fleet", "prod-1"), "a30b94492a902b94f95bf39bcb339b0d");
    assert_eq!(installation.digest(&json!({"b": [1, 2.5], "a": "é"})), "1-1bbb6cfa2fb0c9a8146a3a524ff36d12177cc394");
    assert_eq!(installation.values_digest(Some(b"a: 1")), "1-196ff4e88dfd0b31c2e1e73c35b2ed83af733d95");
    assert_eq!(installation.values_digest(None), "1-6faedd2dc50e39c19f987dfc5c091065e09daaf2");
}

#[test]
fn revision_ids_are_as_released() {
    let pins = json!({
        "id": "any",
        "soaked": true,
        "versions": [{"repository": "https://r", "name": "c", "range": "1.x", "version": "1.2.3"}],
        "values": [
            {"kind": "Secret", "name": "db", "key": "k", "digest": "1-a"},
            {"kind": "ConfigMap", "name": "m", "key": "k", "digest": "1-b", "content": "a: 1"},
        ],
    });
    for (bundle, revision, released) in [
        (from_value(json!({})).unwrap(), Revision::default(), "1f2c797e5069"),
        (every_field(), Revision::default(), "3506dfdd1002"),
        (every_field(), from_value(pins).unwrap(), "c07985d79735"),
    ] {
        assert_eq!(installation().revision_id(&bundle, &revision), released);
    }
}

#[test]
fn digests_of_components_and_runs_are_as_released() {
    let Bundle { components, stages, .. } = every_field();
    assert_eq!(
        installation().component_digest("1-abc", &components[0], None, true),
        "1-67bc600c62719503450d4802b219af96f9e74c17"
    );
    assert_eq!(
        installation().component_digest("1-abc", &components[2], Some("https://a:6443"), false),
        "1-0fcf3ee2f47a1f9920bcceac24ce7a88711b9e06"
    );
    let digests = [("b", "absent"), ("a", "1-abc")].into();
    assert_eq!(run_digest(&digests, &stages), "8b816c49d9fc21461fa741d6ba1d45ef");
    assert_eq!(run_digest(&digests, &Stages::default()), "de8cb53b4bcb0dd5140e7d42aeff9de6");
}
