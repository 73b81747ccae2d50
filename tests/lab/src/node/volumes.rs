//! What a pod has mounted.

use std::fs;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Node, each, text};
use crate::ControlPlane;

pub(super) struct Mount {
    pub(super) source: PathBuf,
    pub(super) target: String,
    pub(super) is_writable: bool,
}

pub(super) fn mounts(node: &Node, plane: &ControlPlane, namespace: &str, spec: &Value) -> Vec<Mount> {
    let (api, core) = (plane.api(), format!("/api/v1/namespaces/{namespace}"));
    let folder = |files: Vec<(&str, Vec<u8>)>| {
        let folder = tempfile::tempdir_in(node.home.path()).unwrap().keep();
        files.into_iter().for_each(|(name, content)| fs::write(folder.join(name), content).unwrap());
        folder
    };
    let copy_of = |path: String, decode: fn(&str) -> Vec<u8>| {
        let object = api.get(&format!("{core}/{path}")).ok();
        folder(object["data"].as_object().unwrap().iter().map(|(key, value)| (&**key, decode(text(value)))).collect())
    };
    let hosts = folder(vec![("hosts", "127.0.0.1 localhost\n".into())]).join("hosts");
    let mut mounts = vec![Mount { source: hosts, target: "/etc/hosts".into(), is_writable: false }];
    if spec["automountServiceAccountToken"] != false {
        let issued =
            api.post(&format!("{core}/serviceaccounts/{}/token", text(&spec["serviceAccountName"])), &json!({})).ok();
        let (token, ca) = (text(&issued["status"]["token"]), plane.client_ca().pem());
        let source = folder(vec![("token", token.into()), ("ca.crt", ca.into()), ("namespace", namespace.into())]);
        mounts.push(Mount {
            source,
            target: "/var/run/secrets/kubernetes.io/serviceaccount".into(),
            is_writable: false,
        });
    }
    for mount in each(&spec["containers"][0]["volumeMounts"]) {
        let volume =
            each(&spec["volumes"]).find(|volume| volume["name"] == mount["name"]).expect("a volume is missing");
        let (source, is_writable) = if let Some(name) = volume["persistentVolumeClaim"]["claimName"].as_str() {
            api.get(&format!("{core}/persistentvolumeclaims/{name}")).ok();
            fs::create_dir_all(node.claim(name)).unwrap();
            (node.claim(name), true)
        } else if let Some(name) = volume["secret"]["secretName"].as_str() {
            (copy_of(format!("secrets/{name}"), |encoded| BASE64_STANDARD.decode(encoded).unwrap()), false)
        } else if let Some(name) = volume["configMap"]["name"].as_str() {
            (copy_of(format!("configmaps/{name}"), |content| content.into()), false)
        } else {
            assert!(volume["emptyDir"].is_object(), "{volume} is not known");
            (folder(Vec::new()), true)
        };
        let source = mount["subPath"].as_str().map_or(source.clone(), |part| source.join(part));
        mounts.push(Mount {
            source,
            target: text(&mount["mountPath"]).into(),
            is_writable: is_writable && mount["readOnly"] != true,
        });
    }
    mounts
}
