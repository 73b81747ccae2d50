use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    FaultKind, Faults, is_default, names,
    recipe::{recipe, verbatim},
};

/// Requirements on labels, all of which must hold.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct LabelSelector {
    /// Labels that must have exactly these values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub match_labels: BTreeMap<String, String>,
    /// Other requirements.
    #[serde(default, skip_serializing_if = "is_default")]
    pub match_expressions: Vec<LabelRequirement>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LabelRequirement {
    /// The label's key.
    pub key: String,
    /// How the label relates to `values`.
    pub operator: Operator,
    /// Required for In and NotIn, and not allowed otherwise.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

verbatim!(Operator);
recipe!(LabelSelector { if_set { match_labels: "matchLabels", match_expressions: "matchExpressions" } });
recipe!(LabelRequirement { always { key: "key", operator: "operator" } if_set { values: "values" } });

impl LabelSelector {
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let holds = |requirement: &LabelRequirement| {
            let value = labels.get(&requirement.key);
            let listed = value.is_some_and(|value| requirement.values.contains(value));
            match requirement.operator {
                Operator::In => listed,
                Operator::NotIn => !listed,
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            }
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(holds)
    }

    pub(crate) fn validate(&self, path: &str, faults: &mut Faults) {
        for (key, value) in &self.match_labels {
            faults.check(format_args!("{path}.matchLabels"), key, names::label_key);
            faults.check(format_args!("{path}.matchLabels"), value, names::label_value);
        }
        for (index, LabelRequirement { key, operator, values }) in self.match_expressions.iter().enumerate() {
            let path = format!("{path}.matchExpressions[{index}]");
            faults.check(format_args!("{path}.key"), key, names::label_key);
            let path = format!("{path}.values");
            match (matches!(operator, Operator::In | Operator::NotIn), values.is_empty()) {
                (true, true) => faults.add(FaultKind::Required, &path, "In and NotIn need values"),
                (false, false) => faults.add(FaultKind::Forbidden, &path, "Exists and DoesNotExist take no values"),
                _ => values.iter().for_each(|value| faults.check(&path, value, names::label_value)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_operator_selects() {
        let labels = [("env".to_owned(), "prod".to_owned())].into();
        for (operator, present, absent) in
            [("In", true, false), ("NotIn", false, true), ("Exists", true, false), ("DoesNotExist", false, true)]
        {
            let matches = |key| {
                let selector = json!({"matchExpressions": [{"key": key, "operator": operator, "values": ["prod"]}]});
                serde_json::from_value::<LabelSelector>(selector).unwrap().matches(&labels)
            };
            assert_eq!([matches("env"), matches("other")], [present, absent], "{operator}");
        }
    }
}
