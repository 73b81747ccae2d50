//! Who shares the watches of installed objects.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use outfitter_api::NamespacedName;
use outfitter_remote::{Connection, ObjectWatches};
use parking_lot::Mutex;

use super::job::Site;

#[derive(PartialEq, Eq, Hash)]
enum Watcher {
    Cluster {
        connection: u64,
    },
    /// However many clusters have something there.
    OnTheHub {
        account: NamespacedName,
    },
}

/// `None` if nothing is to be watched.
pub(crate) struct SharedWatches(Option<Mutex<HashMap<Watcher, Weak<ObjectWatches>>>>);

impl SharedWatches {
    pub(crate) fn new(is_on: bool) -> Self {
        Self(is_on.then(Mutex::default))
    }

    pub(super) fn at(&self, site: &Site, namespace: &str, connection: &Arc<Connection>) -> Option<Arc<ObjectWatches>> {
        let watcher = match site {
            Site::Cluster { connection } => Watcher::Cluster { connection: *connection },
            Site::Hub { service_account } => {
                Watcher::OnTheHub { account: NamespacedName::new(namespace, service_account) }
            }
            Site::HubAsOutfitter => return None,
        };
        let mut all = self.0.as_ref()?.lock();
        all.get(&watcher).and_then(Weak::upgrade).or_else(|| {
            let watches = Arc::new(ObjectWatches::new(connection.clone()));
            all.retain(|_, known| known.strong_count() > 0);
            all.insert(watcher, Arc::downgrade(&watches));
            Some(watches)
        })
    }
}
