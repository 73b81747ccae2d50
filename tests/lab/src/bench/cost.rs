//! What a piece of work takes, with every helm that runs for it.

use std::{
    thread,
    time::{Duration, Instant},
};

use super::table::MEGABYTE;
use crate::process::{children_named, cpu_time, cpu_time_of_children, proportional_memory};

#[derive(Clone, Copy)]
pub(super) enum Worker {
    /// That process, and its helms.
    Server(u32),
    /// The lab's own helms.
    Helms,
}

pub(super) struct Cost {
    pub(super) seconds: f64,
    pub(super) cpu_seconds: f64,
    pub(super) peak_megabytes: f64,
}

impl Cost {
    pub(super) fn of(worker: Worker, work: impl FnOnce() + Send) -> Self {
        let (parent, server) = match worker {
            Worker::Server(id) => (id, Some(id)),
            Worker::Helms => (std::process::id(), None),
        };
        let cpu = || cpu_time_of_children(parent) + server.map_or(Duration::ZERO, cpu_time);
        let (before, mut peak) = (cpu(), 0);
        let seconds = thread::scope(|scope| {
            let working = scope.spawn(|| timed(work));
            while !working.is_finished() {
                let ids = children_named(parent, "helm").into_iter().chain(server);
                peak = peak.max(ids.filter_map(proportional_memory).sum());
                thread::sleep(Duration::from_millis(100));
            }
            working.join().unwrap()
        });
        Self { seconds, cpu_seconds: (cpu() - before).as_secs_f64(), peak_megabytes: peak as f64 / MEGABYTE }
    }
}

pub(super) fn timed(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}
