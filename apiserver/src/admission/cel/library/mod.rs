//! The functions of Kubernetes' CEL: the interpreter's extensions, and Kubernetes' own libraries.

mod authorizer;
mod formats;
mod lists;
mod quantity;
mod regex;
mod semver;
mod url;

use std::{
    any::Any,
    cmp::Ordering,
    sync::{Arc, LazyLock},
};

use cel::{
    Context, DeclarationError, Env, ExecutionError, RuntimeOptions, Value,
    common::{
        types::{CelDouble, CelOptional, CelString, DYN_TYPE},
        value::{CowVal, Val},
    },
    extensions,
    extractors::This,
    objects::{Opaque, OptionalValue},
};

pub(crate) use self::authorizer::Check;
use self::{quantity::Quantity, semver::Semver};
use super::budget;

// No expression can name these.
pub(super) const MATCHES: &str = "@matches";
pub(super) const SPELL_DOUBLE: &str = "@spellDouble";
pub(super) const SPEND: &str = "@spend";
pub(super) const IF_CONTAINER: &str = "@ifContainer";

type Outcome<T = Value> = Result<T, ExecutionError>;
type Declared = Result<(), DeclarationError>;
type Text = Arc<String>;
type Functions = Context<'static, 'static>;

pub(super) struct Library {
    pub(super) environment: Arc<Env>,
    pub(super) functions: Functions,
}

pub(super) fn get() -> Result<&'static Library, String> {
    static LIBRARY: LazyLock<Result<Library, DeclarationError>> = LazyLock::new(declare);
    LIBRARY.as_ref().map_err(ToString::to_string)
}

fn declare() -> Result<Library, DeclarationError> {
    let mut environment = Env::stdlib().with_optional_support(true);
    environment.set_options(RuntimeOptions::default().with_max_iterations(budget::ROUND_LIMIT));
    environment.set_error_on_duplicate_map_keys(false);
    for extension in [
        extensions::bindings,
        extensions::lists,
        extensions::network,
        extensions::sets,
        extensions::strings,
        extensions::two_var_comprehensions,
        lists::declare_overloads,
    ] {
        environment.add_extension(extension)?;
    }
    environment.add_overload(SPEND, SPEND, vec![DYN_TYPE], budget::spend_on)?;
    environment.add_overload(IF_CONTAINER, IF_CONTAINER, vec![DYN_TYPE], if_container)?;
    environment.add_overload(SPELL_DOUBLE, SPELL_DOUBLE, vec![DYN_TYPE], spell_double)?;

    let environment = Arc::new(environment);
    let mut functions = Context::with_env(environment.clone());
    let libraries = [
        authorizer::declare,
        formats::declare,
        lists::declare,
        quantity::declare,
        regex::declare,
        semver::declare,
        url::declare,
    ];
    libraries.into_iter().try_for_each(|declare| declare(&mut functions))?;
    functions.add_function("isLessThan", |This(a), b| Ok(compare(&a, &b)?.is_lt()))?;
    functions.add_function("isGreaterThan", |This(a), b| Ok(compare(&a, &b)?.is_gt()))?;
    functions.add_function("compareTo", |This(a), b| Ok(compare(&a, &b)? as i64))?;
    Ok(Library { environment, functions })
}

fn if_container<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Outcome<CowVal<'b, 'v>> {
    let is_container = |value: &dyn Val| match value.downcast_ref::<CelOptional>() {
        Some(optional) => optional.option().is_some_and(|inner| inner.as_indexer().is_some()),
        None => value.as_indexer().is_some(),
    };
    let container = arguments.pop().filter(|value| is_container(value.as_ref()));
    Ok(container.unwrap_or_else(|| CowVal::owned(CelOptional::none())))
}

/// Go gives a double an exponent where the interpreter does not.
fn spell_double<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Outcome<CowVal<'b, 'v>> {
    let value = arguments.pop().ok_or_else(no_overload)?;
    let with_exponent = value.downcast_ref::<CelDouble>().and_then(|double| {
        let text = format!("{:e}", double.inner());
        let (digits, exponent) = text.split_once('e')?;
        exponent
            .parse()
            .ok()
            .filter(|exponent| !(-4..6).contains(exponent))
            .map(|exponent: i32| format!("{digits}e{exponent:+03}"))
    });
    Ok(with_exponent.map_or(value, |text| CowVal::owned(CelString::from(text))))
}

fn compare(a: &Value, b: &Value) -> Outcome<Ordering> {
    match cast::<Quantity>(a) {
        Ok(a) => Ok(a.cmp(cast(b)?)),
        Err(_) => Ok(cast::<Semver>(a)?.cmp(cast(b)?)),
    }
}

fn opaque(value: impl Opaque) -> Value {
    Value::Opaque(Arc::new(value))
}

fn optional(value: Option<Value>) -> Value {
    opaque(value.map_or_else(OptionalValue::none, OptionalValue::of))
}

fn cast<T: Any>(value: &Value) -> Outcome<&T> {
    if let Value::Opaque(opaque) = value { opaque.downcast_ref() } else { None }.ok_or_else(no_overload)
}

fn no_overload() -> ExecutionError {
    failure("call", "no such overload")
}

fn failure(function: &str, why: impl ToString) -> ExecutionError {
    ExecutionError::function_error(function, why)
}
