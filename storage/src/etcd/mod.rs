//! The shared backend. Any number of processes write to etcd, and each keeps its own view by a watch.

mod client;
mod follower;
mod keyspace;
mod messages;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{sync::Notify, task::JoinSet, time::timeout};

use self::{
    follower::Follower,
    keyspace::Keyspace,
    messages::{Compare, Operation, Range},
};
use crate::{
    HistoryLimits, OpenError, Revision, Seed, Snapshot, Store, Unavailable, View, Write, WriteError, codec,
    metrics::{COMMIT_FAILURES, COMMIT_TIME},
};

pub struct EtcdSettings {
    /// Members of one cluster.
    pub servers: Vec<reqwest::Url>,
    pub prefix: String,
    /// By default the system's authorities are trusted.
    pub ca_pem: Option<Vec<u8>>,
    /// A client certificate and its key.
    pub identity_pem: Option<Vec<u8>>,
    /// `None` leaves compaction to others.
    pub compaction_interval: Option<Duration>,
}

pub struct EtcdStore {
    follower: Arc<Follower>,
    _tasks: JoinSet<()>,
}

impl EtcdStore {
    /// Opens or creates the store, and reads every record into memory.
    pub async fn open(settings: &EtcdSettings, limits: HistoryLimits) -> Result<Self, OpenError> {
        let keyspace = Keyspace::new(settings)?;
        let epoch = keyspace.epoch().await?;
        let (snapshot, seen) = keyspace.load(epoch).await?;
        let follower =
            Arc::new(Follower { keyspace, epoch, view: View::new(snapshot, limits), lagging: Notify::new() });
        let (mut tasks, following, compacting) = (JoinSet::new(), follower.clone(), follower.clone());
        tasks.spawn(async move { following.follow(seen).await });
        settings.compaction_interval.map(|interval| tasks.spawn(async move { compacting.compact(interval).await }));
        Ok(Self { follower, _tasks: tasks })
    }

    /// Fills a store that is empty or missing. No server opens it until all of `seed` is there.
    pub async fn restore(settings: &EtcdSettings, seed: Seed) -> Result<(), OpenError> {
        Keyspace::new(settings)?.restore(seed).await
    }

    async fn catch_up(&self, revision: Revision) -> Result<(), Unavailable> {
        timeout(client::PATIENCE, self.view().reached(revision)).await.map_err(|_| {
            self.follower.lagging.notify_waiters();
            Unavailable("the watch of etcd is behind".into())
        })
    }
}

#[async_trait::async_trait]
impl Store for EtcdStore {
    async fn snapshot(&self) -> Result<Snapshot, Unavailable> {
        let known = self.view().latest().revision();
        let (revision, _) = self.follower.keyspace.now(self.follower.epoch).await?;
        if revision < known {
            return Err(Unavailable("etcd has gone back to an earlier state, and the server needs a restart".into()));
        }
        self.catch_up(revision).await.map(|()| self.view().latest())
    }

    async fn write(&self, write: Write) -> Result<Revision, WriteError> {
        let (Follower { keyspace, epoch, .. }, started) = (&*self.follower, Instant::now());
        let (key, expected, content) = match write {
            Write::Create { key, content } => (keyspace.record_key(&key), 0, Some(content)),
            Write::Update { key, expected, content } => {
                (keyspace.record_key(&key), epoch.theirs(expected), Some(content))
            }
            Write::Delete { key, expected } => (keyspace.record_key(&key), epoch.theirs(expected), None),
        };
        let conditions =
            vec![Compare::modified_at(key.clone(), expected), Compare::created_at(keyspace.head_key(), epoch.began)];
        let change = match content {
            Some(content) => Operation::put(key, codec::encode_content(&content)),
            None => Operation::delete(Range::of(key)),
        };
        let applied = keyspace.client.transact(conditions, vec![change, Operation::touch(keyspace.head_key())]).await;
        let Some(revision) = applied.inspect_err(|_| _ = COMMIT_FAILURES.inc())?.map(|revision| epoch.ours(revision))
        else {
            // The condition that failed may be the epoch's.
            self.snapshot().await?;
            return Err(WriteError::Conflict);
        };
        COMMIT_TIME.observe(started.elapsed().as_secs_f64());
        self.catch_up(revision).await?;
        Ok(revision)
    }

    fn view(&self) -> &View {
        &self.follower.view
    }
}
