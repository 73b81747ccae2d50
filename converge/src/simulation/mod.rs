//! Random histories against the real queue, controllers, connections and guard, on a paused clock. The store, the network
//! and the driver are fakes. A seed fixes the history, and not the order in which tasks run.

mod driver;
mod history;
mod hub;
mod rules;
mod world;

use std::{
    sync::atomic::{AtomicU64, Ordering},
    thread,
};

use parking_lot::Mutex;
use tokio::{runtime::Builder, task::LocalSet};

use self::{history::History, world::Tally};

/// With `is_guarded` false, the controllers are given no limits, and are still judged by them.
fn run(seed: u64, is_guarded: bool) -> Result<Tally, String> {
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    LocalSet::new().block_on(&runtime, async { History::new(seed, is_guarded).run().await })
}

#[test]
fn no_history_removes_what_is_guarded_spreads_a_breaking_revision_or_fails_to_converge() {
    let setting = |name: &str, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let first = setting("OUTFITTER_FIRST_HISTORY", 0);
    let (next, end) = (AtomicU64::new(first), first + setting("OUTFITTER_HISTORIES", 300));
    let (total, failures) = (Mutex::new(Tally::new()), Mutex::new(Vec::new()));
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(seed) =
                    Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| *seed < end && failures.lock().len() < 5)
                {
                    match run(seed, true) {
                        Ok(tally) => tally
                            .into_iter()
                            .for_each(|(event, count)| *total.lock().entry(event).or_default() += count),
                        Err(failure) => failures.lock().push(format!("history {seed}: {failure}")),
                    }
                }
            });
        }
    });
    let (total, failures) = (total.into_inner(), failures.into_inner());
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    println!("{total:#?}");
    for event in
        ["approved prune", "approved uninstall", "cut off", "handed over", "kept", "restored", "unasked uninstall"]
    {
        assert!(total.contains_key(event), "no history had {event:?}");
    }
}

#[test]
fn without_its_limits_some_history_fails_for_each() {
    let mut unseen = vec!["uninstalled", "cut off"];
    for failure in (0..300).filter_map(|seed| run(seed, false).err()) {
        unseen.retain(|rule| !failure.lines().next().unwrap().contains(rule));
        if unseen.is_empty() {
            return;
        }
    }
    panic!("no history failed for {unseen:?}");
}
