use std::collections::BTreeMap;

use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
};
use outfitter_api::{ALL_KEYS, Cause, ConfigKind, NamespacedName, OWNER_MARK, RENEW_TOKEN, Reason};

/// The content of a Secret or a ConfigMap. It has no `Debug`, so that it cannot reach a log.
pub struct ConfigData {
    kind: ConfigKind,
    pub name: String,
    pub data: BTreeMap<String, Vec<u8>>,
    pub secret_type: Option<String>,
    /// A Secret's ownership mark, and the UIDs of its owners.
    pub mark: Option<String>,
    pub owners: Vec<String>,
    /// Whether it has the annotation [`RENEW_TOKEN`].
    pub(crate) renews_token: bool,
}

fn bytes(data: Option<BTreeMap<String, ByteString>>) -> impl Iterator<Item = (String, Vec<u8>)> {
    data.into_iter().flatten().map(|(key, value)| (key, value.0))
}

impl From<Secret> for ConfigData {
    fn from(Secret { metadata, data, type_, .. }: Secret) -> Self {
        Self {
            kind: ConfigKind::Secret,
            name: metadata.name.unwrap_or_default(),
            data: bytes(data).collect(),
            secret_type: type_,
            renews_token: metadata
                .annotations
                .as_ref()
                .and_then(|all| all.get(RENEW_TOKEN))
                .is_some_and(|it| it == "true"),
            mark: metadata.annotations.and_then(|mut all| all.remove(OWNER_MARK)),
            owners: metadata.owner_references.into_iter().flatten().map(|owner| owner.uid).collect(),
        }
    }
}

impl From<ConfigMap> for ConfigData {
    fn from(ConfigMap { metadata, data, binary_data, .. }: ConfigMap) -> Self {
        let texts = data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
        Self {
            kind: ConfigKind::ConfigMap,
            name: metadata.name.unwrap_or_default(),
            data: texts.chain(bytes(binary_data)).collect(),
            secret_type: None,
            mark: None,
            renews_token: false,
            owners: Vec::new(),
        }
    }
}

impl ConfigData {
    /// That of one key, or of [`ALL_KEYS`].
    pub fn content(&self, key: &str) -> Result<Vec<u8>, Cause> {
        if key != ALL_KEYS {
            return self.key(key).map(Vec::from);
        }
        let texts = self.data.iter().map(|(key, value)| (key.as_str(), String::from_utf8_lossy(value)));
        Ok(serde_json::Value::from_iter(texts).to_string().into())
    }

    /// A key as people save it: `echo secret > file` leaves a newline, and Windows a byte order mark.
    pub fn text(&self, key: &str) -> Option<String> {
        let text = String::from_utf8_lossy(self.data.get(key)?).replace("\r\n", "\n");
        Some(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())
    }

    pub fn key(&self, key: &str) -> Result<&[u8], Cause> {
        let Self { kind, name, data, .. } = self;
        let missing = || {
            Cause::new(
                Reason::KeyNotFound,
                format!("{kind:?} {name:?} has no key {key:?}; its keys are {:?}", data.keys()),
            )
        };
        data.get(key).map(Vec::as_slice).ok_or_else(missing)
    }
}

pub fn not_found(kind: ConfigKind, NamespacedName { namespace, name }: &NamespacedName) -> Cause {
    let reason = match kind {
        ConfigKind::Secret => Reason::SecretNotFound,
        ConfigKind::ConfigMap => Reason::ConfigMapNotFound,
    };
    Cause::new(reason, format!("there is no {kind:?} {name:?} in the namespace {namespace:?}"))
}
