//! `quantity('1Gi')`.

use cel::{Value, extractors::This, objects::Opaque};

use super::{Declared, Functions, Outcome, Text, cast, failure, opaque};

const NANOS: i128 = 1_000_000_000;

/// In billionths, to which Kubernetes rounds up. It saturates past 10^29.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Quantity(i128);

impl Quantity {
    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let rank = |names: &[&str]| names.iter().position(|name| *name == suffix).map(|rank| rank as i32);
        let (factor, exponent) = match (
            rank(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]),
            rank(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]),
        ) {
            (Some(rank), _) => (1 << (10 * (rank + 1)), 0),
            (_, Some(rank)) => (1, 3 * (rank - 3)),
            _ => (1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
        };
        let digits = format!("{whole}{fraction}").chars().try_fold(0_u128, |number, digit| {
            Some(number.saturating_mul(10).saturating_add(digit.to_digit(10)?.into()))
        })?;
        let shift = i64::from(exponent) + 9 - fraction.len() as i64;
        let (scaled, scale) =
            (digits.saturating_mul(factor), 10_u128.saturating_pow(shift.unsigned_abs().min(99) as u32));
        let nanos = if shift < 0 { scaled.div_ceil(scale) } else { scaled.saturating_mul(scale) };
        let nanos = i128::try_from(nanos).unwrap_or(i128::MAX);
        (!text.is_empty()).then_some(Self(if text.starts_with('-') { -nanos } else { nanos }))
    }

    fn of(value: &Value) -> Outcome<Self> {
        if let Value::Int(whole) = value { Ok(Self(i128::from(*whole) * NANOS)) } else { cast(value).copied() }
    }

    fn whole(self) -> Option<i64> {
        (self.0 % NANOS == 0).then(|| (self.0 / NANOS).try_into().ok())?
    }
}

pub(super) fn declare(functions: &mut Functions) -> Declared {
    functions.add_function("quantity", |text: Text| {
        Quantity::parse(&text).map(opaque).ok_or_else(|| failure("quantity", "it is not a quantity"))
    })?;
    functions.add_function("isQuantity", |text: Text| Quantity::parse(&text).is_some())?;
    functions.add_function("sign", |This(it)| Ok(Quantity::of(&it)?.0.signum() as i64))?;
    functions.add_function("isInteger", |This(it)| Ok(Quantity::of(&it)?.whole().is_some()))?;
    functions.add_function("asInteger", |This(it)| {
        Quantity::of(&it)?.whole().ok_or_else(|| failure("asInteger", "cannot convert value to integer"))
    })?;
    functions.add_function("asApproximateFloat", |This(it)| Ok(Quantity::of(&it)?.0 as f64 / NANOS as f64))?;
    [("add", i128::saturating_add as fn(i128, i128) -> i128), ("sub", i128::saturating_sub)].into_iter().try_for_each(
        |(name, combine)| {
            functions.add_function(name, move |This(a), b| {
                Ok(opaque(Quantity(combine(Quantity::of(&a)?.0, Quantity::of(&b)?.0))))
            })
        },
    )
}

impl Opaque for Quantity {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.Quantity"
    }
}
