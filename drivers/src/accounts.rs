use std::{collections::HashMap, sync::Arc};

use outfitter_api::NamespacedName;
use outfitter_cloud::Account;
use parking_lot::Mutex;

/// The channel from whoever checks a ManagedCluster's AWS credentials to the drivers that use them.
#[derive(Clone, Default)]
pub struct AwsAccounts(Arc<Mutex<HashMap<NamespacedName, Arc<Account>>>>);

impl AwsAccounts {
    pub fn publish(&self, cluster: &NamespacedName, account: Arc<Account>) {
        self.0.lock().insert(cluster.clone(), account);
    }

    pub fn withdraw(&self, cluster: &NamespacedName) {
        self.0.lock().remove(cluster);
    }

    pub fn latest(&self, cluster: &NamespacedName) -> Option<Arc<Account>> {
        self.0.lock().get(cluster).cloned()
    }
}
