//! Runs one pod's container from its image, in a user namespace, as its spec says. It is no kubelet: a test says what to run.
//! The container shares this machine's network, and no seccomp profile or resource limit is applied.

mod image;
mod volumes;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use self::image::Image;
use crate::{Api, Command, ControlPlane, Process, Scratch, eventually, registration, tools};

pub struct Node {
    images: Mutex<HashMap<String, Arc<Image>>>,
    home: Scratch,
}

impl Default for Node {
    fn default() -> Self {
        Self { images: Mutex::default(), home: Scratch::new("node") }
    }
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

impl Node {
    fn image(&self, reference: &str) -> Arc<Image> {
        self.images.lock().entry(reference.into()).or_insert_with(|| Image::pull(reference).into()).clone()
    }

    /// The image's `config`.
    pub fn image_config(&self, reference: &str) -> Value {
        self.image(reference).config.clone()
    }

    /// Where a PersistentVolumeClaim's files are.
    pub fn claim(&self, name: &str) -> PathBuf {
        self.home.path().join("claims").join(name)
    }

    /// The command that runs a pod of that cluster and namespace.
    pub fn pod(&self, plane: &ControlPlane, namespace: &str, spec: &Value) -> Command {
        let container = &spec["containers"][0];
        let (image, security) = (self.image(text(&container["image"])), &container["securityContext"]);
        assert_eq!(
            (&security["readOnlyRootFilesystem"], &security["capabilities"]),
            (&json!(true), &json!({"drop": ["ALL"]}))
        );
        let [user, group] = ["runAsUser", "runAsGroup"].map(|field| &spec["securityContext"][field]);
        let mut command = Command::isolated(&tools::bwrap(), self.home.path())
            .args(&format!(
                "--unshare-user --unshare-pid --as-pid-1 --uid {user} --gid {group} --cap-drop ALL --clearenv"
            ))
            .args("--chdir / --ro-bind")
            .arg(&image.root)
            .args("/ --proc /proc --dev /dev");
        for mount in volumes::mounts(self, plane, namespace, spec) {
            image.make_mount_point(&mount.target, mount.source.is_dir());
            command =
                command.arg(if mount.is_writable { "--bind" } else { "--ro-bind" }).arg(mount.source).arg(mount.target);
        }
        let port = plane.port().to_string();
        let variables = each(&image.config["Env"]).filter_map(|pair| text(pair).split_once('='));
        let variables = variables.chain([("KUBERNETES_SERVICE_HOST", "127.0.0.1"), ("KUBERNETES_SERVICE_PORT", &port)]);
        for (name, value) in variables.chain(each(&container["env"]).map(|it| (text(&it["name"]), text(&it["value"]))))
        {
            command = command.args("--setenv").arg(name).arg(value);
        }
        let program = container.get("command").unwrap_or(&image.config["Entrypoint"]);
        each(program).chain(each(&container["args"])).fold(command.arg("--"), |command, word| command.arg(text(word)))
    }

    /// Waits for the Deployment `outfitter` on the hub, runs its pod until its probes pass, and has its Service lead there.
    pub fn serve(&self, hub: &ControlPlane, namespace: &str) -> Process {
        let api = hub.api();
        let get = |path: &str| eventually(path, || api.get(path).success());
        let spec =
            get(&format!("/apis/apps/v1/namespaces/{namespace}/deployments/outfitter"))["spec"]["template"]["spec"]
                .take();
        // Helm makes it last.
        get("/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1.outfitter.dev");
        let (process, container) = (self.pod(hub, namespace, &spec).spawn(), &spec["containers"][0]);
        let port = |name: &Value| {
            let port = each(&container["ports"]).find(|port| port["name"] == *name).expect("no port has that name");
            u16::try_from(port["containerPort"].as_u64().unwrap()).unwrap()
        };
        for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
            let request = &container[probe]["httpGet"];
            let url = format!("{}://127.0.0.1:{}", text(&request["scheme"]).to_lowercase(), port(&request["port"]));
            process.wait_until(probe, || Api::new(&url, &registration::ca_bundle(&api)?).probe(text(&request["path"])));
        }
        let service = format!("/api/v1/namespaces/{namespace}/services/outfitter");
        if let Some(target) = get(&service).pointer("/spec/ports/0/targetPort") {
            registration::point_at(&api, port(target));
            api.merge(&service, &json!({"spec": registration::on_loopback()})).ok();
        }
        process.wait_until("the hub to serve Outfitter's group", || registration::check_or_reprobe(&api));
        process
    }
}
