//! The CEL of match conditions and policies. The hub has type-checked and cost-estimated every expression.

mod selection;

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use k8s_openapi::api::admissionregistration::v1::{MatchCondition, Variable};
use kube_cel::{
    KubeCelExt,
    cel::{self, Context, IdedExpr, parser::Parser},
};
use moka::sync::Cache;
use serde_json::Value;

const COMPILED_LIMIT: u64 = 1024;

static COMPILED: LazyLock<Cache<String, Arc<IdedExpr>>> = LazyLock::new(|| Cache::new(COMPILED_LIMIT));

pub(super) struct Scope(Context<'static>);

/// Runs `work` off the async threads, with each entry of the object `variables` in scope.
pub(super) async fn with_scope<T: Send + 'static>(
    variables: Value,
    work: impl FnOnce(&mut Scope) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let task = tokio::task::spawn_blocking(move || {
        let mut context = Context::default().with_all();
        for (name, value) in variables.as_object().into_iter().flatten() {
            context.add_variable_from_value(name, convert(value));
        }
        work(&mut Scope(context))
    });
    task.await.unwrap_or_else(|error| Err(format!("the evaluation failed: {error}")))
}

impl Scope {
    fn evaluate(&self, expression: &str) -> Result<cel::Value, String> {
        let outcome =
            compile(expression).and_then(|compiled| self.0.resolve(&compiled).map_err(|error| error.to_string()));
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

    /// Defines `variables.<name>`. One that fails stays undefined, so it is an error only where it is used.
    pub(super) fn define(&mut self, variables: &[Variable]) {
        let mut defined = HashMap::<String, cel::Value>::new();
        for Variable { name, expression } in variables {
            defined.extend(self.evaluate(expression).map(|value| (name.clone(), value)));
            self.0.add_variable_from_value("variables", defined.clone());
        }
    }
}

fn compile(expression: &str) -> Result<Arc<IdedExpr>, String> {
    let parse = || {
        let mut parsed =
            Parser::new().enable_optional_syntax(true).parse(expression).map_err(|error| error.to_string())?;
        selection::rewrite(&mut parsed);
        Ok(Arc::new(parsed))
    };
    COMPILED.try_get_with_by_ref(expression, parse).map_err(Arc::unwrap_or_clone)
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn expressions_common_in_policies_evaluate() {
        let object = json!({"metadata": {"labels": {"env": "Prod"}}, "spec": {"size": 2, "items": [{"name": "a-1"}]}});
        for expression in [
            "object.spec.size + 1 == 3",
            "has(object.spec.size) && !has(object.spec.other)",
            "'env' in object.metadata.labels && object.metadata.labels['env'].lowerAscii() == 'prod'",
            "object.spec.items.all(i, i.name.matches('^[a-z]-[0-9]$'))",
            "object.spec.?other.orValue('none') == 'none'",
            "object.metadata.?annotations.?owner.orValue('') == ''",
            "object.metadata.?labels[?'env'].orValue('') == 'Prod' && !object.metadata.labels[?'x'].hasValue()",
            "object.?spec.size.orValue(0) == 2 && object.?spec.?other.orValue(7) == 7",
            "has(object.?spec.size) && !has(object.?other.size)",
            "oldObject.?spec.?size.orValue(0) == 0 && !has(oldObject.spec)",
            "object.spec.items.all(i, i.?tag.orValue('') == '' && i.?name == optional.of('a-1'))",
            "[object.spec.size, ?object.?other] == [2] && {'k': object.spec.size}.k == 2",
            "sets.contains([1, 2], [object.spec.size]) && 'a/b'.split('/')[1] == 'b'",
            "object.?other == optional.none() && object.?spec.size != optional.of(3) && dyn(1) == 1",
            "format.dns1123Label().validate('a') == optional.none()",
            "oldObject == null || oldObject.spec.size == 1",
            "quantity('1Gi').isGreaterThan(quantity('1Mi'))",
        ] {
            let variables = json!({"object": object, "oldObject": null});
            assert_eq!(with_scope(variables, |scope| scope.test(expression)).await, Ok(true), "{expression}");
        }
    }

    #[tokio::test]
    async fn a_field_of_null_is_an_error_and_not_false() {
        let outcome = with_scope(json!({"params": null}), |scope| scope.test("!params.data.locked")).await;
        assert!(outcome.is_err(), "{outcome:?}");
    }

    #[tokio::test]
    async fn a_false_condition_outweighs_a_failing_one() {
        for (expressions, expected) in
            [(["absent", "false"], Some(false)), (["absent", "true"], None), (["true", "true"], Some(true))]
        {
            let conditions = expressions.map(|text| MatchCondition { name: text.into(), expression: text.into() });
            assert_eq!(with_scope(json!({}), move |scope| scope.all_match(&conditions)).await.ok(), expected);
        }
    }
}
