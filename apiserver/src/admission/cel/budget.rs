//! Bounds what one expression builds and how often it asks the hub. The interpreter bounds its loops.

use std::cell::Cell;

use cel::{
    ExecutionError,
    common::{
        types::{CelBytes, CelList, CelMap, CelOptional, CelString},
        value::{CowVal, Val},
    },
};

/// A round costs the hub at least one of its million units, so what it finishes is finished here too.
pub(super) const ROUND_LIMIT: u64 = 1_000_000;
const BYTE_LIMIT: usize = 256 << 20;
/// As many as the hub's budget for a whole policy pays for.
const CHECK_LIMIT: usize = 28;
const BYTES_PER_VALUE: usize = 32;

thread_local! {
    static SPENT: Cell<usize> = const { Cell::new(0) };
}

/// Fails once the budget is spent, even if `||` has passed over that.
pub(super) fn within<T>(evaluate: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    SPENT.set(0);
    let outcome = evaluate();
    spend(0).map_err(|error| error.to_string()).and(outcome)
}

fn spend(bytes: usize) -> Result<(), ExecutionError> {
    SPENT.set(SPENT.get().saturating_add(bytes));
    match SPENT.get() > BYTE_LIMIT {
        true => Err(ExecutionError::function_error("cost", "actual cost limit exceeded")),
        false => Ok(()),
    }
}

pub(super) fn spend_on_check() -> Result<(), ExecutionError> {
    spend(BYTE_LIMIT / CHECK_LIMIT)
}

/// Passes its argument on, at the price of its size.
pub(super) fn spend_on<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let value = arguments.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    spend(size(value.as_ref())).map(|()| value)
}

fn size(value: &dyn Val) -> usize {
    let inner = None
        .or_else(|| Some(value.downcast_ref::<CelString>()?.inner().len()))
        .or_else(|| Some(value.downcast_ref::<CelBytes>()?.inner().len()))
        .or_else(|| Some(value.downcast_ref::<CelList>()?.inner().iter().map(|item| size(&**item)).sum()))
        .or_else(|| {
            Some(
                value
                    .downcast_ref::<CelMap>()?
                    .inner()
                    .iter()
                    .map(|(key, item)| size(key.inner()) + size(&**item))
                    .sum(),
            )
        })
        .or_else(|| value.downcast_ref::<CelOptional>()?.option().map(size));
    BYTES_PER_VALUE + inner.unwrap_or(0)
}
