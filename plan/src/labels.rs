use std::collections::BTreeMap;

use outfitter_api::Metadata;

/// Copies labels from elsewhere, and lists the copies in the annotation `record`, so that both are stored in one write.
/// One that someone else has set or changed stays theirs. Returns whether anything changed.
pub fn carry_labels(metadata: &mut Metadata, record: &str, theirs: &BTreeMap<String, String>) -> bool {
    let before = (metadata.labels.clone(), metadata.annotations.clone());
    let carried = metadata.annotations.remove(record).unwrap_or_default();
    metadata.labels.retain(|key, value| !carried.split(',').any(|pair| pair.split_once('=') == Some((key, value))));
    let mut carried = Vec::new();
    for (key, value) in theirs {
        metadata.labels.entry(key.clone()).or_insert_with(|| {
            carried.push(format!("{key}={value}"));
            value.clone()
        });
    }
    metadata.annotations.extend((!carried.is_empty()).then(|| (record.into(), carried.join(","))));
    (&metadata.labels, &metadata.annotations) != (&before.0, &before.1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_labels_that_were_copied_follow_the_cluster() {
        let labels = |value| serde_json::from_value::<BTreeMap<_, _>>(value).unwrap();
        let mut metadata = Metadata { labels: labels(json!({"env": "prod"})), ..Metadata::default() };
        for (theirs, changed, expected) in [
            (json!({"env": "prod", "tier": "a"}), true, json!({"env": "prod", "tier": "a"})),
            (json!({"env": "test", "tier": "a"}), false, json!({"env": "prod", "tier": "a"})),
            (json!({"tier": "b"}), true, json!({"env": "prod", "tier": "b"})),
            (json!({}), true, json!({"env": "prod"})),
        ] {
            assert_eq!(carry_labels(&mut metadata, "record", &labels(theirs)), changed);
            assert_eq!(metadata.labels, labels(expected));
        }
    }
}
