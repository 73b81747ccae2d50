//! The functions of Sprig and Helm that templates may use. docs/templates.md lists them.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use gotmpl::{Template, TemplateError, Value};
use sha2::{Digest, Sha256};

use super::OUTPUT_LIMIT;
use crate::{Range, Version};

type Outcome<T = Value> = Result<T, String>;
type Function = fn(&[Value]) -> Outcome;

/// Those of Go's own functions that are allowed.
const BUILT_IN: [&str; 16] = [
    "and", "eq", "ge", "gt", "index", "le", "len", "lt", "ne", "not", "or", "print", "printf", "println", "slice",
    "urlquery",
];

const FUNCTIONS: &[(&str, Function)] = &[
    ("default", |args| take(args).map(|[fallback, given]| if given.is_truthy() { given } else { fallback }.clone())),
    ("empty", |args| take(args).map(|[value]| Value::Bool(!value.is_truthy()))),
    ("coalesce", |args| Ok(args.iter().find(|value| value.is_truthy()).cloned().unwrap_or(Value::Nil))),
    ("ternary", |args| take(args).map(|[yes, no, test]| if test.is_truthy() { yes } else { no }.clone())),
    ("required", |args| match take(args)? {
        [message, value] if matches!(value, Value::Nil) || value.as_str() == Some("") => Err(message.to_string()),
        [_, value] => Ok(value.clone()),
    }),
    ("fail", |args| take(args).and_then(|[message]| Err(message.to_string()))),
    ("dig", |args| match args {
        [keys @ .., fallback, map] if !keys.is_empty() => {
            Ok(keys.iter().try_fold(map, entry).unwrap_or(fallback).clone())
        }
        _ => Err("it takes one or more keys, a default and a map".into()),
    }),
    ("hasKey", |args| take(args).map(|[map, key]| Value::Bool(entry(map, key).is_some()))),
    ("get", |args| take(args).map(|[map, key]| entry(map, key).cloned().unwrap_or_else(|| string("")))),
    ("keys", |args| match take(args)? {
        [Value::Map(fields)] => Ok(Value::List(fields.keys().cloned().map(Value::String).collect())),
        _ => Err("it takes a map".into()),
    }),
    ("dict", |args| match args.as_chunks() {
        (pairs, []) => {
            Ok(Value::Map(Arc::new(pairs.iter().map(|[key, value]| (key.to_string().into(), value.clone())).collect())))
        }
        _ => Err("it takes pairs of a key and a value".into()),
    }),
    ("list", |args| Ok(Value::List(args.into()))),
    ("has", |args| take(args).map(|[wanted, list]| Value::Bool(items(list).contains(wanted)))),
    ("join", |args| {
        let [separator, list] = take(args)?;
        let (separator, parts) = (separator.to_string(), items(list).iter().map(Value::to_string).collect::<Vec<_>>());
        bounded(separator.len(), parts.len(), || parts.join(&separator))
    }),
    ("splitList", |args| {
        texts(args).map(|[separator, text]| Value::List(text.split(&separator).map(string).collect()))
    }),
    ("toYaml", |args| {
        let yaml =
            serde_saphyr::to_string(&take(args).map(|[value]| to_json(value))?).map_err(|error| error.to_string())?;
        Ok(string(yaml.strip_suffix('\n').unwrap_or(&yaml)))
    }),
    ("toJson", |args| take(args).map(|[value]| string(to_json(value).to_string()))),
    ("toString", |args| texts(args).map(|[text]| string(text))),
    ("int", |args| take(args).and_then(|[value]| integer(value)).map(Value::Int)),
    ("quote", |args| texts(args).map(|[text]| string(serde_json::Value::from(text).to_string()))),
    ("squote", |args| texts(args).map(|[text]| string(format!("'{}'", text.replace('\'', "''"))))),
    ("indent", |args| indent("", args)),
    ("nindent", |args| indent("\n", args)),
    ("upper", |args| texts(args).map(|[text]| string(text.to_uppercase()))),
    ("lower", |args| texts(args).map(|[text]| string(text.to_lowercase()))),
    ("trim", |args| texts(args).map(|[text]| string(text.trim()))),
    ("trimPrefix", |args| texts(args).map(|[prefix, text]| string(text.strip_prefix(&prefix).unwrap_or(&text)))),
    ("trimSuffix", |args| texts(args).map(|[suffix, text]| string(text.strip_suffix(&suffix).unwrap_or(&text)))),
    ("trunc", |args| {
        let [count, text] = take(args)?;
        let (count, text) = (integer(count)?, text.to_string());
        let kept = count.unsigned_abs() as usize;
        let skipped = if count < 0 { text.chars().count().saturating_sub(kept) } else { 0 };
        Ok(string(text.chars().skip(skipped).take(kept).collect::<String>()))
    }),
    ("replace", |args| {
        texts(args)
            .and_then(|[old, new, text]| bounded(new.len(), text.matches(&old).count(), || text.replace(&old, &new)))
    }),
    ("contains", |args| texts(args).map(|[part, text]| Value::Bool(text.contains(&part)))),
    ("hasPrefix", |args| texts(args).map(|[prefix, text]| Value::Bool(text.starts_with(&prefix)))),
    ("hasSuffix", |args| texts(args).map(|[suffix, text]| Value::Bool(text.ends_with(&suffix)))),
    ("b64enc", |args| texts(args).map(|[text]| string(BASE64_STANDARD.encode(text)))),
    ("b64dec", |args| {
        let bytes = texts(args).and_then(|[text]| BASE64_STANDARD.decode(text).map_err(|error| error.to_string()))?;
        Ok(string(String::from_utf8_lossy(&bytes)))
    }),
    ("sha256sum", |args| texts(args).map(|[text]| string(hex::encode(Sha256::digest(text))))),
    ("add", |args| arithmetic(args, i64::checked_add)),
    ("sub", |args| arithmetic(args, i64::checked_sub)),
    ("mul", |args| arithmetic(args, i64::checked_mul)),
    ("semverCompare", |args| {
        let [range, version] = texts(args)?;
        Ok(Value::Bool(range.parse::<Range>()?.contains(&version.parse::<Version>()?)))
    }),
];

