//! Other projects' CRDs.

use std::path::Path;

use serde_json::json;

use crate::{ControlPlane, eventually};

impl ControlPlane {
    /// Installs the CRD `<project>/<group>_<plural>.yaml` from the folder that `OUTFITTER_UPSTREAM_CRDS` names. Without
    /// that variable, it installs one of the same names that takes any content.
    pub fn install_crd(&self, project: &str, api_version: &str, kind: &str, plural: &str) {
        let (group, version) = api_version.split_once('/').unwrap();
        let name = format!("{plural}.{group}");
        let definition = match std::env::var_os("OUTFITTER_UPSTREAM_CRDS") {
            Some(folder) => {
                std::fs::read_to_string(Path::new(&folder).join(format!("{project}/{group}_{plural}.yaml"))).unwrap()
            }
            None => {
                let schema =
                    json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
                let version = json!({"name": version, "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema});
                let spec = json!({"group": group, "scope": "Namespaced", "names": {"plural": plural, "kind": kind}, "versions": [version]});
                json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name}, "spec": spec}).to_string()
            }
        };
        self.kubectl("create -f -").stdin(&definition).ok();
        // `kubectl wait` fails on a CRD that has no conditions yet.
        eventually(&format!("{name} to be served"), || {
            let resources = self.api().get(&format!("/apis/{api_version}")).json();
            let mut resources = resources["resources"].as_array().into_iter().flatten();
            resources.any(|resource| resource["name"] == plural).then_some(()).ok_or("not yet".to_owned())
        });
    }
}
