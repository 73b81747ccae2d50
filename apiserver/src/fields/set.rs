//! Sets of field paths, and their encoding as `FieldsV1`.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

/// A tree of paths. An element is `f:name`, `k:{"key":1}`, `v:"value"` or `i:0`, and no child is ever empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct FieldSet {
    /// The path that ends here is in the set.
    pub(super) member: bool,
    pub(super) children: BTreeMap<String, FieldSet>,
}

impl FieldSet {
    pub(super) fn is_empty(&self) -> bool {
        !self.member && self.children.is_empty()
    }

    pub(super) fn insert(&mut self, element: String, child: Self) {
        if !child.is_empty() {
            self.children.insert(element, child);
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.member |= other.member;
        for (element, child) in &other.children {
            self.children.entry(element.clone()).or_default().add(child);
        }
    }

    pub(super) fn subtract(&mut self, other: &Self) {
        self.member &= !other.member;
        self.children.retain(|element, child| {
            other.children.get(element).inspect(|other| child.subtract(other));
            !child.is_empty()
        });
    }

    pub(super) fn intersection(&self, other: &Self) -> Self {
        let mut both = Self { member: self.member && other.member, ..Self::default() };
        for (element, child) in &self.children {
            other.children.get(element).inspect(|other| both.insert(element.clone(), child.intersection(other)));
        }
        both
    }

    /// Every path, spelled like `.spec.components[name="a"].install`.
    pub(super) fn paths(&self) -> Vec<String> {
        let (mut here, mut deeper) = (Vec::new(), Vec::new());
        for (element, child) in &self.children {
            let step = format_element(element);
            deeper.extend(child.paths().into_iter().map(|rest| format!("{step}{rest}")));
            here.extend(child.member.then_some(step));
        }
        here.append(&mut deeper);
        here
    }

    pub(super) fn encode(self) -> Value {
        let mut node: Map<_, _> = self.children.into_iter().map(|(element, child)| (element, child.encode())).collect();
        if self.member && !node.is_empty() {
            node.insert(".".into(), Map::new().into());
        }
        node.into()
    }

    pub(super) fn decode(encoded: &Value) -> Option<Self> {
        Some(Self { member: false, ..Self::decode_node(encoded)? })
    }

    fn decode_node(encoded: &Value) -> Option<Self> {
        let mut set = Self::default();
        for (key, child) in encoded.as_object()? {
            let element = match key.split_at_checked(2) {
                None if key == "." => {
                    set.member = true;
                    continue;
                }
                Some(("f:", _)) => key.clone(),
                Some(("i:", index)) => format!("i:{}", index.parse::<u32>().ok()?),
                // Parsed and printed again, so that equal keys are equal strings.
                Some(("k:", json)) => format!("k:{}", Value::Object(serde_json::from_str(json).ok()?)),
                Some(("v:", json)) => format!("v:{}", serde_json::from_str::<Value>(json).ok()?),
                _ => return None,
            };
            set.children.insert(element, Self::decode_node(child)?);
        }
        set.member |= set.children.is_empty();
        Some(set)
    }
}

pub(super) fn format_element(element: &str) -> String {
    match element.split_at_checked(2) {
        Some(("k:", json)) => {
            let keys: Map<String, Value> = serde_json::from_str(json).unwrap_or_default();
            format!("[{}]", keys.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(","))
        }
        Some(("v:", json)) => format!("[={json}]"),
        Some(("i:", index)) => format!("[{index}]"),
        Some((_, name)) => format!(".{name}"),
        None => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn field_set() -> impl Strategy<Value = FieldSet> {
        let element = prop_oneof![
            "f:[ab]",
            "[a\"é]".prop_map(|name| format!("k:{}", json!({"name": name}))),
            "[a\\\\]".prop_map(|value| format!("v:{}", json!(value))),
        ];
        let leaf = Just(FieldSet { member: true, ..FieldSet::default() });
        let node = leaf.prop_recursive(3, 24, 4, move |child| {
            (any::<bool>(), prop::collection::btree_map(element.clone(), child, 1..4))
                .prop_map(|(member, children)| FieldSet { member, children })
        });
        node.prop_map(|root| FieldSet { member: false, ..root })
    }

    fn paths(set: &FieldSet) -> BTreeSet<String> {
        set.paths().into_iter().collect()
    }

    #[test]
    fn keys_are_compared_by_meaning() {
        let set = FieldSet::decode(&json!({"f:l": {r#"k:{ "b": 1, "a": "x" }"#: {".": {}, "f:c": {}}}})).unwrap();
        assert_eq!(set.clone().encode(), json!({"f:l": {r#"k:{"a":"x","b":1}"#: {".": {}, "f:c": {}}}}));
        assert_eq!(set.paths(), [r#".l[a="x",b=1]"#, r#".l[a="x",b=1].c"#]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn encoding_round_trips(set in field_set()) {
            prop_assert_eq!(FieldSet::decode(&set.clone().encode()), Some(set));
        }

        #[test]
        fn operations_agree_with_plain_sets(a in field_set(), b in field_set()) {
            let (mut union, mut difference) = (a.clone(), a.clone());
            union.add(&b);
            difference.subtract(&b);
            prop_assert_eq!(paths(&union), &paths(&a) | &paths(&b));
            prop_assert_eq!(paths(&difference), &paths(&a) - &paths(&b));
            prop_assert_eq!(paths(&a.intersection(&b)), &paths(&a) & &paths(&b));
            prop_assert_eq!(difference.is_empty(), paths(&difference).is_empty());
        }

        #[test]
        fn whatever_decodes_is_stable(key in "[fkvié.]?:?[{}\"a1:]{0,8}") {
            if let Some(set) = FieldSet::decode(&json!({key: {}})) {
                prop_assert_eq!(FieldSet::decode(&set.clone().encode()), Some(set));
            }
        }
    }
}
