use base64::{Engine, prelude::BASE64_STANDARD};
use data_encoding::BASE32;
use gotmpl::Value;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::{Functions, OUTPUT_LIMIT, Outcome, TOO_LARGE, from_json, map, string, take, texts, to_json};
use crate::{json, yaml};

pub(super) const ALL: Functions = &[
    ("toYaml", to_yaml),
    ("toYamlPretty", to_yaml),
    ("toJson", |args| write(args, serde_json::to_string)),
    ("toRawJson", |args| write(args, serde_json::to_string)),
    ("toPrettyJson", |args| write(args, serde_json::to_string_pretty)),
    ("toToml", |args| write(args, toml::to_string)),
    ("fromYaml", |args| read(args, first_document).map(as_map)),
    ("fromYamlArray", |args| read(args, first_document).map(as_list)),
    ("fromJson", |args| read(args, |text| json::parse(text.as_bytes())).map(as_map)),
    ("fromJsonArray", |args| read(args, |text| json::parse(text.as_bytes())).map(as_list)),
    ("fromToml", |args| read(args, |text| toml::from_str(text)).map(as_map)),
    ("b64enc", |args| texts(args).map(|[text]| string(BASE64_STANDARD.encode(text)))),
    ("b64dec", |args| texts(args).and_then(|[text]| decoded(BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""))))),
    ("b32enc", |args| texts(args).map(|[text]| string(BASE32.encode(text.as_bytes())))),
    ("b32dec", |args| texts(args).and_then(|[text]| decoded(BASE32.decode(text.as_bytes())))),
    ("sha1sum", |args| texts(args).map(|[text]| string(hex::encode(Sha1::digest(text))))),
    ("sha256sum", |args| texts(args).map(|[text]| string(hex::encode(Sha256::digest(text))))),
    ("sha512sum", |args| texts(args).map(|[text]| string(hex::encode(Sha512::digest(text))))),
    ("adler32sum", |args| texts(args).map(|[text]| string(adler2::adler32_slice(text.as_bytes()).to_string()))),
];

fn write<E: ToString>(args: &[Value], encode: impl Fn(&serde_json::Value) -> Result<String, E>) -> Outcome {
    encode(&take(args).map(|[value]| to_json(value))?).map(string).map_err(|error| error.to_string())
}

/// Its layout is in digests, where it lands within a string.
fn to_yaml(args: &[Value]) -> Outcome {
    write(args, |value| serde_saphyr::to_string(value).map(|text| text.strip_suffix('\n').unwrap_or(&text).to_owned()))
}

fn first_document(text: &str) -> Result<serde_json::Value, yaml::YamlError> {
    Ok(yaml::documents(text.as_bytes())?.into_iter().next().unwrap_or_default())
}

/// As in Helm, text that cannot be read is no failure, and the result says what is wrong with it.
fn read<E: ToString>(args: &[Value], decode: impl Fn(&str) -> Result<serde_json::Value, E>) -> Outcome<Outcome> {
    let [text] = texts(args)?;
    if text.len() > OUTPUT_LIMIT {
        return Err(TOO_LARGE.into());
    }
    Ok(decode(&text).map(|value| from_json(&value)).map_err(|error| error.to_string()))
}

fn as_map(outcome: Outcome) -> Value {
    match outcome {
        Ok(fields @ Value::Map(_)) => fields,
        Ok(Value::Nil) => map::<&str>([]),
        other => map([("Error", string(other.err().unwrap_or("it is not a map".into())))]),
    }
}

fn as_list(outcome: Outcome) -> Value {
    match outcome {
        Ok(items @ Value::List(_)) => items,
        Ok(Value::Nil) => Value::List([].into()),
        other => Value::List([string(other.err().unwrap_or("it is not a list".into()))].into()),
    }
}

fn decoded(outcome: Result<Vec<u8>, impl ToString>) -> Outcome {
    outcome.map(|bytes| string(String::from_utf8_lossy(&bytes))).map_err(|error| error.to_string())
}
