//! botocore's model of EKS. It routes the fake's requests, and every request and answer is checked against it.

use std::fs::File;
use std::sync::LazyLock;

use flate2::read::GzDecoder;
use http::Request;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::python_package;

static MODEL: LazyLock<Value> = LazyLock::new(|| {
    let file = File::open(python_package("botocore").join("data/eks/2017-11-01/service-2.json.gz")).unwrap();
    serde_json::from_reader(std::io::BufReader::new(GzDecoder::new(file))).unwrap()
});

pub(super) fn load() {
    LazyLock::force(&MODEL);
}

/// The operation, and its input with the members from the path and the query put back.
pub(super) fn route(request: &Request<Vec<u8>>) -> Result<(String, Value), String> {
    let segments: Vec<_> = request.uri().path().split('/').collect();
    let pattern =
        |operation: &'static Value| operation["http"]["requestUri"].as_str().unwrap().split('/').collect::<Vec<_>>();
    let fits = |(_, operation): &(&String, &'static Value)| {
        let pattern = pattern(operation);
        operation["http"]["method"] == request.method().as_str()
            && pattern.len() == segments.len()
            && pattern.iter().zip(&segments).all(|(wanted, given)| wanted.starts_with('{') || wanted == given)
    };
    let (name, operation) =
        MODEL["operations"].as_object().unwrap().iter().find(fits).ok_or("no operation has this route")?;
    let mut input = match &request.body()[..] {
        [] => json!({}),
        body => serde_json::from_slice(body).map_err(|error| format!("the body of {name} is not JSON: {error}"))?,
    };
    let query: Vec<_> = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).collect();
    for (member, place) in shape(&operation["input"])["members"].as_object().unwrap() {
        let wire = place["locationName"].as_str().unwrap_or(member);
        let values: Vec<_> = query.iter().filter(|(key, _)| key == wire).map(|(_, value)| value).collect();
        if let Some(index) = pattern(operation)
            .iter()
            .position(|part| *part == format!("{{{wire}}}"))
            .filter(|_| place["location"] == "uri")
        {
            input[member] = percent_decode_str(segments[index]).decode_utf8_lossy().into();
        } else if let Some(first) = values.first() {
            input[member] = if shape(place)["type"] == "list" { json!(values) } else { json!(first) };
        }
    }
    check(&operation["input"], &input, name).map(|()| (name.clone(), input))
}

pub(super) fn check_output(operation: &str, output: &Value) -> Result<(), String> {
    check(&MODEL["operations"][operation]["output"], output, operation)
}

/// The status code of an error that the operation may give.
pub(super) fn status_of(operation: &str, error: &str) -> Result<u16, String> {
    let listed =
        MODEL["operations"][operation]["errors"].as_array().unwrap().iter().find(|listed| listed["shape"] == error);
    Ok(shape(listed.ok_or(format!("{operation} cannot give {error}"))?)["error"]["httpStatusCode"].as_u64().unwrap()
        as u16)
}

fn shape(reference: &Value) -> &'static Value {
    &MODEL["shapes"][reference["shape"].as_str().unwrap_or_default()]
}

fn check(reference: &Value, value: &Value, path: &str) -> Result<(), String> {
    let shape = shape(reference);
    let size = match (shape["type"].as_str().unwrap_or("nothing"), value) {
        ("structure", Value::Object(fields)) => {
            let mut required = shape["required"].as_array().into_iter().flatten();
            if let Some(missing) = required.find(|name| !fields.contains_key(name.as_str().unwrap())) {
                return Err(format!("{path} lacks {missing}"));
            }
            return fields
                .iter()
                .try_for_each(|(name, field)| check(&shape["members"][name], field, &format!("{path}.{name}")));
        }
        ("list", Value::Array(items)) => {
            items.iter().try_for_each(|item| check(&shape["member"], item, path)).map(|()| items.len() as u64)?
        }
        ("map", Value::Object(entries)) => {
            entries.values().try_for_each(|entry| check(&shape["value"], entry, path)).map(|()| entries.len() as u64)?
        }
        ("string", Value::String(text)) if shape["enum"].as_array().is_none_or(|all| all.contains(value)) => {
            text.chars().count() as u64
        }
        ("integer", Value::Number(number)) => number.as_u64().unwrap_or_default(),
        ("boolean", Value::Bool(_)) | ("timestamp", Value::Number(_)) => return Ok(()),
        (wanted, _) => return Err(format!("{path} is {value}, and the model has {wanted} {}", shape["enum"])),
    };
    let bounds = shape["min"].as_u64().unwrap_or(0)..=shape["max"].as_u64().unwrap_or(u64::MAX);
    // The service itself answers with empty maps.
    (bounds.contains(&size) || *value == json!({})).then_some(()).ok_or(format!("{path} is outside {bounds:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_the_model_does_not_have_is_refused() {
        let cluster = |cluster: Value| check_output("DescribeCluster", &json!({"cluster": cluster}));
        assert_eq!(cluster(json!({"status": "ACTIVE"})), Ok(()));
        assert!(
            [json!({"status": "UP"}), json!({"state": "ACTIVE"}), json!({"version": 1})]
                .into_iter()
                .all(|bad| cluster(bad).is_err())
        );
    }
}
