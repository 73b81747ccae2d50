//! Both backends, on a real disk and a real etcd.
#![cfg(test)]

mod contract;
mod etcd;
mod sled;

use std::sync::Arc;

use outfitter_storage::{Content, EtcdSettings, Revision, Store, Write, WriteError};

fn content(value: &str) -> Content {
    Content { labels: [("length", &*value.len().to_string())].into_iter().collect(), value: value.to_owned().into() }
}

async fn create(store: &Arc<dyn Store>, key: &str, value: &str) -> Result<Revision, WriteError> {
    store.write(Write::Create { key: key.into(), content: content(value) }).await
}

fn etcd_settings(servers: &[String]) -> EtcdSettings {
    EtcdSettings {
        servers: servers.iter().map(|url| url.parse().unwrap()).collect(),
        prefix: "/test".into(),
        ca_pem: None,
        identity_pem: None,
        compaction_interval: None,
    }
}
