//! A HelmRelease as a component.

use outfitter_api::names::RELEASE_NAME_LIMIT;
use outfitter_plan::{merge, short_hash, yaml};
use serde_json::{Value, json};

use super::{
    cluster::{Cluster, Node, namespace_of},
    kustomization::{common_metadata, health_checks},
};
use crate::import::{
    fields::{Fields, items, text},
    report::Notes,
};

const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";

/// A component without its name and dependencies.
pub(super) struct Release {
    pub(super) component: Value,
    /// As the HelmRelease has it.
    pub(super) depends_on: Value,
    pub(super) notes: Notes,
}

impl Cluster<'_> {
    pub(super) fn release(&self, node: &Node, written: &Value) -> Result<Release, String> {
        if written.get("sops").is_some() {
            return Err("it is encrypted; move its secrets to valuesFrom first".into());
        }
        // Its values may have variables that only the hub will know.
        let mut object = written.clone();
        let values = object.pointer_mut("/spec/values").map(Value::take).unwrap_or_default();
        let object = self.substituted(node, &object)?;
        let (mut fields, mut notes, own_namespace) = (Fields::of(&object), Vec::new(), namespace_of(&object));
        if !fields.take("kubeConfig").is_null() {
            return Err("it is for another cluster, by kubeConfig".into());
        }

        let [name, target, storage] =
            ["releaseName", "targetNamespace", "storageNamespace"].map(|field| fields.text(field));
        let or_own = |namespace: &String| if namespace.is_empty() { own_namespace.clone() } else { namespace.clone() };
        let default_name = format!("{target}-{}", text(&object["metadata"]["name"])).trim_start_matches('-').into();
        let mut helm = json!({
            "chart": self.chart(&object, &mut fields, &mut notes)?,
            "releaseName": shortened(if name.is_empty() { default_name } else { name }),
            "namespace": or_own(&target),
            "storageNamespace": Some(or_own(&storage)).filter(|storage| *storage != or_own(&target)),
        });
        merge(&mut helm, switches(&mut fields));
        merge(&mut helm, self.values(node, (written, values), &mut fields)?);

        let (mut patches, mut images) = (Vec::new(), Vec::new());
        for renderer in items(&fields.take("postRenderers")) {
            patches.extend_from_slice(items(&renderer["kustomize"]["patches"]));
            patches.extend(
                items(&renderer["kustomize"]["patchesStrategicMerge"])
                    .iter()
                    .map(|patch| json!({"patch": patch.to_string()})),
            );
            patches.extend(
                items(&renderer["kustomize"]["patchesJson6902"])
                    .iter()
                    .map(|it| json!({"target": it["target"], "patch": it["patch"].to_string()})),
            );
            images.extend_from_slice(items(&renderer["kustomize"]["images"]));
        }
        patches.extend(common_metadata(&mut fields));
        let component = json!({
            "adopt": "IfIdentical",
            "wait": on_either(&mut fields, "disableWait").then_some(false),
            "timeout": fields.take("timeout"),
            "drift": drift(&mut fields),
            "healthChecks": health_checks(&mut fields),
            "helm": helm, "patches": patches, "images": images,
        });
        let depends_on = fields.take("dependsOn");
        notes.extend(fields.notes());
        Ok(Release { component, depends_on, notes })
    }

    /// `values` and `valuesFrom`, with the variables that they need. The ConfigMaps of its own Kustomization are merged in.
    fn values(&self, node: &Node, (release, own): (&Value, Value), fields: &mut Fields) -> Result<Value, String> {
        let is_substituted =
            |object: &Value| ["labels", "annotations"].iter().all(|map| object["metadata"][map][OPT_OUT] != "disabled");
        let (namespace, mut values, mut sources) = (namespace_of(release), json!({}), Vec::new());
        for source in items(&fields.take("valuesFrom")) {
            let key = source["valuesKey"].as_str().unwrap_or("values.yaml");
            let is_whole = source["kind"] == "ConfigMap" && source["targetPath"].is_null();
            let found = self.find("ConfigMap", &namespace, &source["name"]).filter(|_| is_whole && sources.is_empty());
            let found = found
                .filter(|(holder, map)| std::ptr::eq(*holder, node) && is_substituted(map) == is_substituted(release));
            match found.and_then(|(_, map)| yaml::documents(map["data"][key].as_str()?.as_bytes()).ok()) {
                Some(layers) => layers.into_iter().filter(Value::is_object).for_each(|layer| merge(&mut values, layer)),
                None => {
                    let mut reference = self.reference(source, &namespace, fields);
                    merge(&mut reference, json!({"key": source["valuesKey"], "targetPath": source["targetPath"]}));
                    if source["targetPath"].is_null() && own.is_object() {
                        fields.note("valuesFrom goes over `values` here, and not under them: take keys that both set out of valuesFrom");
                    }
                    sources.push(reference);
                }
            }
        }
        own.is_object().then(|| merge(&mut values, own));
        let mut helm = json!({});
        match self.variables(node).filter(|_| is_substituted(release)) {
            Some(_)
                if !items(&node.object["spec"]["postBuild"]["substituteFrom"]).is_empty()
                    && values.to_string().contains("${") =>
            {
                helm = self.substitution(node, fields);
            }
            Some((variables, _)) => variables.substitute_values(&mut values).map_err(|cause| cause.message)?,
            None => {}
        }
        (helm["values"], helm["valuesFrom"]) = (values, sources.into());
        Ok(helm)
    }
}

