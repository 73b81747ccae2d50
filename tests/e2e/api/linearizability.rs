//! Histories of concurrent clients, checked against a model of two objects with compare-and-swap.

use std::{
    sync::atomic::{AtomicI64, Ordering},
    thread,
};

use outfitter_lab::{Api, Etcd, Outfitter};
use porcupine_rs::{Model, Operation, check_operations};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use super::hub::*;

/// An object's resourceVersion, if it exists.
type Version = Option<u64>;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Step {
    /// A get, or an event of a watch.
    Saw(usize, Version),
    Listed([Version; 2]),
    Changed {
        object: usize,
        from: Version,
        to: Version,
    },
    Refused {
        object: usize,
        from: Version,
    },
}

#[derive(Clone)]
struct Objects;

impl Model for Objects {
    /// The objects, and the highest version so far.
    type State = ([Version; 2], Version);
    type Op = Step;
    type Metadata = ();

    fn init() -> Self::State {
        Default::default()
    }

    fn step(&(mut objects, highest): &Self::State, step: &Step) -> (bool, Self::State) {
        let is_legal = match *step {
            Step::Saw(object, version) => objects[object] == version,
            Step::Listed(versions) => objects == versions,
            Step::Refused { object, from } => objects[object] != from,
            Step::Changed { object, from, to } => {
                std::mem::replace(&mut objects[object], to) == from && (to.is_none() || to > highest)
            }
        };
        (is_legal, (objects, highest.max(objects[0]).max(objects[1])))
    }
}

/// When it was asked for, when it was answered, and what happened.
type Timed = (i64, i64, Step);

/// Each of `watches` must have every change once, in an order that the model allows, and none before it happened.
fn is_linearizable(calls: &[Timed], watches: &[Vec<Timed>]) -> bool {
    let check = |history: &[Timed]| {
        let operation = |&(call_time, return_time, op): &Timed| Operation::<Objects> {
            client_id: None,
            call_time,
            return_time,
            op,
            metadata: None,
        };
        check_operations(&history.iter().map(operation).collect::<Vec<_>>())
    };
    let changes: Vec<_> = calls.iter().filter(|(.., step)| matches!(step, Step::Changed { .. })).collect();
    let mut history = calls.to_vec();
    for events in watches {
        let (mut versions, mut replay) = ([None; 2], Vec::new());
        for (&(_, received, event), position) in events.iter().zip(0..) {
            let Step::Saw(object, to) = event else { return false };
            let change = Step::Changed { object, from: std::mem::replace(&mut versions[object], to), to };
            let Some((asked, ..)) = changes.iter().find(|(asked, _, step)| *step == change && *asked < received) else {
                return false;
            };
            history.push((*asked, received, event));
            replay.push((2 * position, 2 * position + 1, change));
        }
        if events.len() != changes.len() || !check(&replay) {
            return false;
        }
    }
    check(&history)
}

#[test]
fn the_checker_rejects_bad_histories() {
    let change = |from, to| Step::Changed { object: 0, from, to };
    let good = [(0, 1, change(None, Some(1))), (2, 5, change(Some(1), Some(2))), (3, 4, Step::Saw(0, Some(1)))];
    let events = [(0, 1, Step::Saw(0, Some(1))), (0, 6, Step::Saw(0, Some(2)))];
    assert!(is_linearizable(&good, &[events.into()]));
    for (fault, call) in [
        ("a stale read", Step::Saw(0, Some(1))),
        ("a stale list", Step::Listed([Some(1), None])),
        ("a lost update", change(Some(1), Some(3))),
        ("a revision used again", change(Some(2), Some(1))),
        ("a false conflict", Step::Refused { object: 0, from: Some(2) }),
    ] {
        assert!(!is_linearizable(&[&good[..], &[(6, 7, call)]].concat(), &[]), "{fault}");
    }
    for (fault, watch) in [
        ("a gap", vec![events[1]]),
        ("a repeat", vec![events[0], events[0]]),
        ("disorder", vec![events[1], events[0]]),
        ("an early event", vec![events[0], (0, 1, events[1].2)]),
    ] {
        assert!(!is_linearizable(&good, &[watch]), "{fault}");
    }
}

