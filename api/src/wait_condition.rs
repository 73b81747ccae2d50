use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    FaultKind, Faults, ObjectRef,
    recipe::{Recipe, recipe},
};

pub const EXPRESSION_LIMIT: usize = 1024;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WaitCondition {
    /// The objects that the expression sees, read from where the component is placed.
    #[schemars(length(max = 16))]
    pub objects: Vec<WatchedObject>,
    /// CEL that gives a boolean. A missing object or field means waiting.
    #[schemars(length(max = EXPRESSION_LIMIT))]
    pub expression: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WatchedObject {
    /// The variable that holds the object.
    pub key: String,
    #[serde(flatten)]
    pub object: ObjectRef,
}

recipe!(WaitCondition { always { objects: "objects", expression: "expression" } });

impl Recipe for WatchedObject {
    fn recipe(&self) -> serde_json::Value {
        let Self { key, object } = self;
        let mut fields = object.recipe();
        fields["key"] = key.recipe();
        fields
    }
}

impl WaitCondition {
    /// All but the expression.
    pub fn validate(&self, path: &str, faults: &mut Faults) {
        for (index, WatchedObject { key, object }) in self.objects.iter().enumerate() {
            let path = format!("{path}.objects[{index}]");
            let is_identifier = key.starts_with(|first: char| !first.is_ascii_digit())
                && key.chars().all(|next| next.is_ascii_alphanumeric() || next == '_');
            if !is_identifier || self.objects[..index].iter().any(|earlier| earlier.key == *key) {
                faults.add(
                    FaultKind::Invalid,
                    format_args!("{path}.key"),
                    "must be letters, digits or '_', and differ from the other keys",
                );
            }
            object.check().unwrap_or_else(|why| faults.add(FaultKind::Invalid, &path, why));
        }
    }
}
