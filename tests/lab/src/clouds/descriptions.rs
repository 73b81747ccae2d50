//! What Google and Microsoft publish of their APIs: GKE's discovery document, and the client that is generated from AKS's
//! specification. Every request that is answered, and every answer, is checked against them.

use std::fs;
use std::sync::LazyLock;

use http::Request;
use serde_json::Value;

use crate::{Command, python_package, tools};

const AKS_PACKAGE: &str = "azure.mgmt.containerservice.v2024_09_01";

static GKE: LazyLock<Value> = LazyLock::new(|| {
    let file = python_package("googleapiclient").join("discovery_cache/documents/container.v1.json");
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
});
/// The fields of each model, and the text of the operations.
static AKS: LazyLock<(Value, String)> = LazyLock::new(|| {
    let dump = format!(
        "import json, {AKS_PACKAGE}.models as m; print(json.dumps({{n: getattr(c, '_attribute_map', 0) for n, c in vars(m).items()}}))"
    );
    let operations = python_package(AKS_PACKAGE).join("operations/_managed_clusters_operations.py");
    (
        serde_json::from_str(&Command::new(tools::python()).arg("-c").arg(dump).ok()).unwrap(),
        fs::read_to_string(operations).unwrap(),
    )
});

pub(super) fn load() {
    _ = (LazyLock::force(&GKE), LazyLock::force(&AKS));
}

/// Each segment of `pattern` in braces stands for any.
fn fits(pattern: &str, path: &str) -> bool {
    let [pattern, path] = [pattern, path].map(|text| Vec::from_iter(text.trim_start_matches('/').split('/')));
    pattern.len() == path.len()
        && pattern.iter().zip(path).all(|(wanted, given)| wanted.ends_with('}') || wanted.eq_ignore_ascii_case(given))
}

pub(super) fn check_gke(request: &Request<Vec<u8>>, answer: &Value) -> Result<(), String> {
    let methods =
        GKE["resources"]["projects"]["resources"]["locations"]["resources"]["clusters"]["methods"].as_object().unwrap();
    let is_it = |method: &&Value| {
        method["httpMethod"] == request.method().as_str()
            && fits(method["flatPath"].as_str().unwrap(), request.uri().path())
    };
    check_schema(&methods.values().find(is_it).ok_or("GKE has no such method")?["response"], answer)
}

fn check_schema(schema: &Value, value: &Value) -> Result<(), String> {
    let schema = schema["$ref"].as_str().map_or(schema, |name| &GKE["schemas"][name]);
    match (schema["type"].as_str(), value) {
        (Some("object"), Value::Object(fields)) => fields.iter().try_for_each(|(name, field)| {
            check_schema(schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]), field)
                .map_err(|why| format!("{name}: {why}"))
        }),
        (Some("array"), Value::Array(items)) => items.iter().try_for_each(|item| check_schema(&schema["items"], item)),
        (Some("string"), Value::String(_)) if schema["enum"].as_array().is_none_or(|all| all.contains(value)) => Ok(()),
        (Some("boolean"), Value::Bool(_)) => Ok(()),
        (wanted, _) => Err(format!("it is {value}, and the description has {wanted:?}")),
    }
}

pub(super) fn check_aks(request: &Request<Vec<u8>>, answer: &Value) -> Result<(), String> {
    let is_it = |builder: &&str| {
        builder.split('"').any(|text| text.starts_with("/subscriptions/") && fits(text, request.uri().path()))
            && builder.contains(&format!("method=\"{}\"", request.method()))
            && request.uri().query().is_some_and(|query| query.starts_with("api-version=2024-09-01"))
    };
    let builder = AKS.1.split("\ndef build_").find(is_it).ok_or("AKS has no such operation")?;
    check_model(
        if builder.starts_with("list_request") { "ManagedClusterListResult" } else { "CredentialResults" },
        "",
        answer,
    )
}

/// A model lists the fields of its `properties` as `properties.<name>`.
fn check_model(model: &str, prefix: &str, value: &Value) -> Result<(), String> {
    match (model, value) {
        (_, Value::Null) | ("str" | "bytearray", Value::String(_)) | ("bool", Value::Bool(_)) => Ok(()),
        ("{str}", Value::Object(entries)) => entries.values().try_for_each(|entry| check_model("str", "", entry)),
        (_, Value::Array(items)) if model.starts_with('[') => {
            items.iter().try_for_each(|item| check_model(model.trim_matches(['[', ']']), "", item))
        }
        (_, Value::Object(fields)) if let Some(known) = AKS.0[model].as_object() => {
            fields.iter().try_for_each(|(name, field)| {
                match known.values().find(|known| known["key"] == format!("{prefix}{name}")) {
                    Some(known) => check_model(known["type"].as_str().unwrap(), "", field),
                    None if name == "properties" => check_model(model, "properties.", field),
                    None => Err(format!("{model} has no {prefix}{name}")),
                }
            })
        }
        _ => Err(format!("{value} is no {model}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_descriptions_do_not_have_is_refused() {
        let get = |path: &str| Request::get(path).body(Vec::new()).unwrap();
        let gke = |path, cluster| check_gke(&get(path), &cluster).is_ok();
        let path = "/v1/projects/p/locations/l/clusters/c";
        let verdicts = [
            gke(path, json!({"status": "RUNNING"})),
            gke(path, json!({"status": "UP"})),
            gke(path, json!({"labels": {}})),
            gke("/v1/clusters", json!({})),
        ];
        assert_eq!(verdicts, [true, false, false, false]);
        let aks = |path, properties| check_aks(&get(path), &json!({"value": [{"properties": properties}]})).is_ok();
        let path = "/subscriptions/s/providers/Microsoft.ContainerService/managedClusters?api-version=2024-09-01";
        let verdicts = [
            aks(path, json!({"fqdn": "a"})),
            aks(path, json!({"fqdn": true})),
            aks(path, json!({"host": "a"})),
            aks("/subscriptions/s", json!({})),
        ];
        assert_eq!(verdicts, [true, false, false, false]);
    }
}
