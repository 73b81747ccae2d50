//! Functions of lists that the interpreter lacks.

use std::{cmp::Ordering, sync::Arc};

use cel::{
    Env, Value,
    common::{
        types::{CelInt, CelList, DYN_TYPE, LIST_TYPE},
        value::CowVal,
    },
    extractors::This,
    objects::OptionalValue,
};

use super::{Declared, Functions, Outcome, cast, failure, no_overload, optional};

type List = This<Arc<Vec<Value>>>;

/// Strings have functions of these names too.
pub(super) fn declare_overloads(environment: &mut Env) -> Declared {
    environment.add_member_overload("indexOf", "list_index_of", LIST_TYPE, vec![DYN_TYPE], |arguments| {
        Ok(CowVal::owned(CelInt::from(positions(&arguments)?.first().copied().unwrap_or(-1))))
    })?;
    environment.add_member_overload("lastIndexOf", "list_last_index_of", LIST_TYPE, vec![DYN_TYPE], |arguments| {
        Ok(CowVal::owned(CelInt::from(positions(&arguments)?.last().copied().unwrap_or(-1))))
    })
}

pub(super) fn declare(functions: &mut Functions) -> Declared {
    functions.add_function("isSorted", |This(list): List| {
        list.windows(2).try_fold(true, |is_sorted, pair| Ok(is_sorted && order(&pair[0], &pair[1])?.is_le()))
    })?;
    functions.add_function("sum", |This(list): List| match list.split_first() {
        Some((first, rest)) => rest.iter().try_fold(first.clone(), add),
        None => Ok(Value::Int(0)),
    })?;
    for (name, better) in [("min", Ordering::Less), ("max", Ordering::Greater)] {
        functions.add_function(name, move |This(list): List| {
            let first = list.first().ok_or_else(|| failure(name, "the list is empty"))?;
            list.iter()
                .try_fold(first, |best, item| Ok(if order(item, best)? == better { item } else { best }))
                .cloned()
        })?;
    }
    functions.add_function("includes", |This(this): This<Value>, wanted: Value| match this {
        Value::List(list) => list.contains(&wanted),
        single => single == wanted,
    })?;
    functions.add_function("first", |This(list): List| optional(list.first().cloned()))?;
    functions.add_function("last", |This(list): List| optional(list.last().cloned()))?;
    for name in ["optional.unwrap", "unwrapOpt"] {
        functions.add_function(name, |This(list): List| {
            let present = list.iter().filter_map(|item| cast(item).map(OptionalValue::value).transpose());
            present.map(Result::<&Value, _>::cloned).collect::<Outcome<Vec<_>>>().map(Value::from)
        })?;
    }
    Ok(())
}

fn positions(arguments: &[CowVal]) -> Outcome<Vec<i64>> {
    let [list, wanted] = arguments else { return Err(no_overload()) };
    let items = list.downcast_ref::<CelList>().ok_or_else(no_overload)?.inner();
    Ok((0..).zip(items).filter(|(_, item)| item.equals(wanted.as_ref())).map(|(index, _)| index).collect())
}

fn order(a: &Value, b: &Value) -> Outcome<Ordering> {
    a.partial_cmp(b).ok_or_else(no_overload)
}

fn add(sum: Value, item: &Value) -> Outcome {
    match (sum, item) {
        (Value::Int(a), Value::Int(b)) => a.checked_add(*b).map(Value::Int),
        (Value::UInt(a), Value::UInt(b)) => a.checked_add(*b).map(Value::UInt),
        (Value::Float(a), Value::Float(b)) => Some(Value::Float(a + b)),
        (Value::Duration(a), Value::Duration(b)) => a.checked_add(b).map(Value::Duration),
        _ => return Err(no_overload()),
    }
    .ok_or_else(|| failure("sum", "overflow"))
}
