use std::{collections::BTreeMap, sync::Arc};

use gotmpl::Value;

use super::{Functions, Outcome, first_and_rest, list, map, string, take};

type Fields = BTreeMap<Arc<str>, Value>;

pub(super) const ALL: Functions = &[
    ("dict", |args| {
        Ok(map(args.chunks(2).map(|pair| (pair[0].to_string(), pair.get(1).cloned().unwrap_or(string(""))))))
    }),
    ("dig", |args| match args {
        [keys @ .., fallback, map] if !keys.is_empty() => {
            Ok(keys.iter().try_fold(map, entry).unwrap_or(fallback).clone())
        }
        _ => Err("it takes one or more keys, a default and a map".into()),
    }),
    ("hasKey", |args| take(args).map(|[map, key]| Value::Bool(entry(map, key).is_some()))),
    ("get", |args| take(args).map(|[map, key]| entry(map, key).cloned().unwrap_or_else(|| string("")))),
    ("keys", |args| {
        let maps = args.iter().map(fields).collect::<Outcome<Vec<_>>>()?;
        list(maps.into_iter().flat_map(Fields::keys).cloned().map(Value::String))
    }),
    ("values", |args| list(fields(&take::<1>(args)?[0])?.values().cloned())),
    ("pluck", |args| {
        first_and_rest(args).and_then(|(key, maps)| list(maps.iter().filter_map(|map| entry(map, key)).cloned()))
    }),
    ("pick", |args| first_and_rest(args).and_then(|(map, keys)| select(map, keys, true))),
    ("omit", |args| first_and_rest(args).and_then(|(map, keys)| select(map, keys, false))),
    ("set", |args| take(args).and_then(|[map, key, value]| with_entry(map, std::slice::from_ref(key), value))),
    ("unset", |args| take(args).and_then(|[map, key]| select(map, std::slice::from_ref(key), false))),
    ("merge", |args| merge(args, false)),
    ("mergeOverwrite", |args| merge(args, true)),
];

fn fields(value: &Value) -> Outcome<&Fields> {
    if let Value::Map(fields) = value {
        Ok(fields)
    } else {
        Err(format!("it takes a map, and got {}", value.type_name()))
    }
}

fn entry<'a>(map: &'a Value, key: &Value) -> Option<&'a Value> {
    map.field(&key.to_string())
}

fn select(from: &Value, keys: &[Value], is_listed: bool) -> Outcome {
    let keys = Vec::from_iter(keys.iter().map(Value::to_string));
    Ok(map(fields(from)?
        .clone()
        .into_iter()
        .filter(|(key, _)| keys.iter().any(|listed| listed == &**key) == is_listed)))
}

/// A copy of `base` that has `value` where the keys of `path` lead.
pub(in crate::template) fn with_entry(base: &Value, path: &[Value], value: &Value) -> Outcome {
    let Some((key, rest)) = path.split_first() else { return Ok(value.clone()) };
    let inner = with_entry(entry(base, key).unwrap_or(&Value::Nil), rest, value)?;
    Ok(map(fields(base)?.clone().into_iter().chain([(key.to_string().into(), inner)])))
}

/// Unless it `overwrites`, the first value that is not empty counts.
fn merge(args: &[Value], overwrites: bool) -> Outcome {
    let (first, rest) = first_and_rest(args)?;
    let mut merged = fields(first)?.clone();
    for more in rest.iter().filter(|more| **more != Value::Nil) {
        for (key, value) in fields(more)? {
            let value = match (merged.get(key), value) {
                (Some(own @ Value::Map(_)), Value::Map(_)) => merge(&[own.clone(), value.clone()], overwrites)?,
                (own, _) if !overwrites && (own.is_some_and(Value::is_truthy) || *value == Value::Nil) => continue,
                _ => value.clone(),
            };
            merged.insert(key.clone(), value);
        }
    }
    Ok(Value::Map(merged.into()))
}
