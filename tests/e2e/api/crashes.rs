//! Kills at random moments under concurrent writes. `OUTFITTER_CRASH_ROUNDS` sets how many.

use std::{
    collections::HashSet,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use rand::{
    RngExt, SeedableRng,
    distr::{Alphanumeric, SampleString},
    rngs::StdRng,
};
use serde_json::json;

use super::hub::*;

const WRITERS: u64 = 6;
const OBJECTS_EACH: usize = 4;

/// What an object may be after a kill: as it was last acknowledged, or as a write that got no answer left it.
#[derive(Default, Clone)]
struct Expectation {
    /// Its serial number and resourceVersion, if it exists.
    known: Option<(u64, u64)>,
    unanswered: Vec<Option<u64>>,
}

#[derive(Default)]
struct Ledger {
    revisions: Mutex<HashSet<u64>>,
    acknowledged: AtomicUsize,
    is_over: AtomicBool,
}

impl Ledger {
    fn highest(&self) -> u64 {
        self.revisions.lock().unwrap().iter().copied().max().unwrap_or(0)
    }

    fn note(&self, revision: u64, floor: u64) {
        assert!(
            self.revisions.lock().unwrap().insert(revision) && revision > floor,
            "the revision {revision} was used before"
        );
    }
}

struct Writer<'a> {
    space: &'a Space<'a>,
    api: outfitter_lab::Api,
    ledger: &'a Ledger,
    id: u64,
    expected: Vec<Expectation>,
}

impl Writer<'_> {
    /// Compares an object with what is expected of it. `None` while the server is down.
    fn verify(&mut self, index: usize) -> Option<()> {
        let reply = self.api.request("GET", &self.space.addons(&format!("/w{}-{index}", self.id))).try_send().ok()?;
        let found = (reply.code != 404).then(|| reply.ok()).map(|object| {
            (text(&object["metadata"]["labels"]["serial"]).parse().unwrap(), version(&object).parse().unwrap())
        });
        let Expectation { known, unanswered } = std::mem::take(&mut self.expected[index]);
        if found != known {
            assert!(
                unanswered.contains(&found.map(|(serial, _)| serial)),
                "{known:?} was acknowledged, and there is {found:?}"
            );
            found.inspect(|(_, revision)| self.ledger.note(*revision, 0));
        }
        self.expected[index].known = found;
        Some(())
    }

    fn write(&mut self, index: usize, serial: u64, random: &mut StdRng) -> Option<()> {
        let (name, floor) = (format!("w{}-{index}", self.id), self.ledger.highest());
        let (path, expected) = (self.space.addons(&format!("/{name}")), &mut self.expected[index]);
        // The large ones go to sled's blob files.
        let size = if random.random_ratio(1, 12) { 200_000 } else { 1000 };
        let object = with(
            with_values(&name, json!({"noise": Alphanumeric.sample_string(random, size)})),
            json!({"metadata": {"labels": {"serial": serial.to_string()}}}),
        );
        let (request, serial) = match expected.known {
            None => (self.api.request("POST", &self.space.addons("")).json(&object), Some(serial)),
            Some(_) if random.random_ratio(1, 5) => (self.api.request("DELETE", &path), None),
            Some((_, revision)) => (
                self.api
                    .request("PUT", &path)
                    .json(&with(object, json!({"metadata": {"resourceVersion": revision.to_string()}}))),
                Some(serial),
            ),
        };
        expected.unanswered.push(serial);
        let answer = request.try_send().ok()?.ok();
        *expected = Expectation {
            known: serial.map(|serial| (serial, version(&answer).parse().unwrap())),
            unanswered: Vec::new(),
        };
        expected.known.inspect(|(_, revision)| self.ledger.note(*revision, floor));
        self.ledger.acknowledged.fetch_add(1, Relaxed);
        Some(())
    }

    fn run(mut self) {
        let mut random = StdRng::seed_from_u64(self.id);
        for serial in (0..).take_while(|_| !self.ledger.is_over.load(Relaxed)) {
            let index = random.random_range(0..OBJECTS_EACH);
            if self.verify(index).and_then(|()| self.write(index, serial, &mut random)).is_none() {
                thread::sleep(Duration::from_millis(5));
            }
        }
        (0..OBJECTS_EACH).for_each(|index| until("the last look", || self.verify(index).is_some()));
    }
}

/// Ends the writers even if the test fails.
struct Over<'a>(&'a Ledger);

impl Drop for Over<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
    }
}

#[test]
fn no_acknowledged_write_is_lost_and_no_revision_is_used_twice() {
    let rounds = std::env::var("OUTFITTER_CRASH_ROUNDS").map_or(20, |rounds| rounds.parse().unwrap());
    let (hub, ledger, mut random) = (Hub::private(&[]), Ledger::default(), StdRng::seed_from_u64(0));
    let (space, server) = (hub.space(), &hub.server);
    thread::scope(|scope| {
        let _over = Over(&ledger);
        let writer = |id| Writer {
            space: &space,
            api: hub.direct(),
            ledger: &ledger,
            id,
            expected: vec![Expectation::default(); OBJECTS_EACH],
        };
        let writers: Vec<_> = (0..WRITERS).map(writer).map(|writer| scope.spawn(|| writer.run())).collect();
        let await_writes = |count: usize| {
            let goal = ledger.acknowledged.load(Relaxed) + count;
            server.wait_until("more writes", || {
                assert!(!writers.iter().any(|writer| writer.is_finished()), "a writer has failed");
                (ledger.acknowledged.load(Relaxed) >= goal).then_some(()).ok_or("too few".into())
            });
        };
        let mut start_up = Duration::from_millis(100);
        for _ in 0..rounds {
            await_writes(random.random_range(1..150));
            server.kill();
            // The store is opened early in the start-up, so early moments are favoured.
            server.spawn();
            thread::sleep(start_up.mul_f64(random.random::<f64>().powi(2)));
            server.kill();
            let started = Instant::now();
            server.spawn();
            await_writes(1);
            start_up = started.elapsed();
        }
    });
    let rewrites = server.logs().matches("rewrote the store").count();
    println!("{rounds} rounds, {} acknowledged writes, {rewrites} rewrites", ledger.acknowledged.load(Relaxed));
}