fn now() -> i64 {
    static CLOCK: AtomicI64 = AtomicI64::new(0);
    CLOCK.fetch_add(1, Ordering::SeqCst)
}

fn version_of(object: &Value) -> Version {
    object["metadata"]["resourceVersion"].as_str().and_then(|version| version.parse().ok())
}

fn client(space: &Space, servers: &[Api], seed: u64) -> Vec<Timed> {
    let (mut random, mut known) = (StdRng::seed_from_u64(seed), [None; 2]);
    let mut call = |serial: usize| {
        let (api, object) = (&servers[random.random_range(0..servers.len())], random.random_range(0..2));
        let (path, from, asked) = (space.addons(&format!("/{object}")), known[object], now());
        let body = with(
            labelled(&object.to_string(), &format!("s{seed}-{serial}")),
            json!({"metadata": {"resourceVersion": from.map(|from: u64| from.to_string())}}),
        );
        let written = |reply: outfitter_lab::Reply| match reply.code {
            404 | 409 => Step::Refused { object, from },
            _ => Step::Changed { object, from, to: version_of(&reply.ok()) },
        };
        let step = match (random.random_range(0..10), from) {
            (0..3, _) => Step::Saw(
                object,
                Some(api.get(&path)).filter(|reply| reply.code != 404).and_then(|reply| version_of(&reply.ok())),
            ),
            (3..5, _) => {
                let list = api.get(&space.addons("")).ok();
                Step::Listed(["0", "1"].map(|name| {
                    items(&list["items"]).iter().find(|item| item["metadata"]["name"] == name).and_then(version_of)
                }))
            }
            (_, None) => written(api.post(&space.addons(""), &body)),
            (5, Some(from)) => written(
                api.request("DELETE", &path)
                    .json(&json!({"preconditions": {"resourceVersion": from.to_string()}}))
                    .send(),
            ),
            _ => written(api.put(&path, &body)),
        };
        match step {
            Step::Saw(_, version) | Step::Changed { to: version, .. } => known[object] = version,
            Step::Listed(versions) => known = versions,
            Step::Refused { .. } => {}
        }
        (asked, now(), step)
    };
    (0..80).map(&mut call).collect()
}

fn check_histories(hub: &Hub, servers: &[Api]) {
    for round in 0..5 {
        let space = &hub.space();
        let (calls, watches) = thread::scope(|scope| {
            let watch = |api: &Api| {
                let events = api.request("GET", &space.addons("?watch=1")).watch();
                let timed = |event: Value| {
                    let object = text(&event["object"]["metadata"]["name"]).parse().ok()?;
                    Some((
                        0,
                        now(),
                        Step::Saw(object, version_of(&event["object"]).filter(|_| event["type"] != "DELETED")),
                    ))
                };
                scope.spawn(move || events.map_while(timed).collect::<Vec<_>>())
            };
            let watchers: Vec<_> = servers.iter().map(watch).collect();
            let clients: Vec<_> =
                (0..5).map(|index| scope.spawn(move || client(space, servers, 5 * round + index))).collect();
            let calls: Vec<_> = clients.into_iter().flat_map(|client| client.join().unwrap()).collect();
            space.create("end");
            (calls, watchers.into_iter().map(|watcher| watcher.join().unwrap()).collect::<Vec<_>>())
        });
        assert!(
            watches[0].len() > 20 && calls.iter().any(|(.., step)| matches!(step, Step::Refused { .. })),
            "too little happened"
        );
        assert!(is_linearizable(&calls, &watches), "{calls:?}\n{watches:?}");
    }
}

#[test]
fn sled_is_linearizable() {
    check_histories(Hub::shared(), &[Hub::shared().direct()]);
}

#[test]
fn two_replicas_on_etcd_are_linearizable() {
    let etcd = Etcd::start();
    let hub = Hub::private(&["--etcd-servers", &etcd.url()]);
    let second = Outfitter::start(&hub.plane, crate::binary(), &["--api-only", "--etcd-servers", &etcd.url()]);
    check_histories(&hub, &[hub.direct(), second.direct().with_token("admin")]);
    etcd.kill();
    assert_eq!(["/livez", "/readyz"].map(|path| second.direct().get(path).code), [200, 503]);
}