/// As Flux cuts a name that is too long for Helm.
fn shortened(name: String) -> String {
    if name.len() <= RELEASE_NAME_LIMIT {
        name
    } else {
        format!("{}-{}", &name[..name.floor_char_boundary(40)], short_hash(&name, 12))
    }
}

/// Outfitter has one switch for installs and upgrades.
fn on_either(fields: &mut Fields, switch: &str) -> bool {
    let [install, upgrade] = ["install", "upgrade"].map(|action| fields.is_set(&format!("{action}.{switch}")));
    if install != upgrade {
        fields.note(format!("{switch} now holds for both installs and upgrades"));
    }
    install || upgrade
}

fn switches(fields: &mut Fields) -> Value {
    fields.take("install.createNamespace");
    let skips = (fields.text("install.crds") == "Skip") | fields.is_set("install.skipCRDs");
    let crds = match fields.text("upgrade.crds").as_str() {
        "CreateReplace" => None,
        _ => Some(if skips { "Skip" } else { "Create" }),
    };
    let remedies = fields.is_set("upgrade.remediation.remediateLastFailure")
        | fields.take("upgrade.remediation.retries").as_i64().is_some_and(|count| count != 0);
    let retries = fields.text("upgrade.strategy.name") == "RetryOnFailure";
    let is_client_side =
        (fields.take("install.serverSideApply") == false) | (fields.take("upgrade.serverSideApply") == "disabled");
    json!({
        "crds": crds,
        "onFailure": (remedies && !retries).then_some("Rollback"),
        "serverSideApply": is_client_side.then_some(false),
        "disableHooks": on_either(fields, "disableHooks").then_some(true),
        "skipSchemaValidation": on_either(fields, "disableSchemaValidation").then_some(true),
        "maxHistory": fields.take("maxHistory"),
        "test": (fields.is_set("test.enable") & !fields.is_set("test.ignoreFailures")).then_some(true),
    })
}

/// Where Flux has left drift alone, correcting it on adoption could restart pods, so it is only reported.
fn drift(fields: &mut Fields) -> Value {
    let policy = (fields.text("driftDetection.mode") != "enabled").then_some("Report");
    let mut ignore = Vec::new();
    for rule in items(&fields.take("driftDetection.ignore")) {
        let target = rule["target"].as_object().cloned().unwrap_or_default();
        let is_plain = |(field, value): (&String, &Value)| {
            ["kind", "name", "group", "version"].contains(&field.as_str())
                && !text(value).contains(|next| "*+?|([".contains(next))
        };
        match target.iter().all(is_plain) && items(&rule["paths"]).iter().all(|path| text(path).starts_with('/')) {
            true => ignore
                .push(json!({"kind": rule["target"]["kind"], "name": rule["target"]["name"], "paths": rule["paths"]})),
            false => fields
                .note("a rule of spec.driftDetection.ignore is left out: it can name only a kind, a name and fields"),
        }
    }
    json!({"policy": policy, "ignore": ignore})
}
