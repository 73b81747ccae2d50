//! When Sveltos runs Helm, and how. Its quirks are those of the real controller.

use std::path::Path;

use serde_json::{Value, json};

use super::{hash, text};
use crate::{Command, Scratch, tools};

pub(super) struct Release<'a> {
    pub(super) kubeconfig: &'a Path,
    pub(super) home: &'a Scratch,
    /// The Profile's.
    pub(super) spec: &'a Value,
    pub(super) values: &'a str,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn is_subset(part: &Value, whole: &Value) -> bool {
    part.as_object().map_or(part == whole, |fields| fields.iter().all(|(key, field)| is_subset(field, &whole[key])))
}

impl Release<'_> {
    fn chart(&self) -> &Value {
        &self.spec["helmCharts"][0]
    }

    fn client(&self, program: &Path) -> Command {
        Command::isolated(program, self.home.path()).arg("--kubeconfig").arg(self.kubeconfig)
    }

    /// Sveltos applies as `manager`, and the helm CLI only ever as `helm`. So the two change places.
    fn swap_managers(&self) {
        let kubectl = |verb: &str| {
            self.client(&tools().kubectl).args(verb).arg("-n").arg(text(&self.chart()["releaseNamespace"]))
        };
        for object in kubectl("get -o name -f -").stdin(&self.run("get manifest").run().stdout).run().stdout.lines() {
            let entries =
                kubectl("get --show-managed-fields -o jsonpath={.metadata.managedFields}").arg(object).run().stdout;
            let swapped =
                entries.replace(":\"helm\"", "\0").replace(":\"manager\"", ":\"helm\"").replace('\0', ":\"manager\"");
            kubectl("patch --type merge")
                .arg(object)
                .arg("-p")
                .arg(format!(r#"{{"metadata": {{"managedFields": {swapped}}}}}"#))
                .run();
        }
    }

    fn run(&self, verb: &str) -> Command {
        self.client(&tools().helm).args(&format!(
            "{verb} {} -n {}",
            text(&self.chart()["releaseName"]),
            text(&self.chart()["releaseNamespace"])
        ))
    }

    fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.run(&format!("get {what}")).args("-o json").run().stdout).unwrap_or_default()
    }

    /// What its ClusterSummary says once it is provisioned.
    pub(super) fn summary(&self) -> Value {
        let (patches, version) =
            (self.spec.get("patches").map(|patches| hash(&patches.to_string())), &self.chart()["chartVersion"]);
        json!({"status": "Managing", "valuesHash": hash(self.values), "patchesHash": patches, "chartVersion": version})
    }

    /// Neither the repository nor a version's build counts, and at first sight a release may have more values.
    pub(super) fn is_up_to_date(&self, known: &Value) -> bool {
        let (wanted, deployed) = (self.summary(), self.get("metadata"));
        let has_values = match &known["valuesHash"] {
            Value::Null => {
                is_subset(&serde_json::from_str(self.values).unwrap_or(json!({})), &self.get("values --all"))
            }
            hash => *hash == wanted["valuesHash"],
        };
        let [now, then] = [&deployed["version"], &wanted["chartVersion"]]
            .map(|version| text(version).trim_start_matches('v').split('+').next());
        deployed["status"] == "deployed" && has_values && known["patchesHash"] == wanted["patchesHash"] && now == then
    }

    pub(super) fn deploy(&self) -> Result<(), String> {
        let (chart, options) = (self.chart(), &self.chart()["options"]);
        let (name, url) = (text(&chart["chartName"]).rsplit('/').next().unwrap(), text(&chart["repositoryURL"]));
        let source =
            if url.starts_with("oci:") { format!("{url}/{name} --plain-http") } else { format!("{name} --repo {url}") };
        let with_chart = |verb| {
            let switches = [("disableHooks", "--no-hooks"), ("skipSchemaValidation", "--skip-schema-validation")];
            let helm = self
                .run(verb)
                .args(&format!("{source} --version {} -f -", text(&chart["chartVersion"])))
                .stdin(self.values);
            switches
                .into_iter()
                .filter(|(option, _)| options[option] == true)
                .fold(helm, |helm, (_, flag)| helm.arg(flag))
        };
        let mut upgrade = with_chart("upgrade --install").args("--create-namespace --reset-values --force-conflicts");
        let excludes = self.spec["driftExclusions"].is_array() && self.get("metadata").is_object();
        if excludes || self.spec["patches"].is_array() {
            let patched = self.patched(&with_chart("template").run().stdout)?;
            let rendering =
                self.home.write("rendering", if excludes { self.without_exclusions(&patched)? } else { patched });
            let command =
                json!({"command": "sh", "args": ["-c", format!("cat >/dev/null; cat {}", rendering.display())]});
            let plugin = json!({
                "apiVersion": "v1", "type": "postrenderer/v1", "name": "exclude", "version": "1.0.0", "runtime": "subprocess",
                "runtimeConfig": {"platformCommand": [command]},
            });
            std::fs::create_dir_all(self.home.path().join("plugins/exclude")).unwrap();
            self.home.write("plugins/exclude/plugin.yaml", plugin.to_string());
            upgrade = upgrade.env("HELM_PLUGINS", self.home.path().join("plugins")).args("--post-renderer exclude");
        }
        self.swap_managers();
        let labels = options["labels"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| format!("--labels={key}={}", text(value)));
        let outcome = labels.fold(upgrade, Command::arg).run();
        if outcome.success { Ok(()) } else { Err(outcome.stderr) }
    }

    fn patched(&self, rendering: &str) -> Result<String, String> {
        self.home.write("patches/objects.yaml", rendering);
        self.home.write(
            "patches/kustomization.yaml",
            json!({"resources": ["objects.yaml"], "patches": self.spec["patches"]}).to_string(),
        );
        let outcome = Command::isolated(&tools().kustomize, self.home.path()).args("build patches").run();
        if outcome.success { Ok(outcome.stdout) } else { Err(outcome.stderr) }
    }

    /// An upgrade takes each excluded path out of each object that it is for.
    fn without_exclusions(&self, rendering: &str) -> Result<String, String> {
        let mut objects = serde_saphyr::from_multiple::<Value>(rendering).unwrap();
        for (index, exclusion) in
            (0..objects.len()).flat_map(|index| items(&self.spec["driftExclusions"]).map(move |it| (index, it)))
        {
            let object = &mut objects[index];
            let fields = [("kind", &object["kind"]), ("name", &object["metadata"]["name"])];
            let is_for_it =
                fields.iter().all(|(field, own)| exclusion["target"].get(field).is_none_or(|wanted| wanted == *own));
            for path in items(&exclusion["paths"]).map(text).filter(|_| is_for_it) {
                let (parent, key) = path.rsplit_once('/').unwrap();
                let removed = object.pointer_mut(parent).and_then(|parent| parent.as_object_mut()?.remove(key));
                removed.ok_or(format!("error in remove for path: {path}"))?;
            }
        }
        Ok(objects.iter().map(|object| format!("---\n# Patched.\n{object}\n")).collect())
    }
}
