use std::collections::HashSet;

use gotmpl::Value;

use super::{Functions, Outcome, bounded, count, first_and_rest, list, string, take, to_json};

pub(super) const ALL: Functions = &[
    ("list", |args| Ok(Value::List(args.into()))),
    ("tuple", |args| Ok(Value::List(args.into()))),
    ("has", |args| take(args).map(|[wanted, list]| Value::Bool(items_or_one(list).contains(wanted)))),
    ("first", |args| only(args).map(|items| items.first().cloned().unwrap_or(Value::Nil))),
    ("last", |args| only(args).map(|items| items.last().cloned().unwrap_or(Value::Nil))),
    ("rest", |args| list(only(args)?.iter().skip(1).cloned())),
    ("initial", |args| list(only(args)?.iter().rev().skip(1).rev().cloned())),
    ("reverse", |args| list(only(args)?.iter().rev().cloned())),
    ("compact", |args| list(only(args)?.iter().filter(|item| item.is_truthy()).cloned())),
    ("uniq", |args| {
        let mut seen = HashSet::new();
        list(only(args)?.iter().filter(|item| seen.insert(to_json(item).to_string())).cloned())
    }),
    ("append", append),
    ("push", append),
    ("prepend", |args| take(args).and_then(|[all, item]| list([item].into_iter().chain(items(all)?).cloned()))),
    ("concat", |args| list(args.iter().map(items).collect::<Outcome<Vec<_>>>()?.into_iter().flatten().cloned())),
    ("without", |args| {
        let (all, unwanted) = first_and_rest(args)?;
        list(items(all)?.iter().filter(|item| !unwanted.contains(item)).cloned())
    }),
    ("chunk", |args| {
        let [size, all] = take(args)?;
        let size = Some(count(size)?).filter(|size| *size > 0).ok_or("the size is zero")?;
        list(items(all)?.chunks(size).map(|chunk| Value::List(chunk.into())))
    }),
    ("toStrings", |args| list(words(&take::<1>(args)?[0]).into_iter().map(string))),
    ("sortAlpha", |args| {
        let mut words = words(&take::<1>(args)?[0]);
        words.sort();
        list(words.into_iter().map(string))
    }),
    ("join", |args| {
        let (separator, words) = take(args).map(|[separator, all]| (separator.to_string(), words(all)))?;
        bounded(separator.len(), words.len(), || words.join(&separator))
    }),
];

fn items(value: &Value) -> Outcome<&[Value]> {
    if let Value::List(items) = value {
        Ok(items)
    } else {
        Err(format!("it takes a list, and got {}", value.type_name()))
    }
}

fn items_or_one(value: &Value) -> &[Value] {
    items(value).unwrap_or(std::slice::from_ref(value))
}

fn only(args: &[Value]) -> Outcome<&[Value]> {
    take(args).and_then(|[all]| items(all))
}

fn words(value: &Value) -> Vec<String> {
    items_or_one(value).iter().filter(|item| **item != Value::Nil).map(Value::to_string).collect()
}

fn append(args: &[Value]) -> Outcome {
    take(args).and_then(|[all, item]| list(items(all)?.iter().chain([item]).cloned()))
}
