use gotmpl::Value;
use rust_decimal::{Decimal, RoundingStrategy};

use super::{Functions, Outcome, count, first_and_rest, integer, list, string, take, texts};

const UNDEFINED: &str = "the result is too large, or it divides by zero";
/// Of a quotient, in Sprig.
const DECIMAL_PLACES: u32 = 16;

pub(super) const ALL: Functions = &[
    ("int", |args| take(args).and_then(|[value]| integer(value)).map(Value::Int)),
    ("int64", |args| take(args).and_then(|[value]| integer(value)).map(Value::Int)),
    ("float64", |args| take(args).and_then(|[value]| float(value)).map(Value::Float)),
    ("atoi", |args| texts(args).map(|[text]| Value::Int(text.parse().unwrap_or(0)))),
    ("toDecimal", |args| texts(args).map(|[text]| Value::Int(i64::from_str_radix(&text, 8).unwrap_or(0)))),
    ("add", |args| whole(args, i64::checked_add)),
    ("add1", |args| take(args).and_then(|[value]| whole(&[value.clone(), Value::Int(1)], i64::checked_add))),
    ("sub", |args| whole(args, i64::checked_sub)),
    ("mul", |args| whole(args, i64::checked_mul)),
    ("div", |args| whole(args, i64::checked_div)),
    ("mod", |args| whole(args, i64::checked_rem)),
    ("max", |args| whole(args, |a, b| Some(a.max(b)))),
    ("min", |args| whole(args, |a, b| Some(a.min(b)))),
    ("addf", |args| decimal(args, Decimal::checked_add)),
    ("add1f", |args| take(args).and_then(|[value]| decimal(&[value.clone(), Value::Int(1)], Decimal::checked_add))),
    ("subf", |args| decimal(args, Decimal::checked_sub)),
    ("mulf", |args| decimal(args, Decimal::checked_mul)),
    ("divf", |args| {
        decimal(args, |a, b| {
            Some(a.checked_div(b)?.round_dp_with_strategy(DECIMAL_PLACES, RoundingStrategy::MidpointAwayFromZero))
        })
    }),
    ("maxf", |args| decimal(args, |a, b| Some(a.max(b)))),
    ("minf", |args| decimal(args, |a, b| Some(a.min(b)))),
    ("ceil", |args| take(args).and_then(|[value]| float(value)).map(|number| Value::Float(number.ceil()))),
    ("floor", |args| take(args).and_then(|[value]| float(value)).map(|number| Value::Float(number.floor()))),
    ("round", |args| {
        let [value, places] = take(args)?;
        let scale = 10_f64.powi(count(places)?.min(DECIMAL_PLACES as usize) as i32);
        Ok(Value::Float((float(value)? * scale).round() / scale))
    }),
    ("until", |args| take(args).and_then(|[end]| integer(end)).and_then(|end| list(steps(0, end, end.signum())))),
    ("untilStep", |args| {
        take(args).and_then(|[start, end, step]| list(steps(integer(start)?, integer(end)?, integer(step)?)))
    }),
    ("seq", |args| {
        let (start, step, end) = match args.iter().map(integer).collect::<Outcome<Vec<_>>>()?[..] {
            [end] => (1, None, end),
            [start, end] => (start, None, end),
            [start, step, end] => (start, Some(step), end),
            _ => return Err("it takes one to three numbers".into()),
        };
        let direction = if end < start { -1 } else { 1 };
        let numbers = list(steps(start, end.saturating_add(direction), step.unwrap_or(direction)))?;
        Ok(string(numbers.to_string().trim_matches(['[', ']'])))
    }),
];

fn float(value: &Value) -> Outcome<f64> {
    let text = value.to_string();
    text.trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .ok_or_else(|| format!("{text:?} is not a number"))
}

fn whole(args: &[Value], step: fn(i64, i64) -> Option<i64>) -> Outcome {
    let (first, rest) = first_and_rest(args)?;
    rest.iter()
        .try_fold(integer(first)?, |total, next| step(total, integer(next)?).ok_or(UNDEFINED.into()))
        .map(Value::Int)
}

/// In decimal, so that 0.1 and 0.2 make 0.3.
fn decimal(args: &[Value], step: fn(Decimal, Decimal) -> Option<Decimal>) -> Outcome {
    let exact = |value| float(value)?.to_string().parse::<Decimal>().map_err(|_| UNDEFINED.to_owned());
    let (first, rest) = first_and_rest(args)?;
    let total =
        rest.iter().try_fold(exact(first)?, |total, next| step(total, exact(next)?).ok_or(UNDEFINED.to_owned()))?;
    float(&string(total.to_string())).map(Value::Float)
}

/// Without `end`. There are none if the step leads away from it.
fn steps(start: i64, end: i64, step: i64) -> impl Iterator<Item = Value> {
    let numbers = std::iter::successors(Some(start), move |number| number.checked_add(step));
    numbers.take_while(move |number| step != 0 && end.cmp(number) == step.cmp(&0)).map(Value::Int)
}
