//! The CEL of match conditions and policies, in Kubernetes' dialect. The hub has type-checked every expression.

mod budget;
mod compile;
mod library;

use std::{collections::HashMap, time::Duration};

use cel::{Context, Deadline};
use k8s_openapi::api::admissionregistration::v1::{MatchCondition, Variable};
use serde_json::Value;

pub(super) use self::library::Check;

/// For all the expressions of one policy or webhook.
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// The parser and the interpreter recurse as deeply as the hub lets an expression nest.
const STACK_BYTES: usize = 64 << 20;

/// What expressions can see.
pub(super) struct Inputs {
    /// An object, with one variable for each entry.
    pub(super) data: Value,
    /// About the request's own resource.
    pub(super) check: Check,
}

pub(super) struct Scope<'a> {
    context: Context<'a, 'a>,
    variables: Vec<Variable>,
}

/// Runs `work` off the async threads.
pub(super) async fn with_scope<T: Send + 'static>(
    Inputs { data, check }: Inputs,
    work: impl FnOnce(&mut Scope) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let run = move || {
        let (deadline, library) = (Deadline::after(TIME_LIMIT), library::get()?);
        let mut context = library.functions.new_inner_scope();
        context.set_interrupt(&deadline);
        for (name, value) in data.as_object().into_iter().flatten() {
            context.add_variable_from_value(name, convert(value));
        }
        check.add_to(&mut context);
        work(&mut Scope { context, variables: Vec::new() })
    };
    let task = tokio::task::spawn_blocking(|| stacker::grow(STACK_BYTES, run));
    task.await.unwrap_or_else(|error| Err(format!("the evaluation failed: {error}")))
}

impl Scope<'_> {
    fn evaluate(&self, expression: &str) -> Result<cel::Value, String> {
        let outcome = compile::compile(expression, &self.variables)
            .and_then(|compiled| budget::within(|| self.context.resolve(&compiled).map_err(|error| error.to_string())));
        outcome.map_err(|error| format!("expression '{expression}' resulted in error: {error}"))
    }

    pub(super) fn test(&self, expression: &str) -> Result<bool, String> {
        match self.evaluate(expression)? {
            cel::Value::Bool(truth) => Ok(truth),
            _ => Err(format!("expression '{expression}' did not give a boolean")),
        }
    }

    pub(super) fn text(&self, expression: &str) -> Option<String> {
        match self.evaluate(expression) {
            Ok(cel::Value::String(text)) => Some(text.to_string()),
            _ => None,
        }
    }

    /// One false condition settles it, even if another cannot be evaluated.
    pub(super) fn all_match(&self, conditions: &[MatchCondition]) -> Result<bool, String> {
        let outcomes: Vec<_> = conditions.iter().map(|condition| self.test(&condition.expression)).collect();
        if outcomes.contains(&Ok(false)) {
            Ok(false)
        } else {
            outcomes.into_iter().find(Result::is_err).unwrap_or(Ok(true))
        }
    }

    /// Defines `variables.<name>`. Each is evaluated only where it is used.
    pub(super) fn define(&mut self, variables: &[Variable]) {
        self.variables = variables.to_vec();
    }
}

/// Whole numbers become CEL's `int`, as in Kubernetes; the crate's own conversion would make them `uint`.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(truth) => (*truth).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| (name.clone(), convert(value))).collect::<HashMap<_, _>>().into()
        }
    }
}
