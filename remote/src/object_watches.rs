//! Tells those who have installed objects on a cluster when one changes, by one watch for each kind. Credentials that may
//! not watch a kind everywhere get one for each of its namespaces.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    hash::{BuildHasher, RandomState},
    sync::{
        Arc, LazyLock, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::future::join_all;
use outfitter_api::{ObjectRef, shorten};
use outfitter_plan::json;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Backoff, CallError, Connection,
    connection::changes::{Event, EventKind},
};

/// Nobody waits longer for a watch to open.
const OPENING_TIME: Duration = Duration::from_secs(5);
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// A watch that has lasted this long has ended any run of failures.
const STEADY: Duration = Duration::from_secs(5);
const QUIET_FAILURES: u32 = 4;
const RETRY_CAP: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub enum Sight<'a> {
    /// With its metadata.
    Changed(&'a Value),
    Deleted,
    /// Changes may have been missed.
    Unknown,
}

pub trait Listener: Send + Sync {
    /// `index` is that of the object in the subscription. It must not block.
    fn notify(&self, index: usize, sight: Sight);
}

pub struct ObjectWatches {
    connection: Arc<Connection>,
    /// By group, kind and namespace, which is empty for all. Each lasts as long as its subscriptions.
    kinds: Mutex<HashMap<[String; 3], Weak<Running>>>,
    /// Watches that opened at once would each dial a connection.
    opening: Arc<tokio::sync::Mutex<()>>,
}

struct Running {
    watch: Arc<KindWatch>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone, PartialEq, Eq)]
enum State {
    Opening,
    Open,
    /// It is likely to be open again in a moment.
    Interrupted,
    Failing {
        why: String,
        is_forbidden: bool,
    },
}

/// By the hash of an object's namespace and name, and by subscription.
type Listeners = BTreeMap<(u64, u64), (Arc<dyn Listener>, usize)>;

struct KindWatch {
    like: ObjectRef,
    listeners: Mutex<Listeners>,
    /// It is sent after every try.
    state: watch::Sender<State>,
    retry: Notify,
}

pub struct Subscription {
    id: u64,
    kinds: Vec<Arc<Running>>,
}

fn key(namespace: &str, name: &str) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    HASHER.hash_one((namespace, name))
}

impl ObjectWatches {
    pub fn new(connection: Arc<Connection>) -> Self {
        Self { connection, kinds: Mutex::default(), opening: Arc::default() }
    }

    pub fn subscribe(&self, objects: &[ObjectRef], listener: &Arc<dyn Listener>) -> Subscription {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (id, mut kinds) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), HashMap::new());
        let mut narrow = HashMap::new();
        for (index, object) in objects.iter().enumerate() {
            let kind = [object.group(), &object.kind];
            let is_narrow = *narrow.entry(kind).or_insert_with(|| self.is_confined(object));
            let namespace = if is_narrow { object.identity()[2] } else { "" };
            let running = kinds.entry((kind, namespace)).or_insert_with(|| self.of_kind(object, namespace));
            // Whether the kind has namespaces is not known before its CRD is there.
            for namespace in [object.identity()[2], ""] {
                running.watch.listeners.lock().insert((key(namespace, &object.name), id), (listener.clone(), index));
            }
        }
        Subscription { id, kinds: kinds.into_values().collect() }
    }

    /// Whether a watch of the kind in all namespaces is refused, or has been and is done without.
    fn is_confined(&self, like: &ObjectRef) -> bool {
        let kinds = self.kinds.lock();
        let of_kind = kinds.iter().filter(|([group, kind, _], _)| group == like.group() && *kind == like.kind);
        let mut running = of_kind.filter_map(|(_, running)| running.upgrade());
        running.any(|running| !running.watch.like.namespace.is_empty() || running.watch.is_forbidden())
    }

    fn of_kind(&self, like: &ObjectRef, namespace: &str) -> Arc<Running> {
        let (mut kinds, like) = (self.kinds.lock(), ObjectRef { namespace: namespace.into(), ..like.clone() });
        let known = kinds.entry([like.group(), &like.kind, namespace].map(Into::into)).or_default();
        known.upgrade().unwrap_or_else(|| {
            let state = watch::Sender::new(State::Opening);
            let watch = Arc::new(KindWatch { like, listeners: Mutex::default(), state, retry: Notify::new() });
            let task = tokio::spawn(watch.clone().run(self.connection.clone(), self.opening.clone()));
            let running = Arc::new(Running { watch, _task: AbortOnDropHandle::new(task) });
            *known = Arc::downgrade(&running);
            running
        })
    }
}