pub(super) fn exists(name: &str) -> bool {
    BUILT_IN.contains(&name) || FUNCTIONS.iter().any(|(known, _)| *known == name)
}

pub(super) fn install(template: Template) -> Template {
    FUNCTIONS.iter().fold(template, |template, &(name, function)| {
        let own_words = ["required", "fail"].contains(&name);
        template.func(name, move |args| {
            function(args).map_err(|why| TemplateError::Exec(if own_words { why } else { format!("{name}: {why}") }))
        })
    })
}

fn take<const N: usize>(args: &[Value]) -> Outcome<&[Value; N]> {
    args.try_into().map_err(|_| format!("it takes {N} arguments, and got {}", args.len()))
}

fn texts<const N: usize>(args: &[Value]) -> Outcome<[String; N]> {
    take(args).map(|values| values.each_ref().map(Value::to_string))
}

fn string(text: impl AsRef<str>) -> Value {
    Value::String(text.as_ref().into())
}

fn entry<'a>(map: &'a Value, key: &Value) -> Option<&'a Value> {
    map.field(&key.to_string())
}

fn items(list: &Value) -> &[Value] {
    match list {
        Value::List(items) => items,
        other => std::slice::from_ref(other),
    }
}

fn integer(value: &Value) -> Outcome<i64> {
    match value {
        Value::Float(number) => Ok(*number as i64),
        other => other.to_string().trim().parse().map_err(|_| format!("{:?} is not an integer", other.to_string())),
    }
}

fn arithmetic(args: &[Value], step: fn(i64, i64) -> Option<i64>) -> Outcome {
    let (first, rest) = args.split_first().ok_or("it takes numbers")?;
    rest.iter()
        .try_fold(integer(first)?, |total, next| step(total, integer(next)?).ok_or("the result is too large".into()))
        .map(Value::Int)
}

/// Makes a string that has `count` insertions of `size` bytes, unless that is too much.
fn bounded(size: usize, count: usize, make: impl FnOnce() -> String) -> Outcome {
    if size.saturating_mul(count) > OUTPUT_LIMIT { Err("the result is too large".into()) } else { Ok(string(make())) }
}

fn indent(lead: &str, args: &[Value]) -> Outcome {
    let [width, text] = take(args)?;
    let (width, text) = (usize::try_from(integer(width)?).map_err(|_| "the width is negative")?, text.to_string());
    bounded(width, text.split('\n').count(), || {
        let padding = " ".repeat(width);
        format!("{lead}{padding}{}", text.replace('\n', &format!("\n{padding}")))
    })
}

/// Whole numbers become Go's `int`, so that they compare with literals.
pub(super) fn from_json(value: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match value {
        Json::Null => Value::Nil,
        Json::Bool(truth) => Value::Bool(*truth),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| Value::Float(number.as_f64().unwrap_or_default()), Value::Int)
        }
        Json::String(text) => string(text),
        Json::Array(items) => Value::List(items.iter().map(from_json).collect()),
        Json::Object(fields) => {
            Value::Map(Arc::new(fields.iter().map(|(key, value)| (key.as_str().into(), from_json(value))).collect()))
        }
    }
}

fn to_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Nil | Value::Function(_) => serde_json::Value::Null,
        Value::Bool(truth) => (*truth).into(),
        Value::Int(number) => (*number).into(),
        Value::Uint(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::String(text) => (&**text).into(),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(fields) => fields.iter().map(|(key, value)| (&**key, to_json(value))).collect(),
    }
}
