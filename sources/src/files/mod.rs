//! The files of a source, at one commit or digest.

mod artifact;
mod git;
mod location;
mod tree;
mod web;

use std::{collections::HashMap, sync::Arc, time::Duration};

use moka::{future::Cache, policy::EvictionPolicy};
use outfitter_api::{Cause, Origin};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub(crate) use self::tree::{Entry, normalized};
pub use self::{
    location::{Checkout, Location},
    tree::Tree,
};
use crate::{Answer, Asker, kept::Kept, lookups::Lookups, net::Downloads};

const CACHE_KIBIBYTES: u64 = 1 << 20;
/// Each may be a process of git's.
const FETCHES_AT_ONCE: usize = 16;

pub struct Files {
    downloads: Arc<Downloads>,
    kept: Arc<Kept>,
    heads: Lookups<Location, String>,
    /// One that a build still holds stays on disk until that is done.
    trees: Cache<(Location, String), Arc<Tree>>,
    fetches: Semaphore,
    /// By URL.
    stand_ins: Mutex<HashMap<String, Arc<Tree>>>,
}

impl Files {
    pub(crate) fn new(downloads: Arc<Downloads>, kept: Arc<Kept>) -> Self {
        let trees = Cache::builder()
            .eviction_policy(EvictionPolicy::lru())
            .max_capacity(CACHE_KIBIBYTES)
            .weigher(|_, tree: &Arc<Tree>| (tree.size >> 10).try_into().unwrap_or(u32::MAX))
            .build();
        Self {
            downloads,
            kept,
            heads: Lookups::new(),
            trees,
            fetches: Semaphore::new(FETCHES_AT_ONCE),
            stand_ins: Mutex::default(),
        }
    }

    /// Has a folder take the place of a source, at whatever commit.
    pub fn stand_in(&self, url: &str, tree: Tree) {
        self.stand_ins.lock().insert(url.into(), tree.into());
    }

    /// The commit or digest that it leads to.
    pub fn head(self: &Arc<Self>, location: &Location, interval: Duration, asker: Asker) -> Answer<String> {
        let stand_in = self.stand_ins.lock().contains_key(location.origin.address()).then_some("its folder");
        if let Some(fixed) = stand_in.or(location.origin.fixed()) {
            return Answer { value: Some(fixed.into()), failure: None };
        }
        self.heads.get(location.clone(), interval, asker, |_| {
            let (files, location) = (self.clone(), location.clone());
            async move { files.ask(&location).await }
        })
    }

    async fn ask(&self, location: &Location) -> Result<String, Cause> {
        let client = &location.client(&self.downloads)?;
        match &location.origin {
            Origin::Git(reference) => {
                let _permit = self.fetches.acquire().await;
                git::Remote::open(client, location).await?.head(reference).await
            }
            Origin::Oci(reference) => artifact::head(client, location, reference).await,
            Origin::Http(_) => web::head(client, location, &self.kept).await,
        }
    }

    pub(crate) async fn tree(&self, Checkout { location, resolved, .. }: &Checkout) -> Result<Arc<Tree>, Cause> {
        if let Some(tree) = self.stand_ins.lock().get(location.origin.address()) {
            return Ok(tree.clone());
        }
        let fetch = async {
            let (_permit, client) = (self.fetches.acquire().await, &location.client(&self.downloads)?);
            let parts = match &location.origin {
                Origin::Git(_) => vec![git::Remote::open(client, location).await?.archive(resolved).await?],
                Origin::Oci(reference) => artifact::layers(client, location, reference, resolved).await?,
                Origin::Http(_) => vec![web::file(client, location, &self.kept, resolved).await?],
            };
            Tree::unpack(self.downloads.folder()?, parts, location.origin.to_string()).await.map(Arc::new)
        };
        let tree = self.trees.try_get_with((location.without_reference(), resolved.clone()), Box::pin(fetch)).await;
        // Makes room now, and not at some later use.
        self.trees.run_pending_tasks().await;
        tree.map_err(Arc::unwrap_or_clone)
    }
}