impl Subscription {
    /// Has each watch that is not open tried now, and waits a little for that.
    pub async fn open(&self) {
        let tries = self.kinds.iter().map(async |running| {
            let mut state = running.watch.state.subscribe();
            match state.borrow_and_update().clone() {
                State::Open => return,
                State::Opening => {}
                State::Interrupted | State::Failing { .. } => running.watch.retry.notify_one(),
            }
            _ = state.changed().await;
        });
        _ = timeout(OPENING_TIME, join_all(Vec::from_iter(tries))).await;
    }

    /// Whether the credentials have turned out to lack the right to a watch of all namespaces.
    pub fn is_too_wide(&self) -> bool {
        self.kinds.iter().any(|running| running.watch.like.namespace.is_empty() && running.watch.is_forbidden())
    }

    pub fn is_open(&self) -> bool {
        self.kinds.iter().all(|running| *running.watch.state.borrow() == State::Open)
    }

    /// Why some kind cannot be watched, unless that is likely to pass.
    pub fn failure(&self) -> Option<String> {
        let failure = |running: &Arc<Running>| match &*running.watch.state.borrow() {
            State::Failing { why, .. } => Some(why.clone()),
            State::Opening | State::Open | State::Interrupted => None,
        };
        self.kinds.iter().filter_map(failure).min()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.kinds.iter().for_each(|running| running.watch.listeners.lock().retain(|(_, id), _| *id != self.id));
    }
}

impl KindWatch {
    fn is_forbidden(&self) -> bool {
        matches!(*self.state.borrow(), State::Failing { is_forbidden: true, .. })
    }

    async fn run(self: Arc<Self>, connection: Arc<Connection>, opening: Arc<tokio::sync::Mutex<()>>) {
        let (mut backoff, mut failures, mut sessions) = (Backoff::default(), 0, connection.sessions());
        loop {
            let started = Instant::now();
            let Err(error) = self.follow(&connection, &opening).await;
            if *self.state.borrow() == State::Open && started.elapsed() > STEADY {
                (backoff, failures) = (Backoff::default(), 0);
            }
            failures += 1;
            if matches!(error, CallError::NoAnswer(_)) || error.has_code(401) {
                connection.request_probe();
            }
            let is_lasting = failures > QUIET_FAILURES || error.has_code(403) || error.has_code(405);
            let why = shorten(&format!("the kind {} cannot be watched: {error}", self.like.kind), 300);
            if failures == 1 {
                tracing::info!(server = connection.server, why, "a watch has failed; starting it again");
            }
            let state =
                if is_lasting { State::Failing { why, is_forbidden: error.has_code(403) } } else { State::Interrupted };
            if !matches!(self.state.send_replace(state), State::Failing { .. }) && is_lasting {
                self.notify_all();
            }
            tokio::select! {
                () = sleep(backoff.pause(RETRY_CAP)) => {}
                () = self.retry.notified() => {}
                _ = sessions.changed() => {}
            }
        }
    }

    /// It never resumes after a failure, since the cluster may have been restored to an earlier version.
    async fn follow(&self, connection: &Connection, opening: &tokio::sync::Mutex<()>) -> Result<Infallible, CallError> {
        let started = Instant::now();
        let collection = Box::pin(connection.served_collection(&self.like)).await?;
        let turn = timeout(SHORTEST_WATCH, opening.lock()).await;
        let mut version = Box::pin(connection.current_version(&collection)).await?;
        drop(turn);
        loop {
            let (earliest_end, mut changes) =
                (Instant::now() + SHORTEST_WATCH, Box::pin(connection.changes(&collection, &version)).await?);
            match self.state.send_replace(State::Open) {
                State::Open => {}
                // Its subscribers have waited, and read nothing yet.
                State::Opening if started.elapsed() < OPENING_TIME / 2 => {}
                State::Opening | State::Interrupted | State::Failing { .. } => self.notify_all(),
            }
            while let Some((event, text)) = changes.next().await? {
                self.dispatch(&event, &text);
                version = event.object.metadata.resource_version;
            }
            sleep_until(earliest_end).await;
        }
    }

    fn dispatch(&self, Event { kind, object }: &Event, text: &[u8]) {
        let key = key(&object.metadata.namespace, &object.metadata.name);
        let concerned =
            Vec::from_iter(self.listeners.lock().range((key, 0)..=(key, u64::MAX)).map(|(_, entry)| entry.clone()));
        if concerned.is_empty() {
            return;
        }
        let event = json::parse(text);
        let sight = match &event {
            _ if *kind == EventKind::Deleted => Sight::Deleted,
            Ok(event) => Sight::Changed(&event["object"]["metadata"]),
            Err(_) => Sight::Unknown,
        };
        concerned.iter().for_each(|(listener, index)| listener.notify(*index, sight));
    }

    fn notify_all(&self) {
        self.listeners.lock().values().for_each(|(listener, index)| listener.notify(*index, Sight::Unknown));
    }
}
