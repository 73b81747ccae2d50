//! What stands for a part of a spec in a digest.
//!
//! Digests are left on clusters, and one that changes rolls a fleet out. So they do not hash serde's output, which a new
//! field with a default would change. Each type lists its fields by [`recipe!`], next to its definition.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

pub trait Recipe {
    fn recipe(&self) -> Value;
}

/// Lists every field of a struct, so that a new one does not compile until it is listed too.
///
/// A new field goes under `if_set`, with `= value` if its default is not its type's. Nothing else may ever change.
macro_rules! recipe {
    ($type:ident {
        $(always { $($field:ident: $key:literal),* $(,)? })?
        $(if_set { $($optional:ident: $optional_key:literal $(= $unset:expr)?),* $(,)? })?
    }) => {
        impl $crate::recipe::Recipe for $type {
            fn recipe(&self) -> serde_json::Value {
                let Self { $($($field,)*)? $($($optional,)*)? } = self;
                let mut fields = serde_json::Map::new();
                $($(fields.insert($key.into(), $crate::recipe::Recipe::recipe($field));)*)?
                $($(if !$crate::recipe::recipe!(@is_unset $optional $($unset)?) {
                    fields.insert($optional_key.into(), $crate::recipe::Recipe::recipe($optional));
                })*)?
                fields.into()
            }
        }
    };
    (@is_unset $field:ident) => { $crate::is_default($field) };
    (@is_unset $field:ident $unset:expr) => { *$field == $unset };
}

/// For types without fields of ours: scalars, free-form content, and enums, whose spelling the API fixes.
macro_rules! verbatim {
    ($($type:ty),*) => {$(
        impl $crate::recipe::Recipe for $type {
            fn recipe(&self) -> serde_json::Value {
                serde_json::json!(self)
            }
        }
    )*};
}

pub(crate) use {recipe, verbatim};

verbatim!(bool, i32, String, Value, Map<String, Value>, BTreeMap<String, String>);

impl<T: Recipe> Recipe for Option<T> {
    fn recipe(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::recipe)
    }
}

impl<T: Recipe> Recipe for Vec<T> {
    fn recipe(&self) -> Value {
        self.iter().map(T::recipe).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_later_field_counts_only_when_it_is_set() {
        struct Grown {
            name: String,
            test: bool,
            max_history: i32,
        }
        recipe!(Grown { always { name: "name" } if_set { test: "test", max_history: "maxHistory" = 10 } });

        let recipe = |test, max_history| Grown { name: String::new(), test, max_history }.recipe();
        assert_eq!(recipe(false, 10), json!({"name": ""}));
        assert_eq!(recipe(true, 0), json!({"name": "", "test": true, "maxHistory": 0}));
    }
}
