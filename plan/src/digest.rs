//! The hashes that are left on clusters. Changing one makes every release look foreign or outdated.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// One installation of Outfitter. Its id goes into every hash.
#[derive(Debug, Clone)]
pub struct Installation(pub String);

impl Installation {
    /// The proof that something is an owner's. It has no UID in it, so it survives a restore.
    pub fn mark(&self, kind: &str, namespace: &str, name: &str) -> String {
        hash(&json!([self.0, kind, namespace, name]), 32)
    }

    /// Stands for `inputs`, which may be secret. It starts with the version of its recipe, and fits in a label.
    pub fn digest(&self, inputs: &Value) -> String {
        format!("1-{}", hash(&json!([self.0, inputs]), 40))
    }
}

/// Maps are written with sorted keys, so equal values give equal hashes.
pub(crate) fn hash(value: &Value, digits: usize) -> String {
    short_hash(value.to_string(), digits)
}

/// The first `digits` hexadecimal digits of SHA-256: an even number, at most 64.
pub fn short_hash(bytes: impl AsRef<[u8]>, digits: usize) -> String {
    hex::encode(&Sha256::digest(bytes)[..digits / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_recipes_are_pinned() {
        let installation = Installation("id".into());
        assert_eq!(installation.mark("ClusterAddon", "fleet", "edge.prod-1"), "7d088b936abf7747a1c1dfe453569024");
        assert_eq!(
            installation.digest(&json!({"b": [1, 2.5], "a": "é"})),
            "1-1bbb6cfa2fb0c9a8146a3a524ff36d12177cc394"
        );
    }
}
