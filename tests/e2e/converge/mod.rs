//! The loop, against real clusters and the real helm.

mod admission;
mod backup;
mod charts;
mod cluster_api;
mod clusters;
mod deadlines;
mod discovery;
mod drift;
mod eks;
mod fleet;
mod health;
mod import;
mod inputs;
mod metrics;
mod objects;
mod ownership;
mod package_controller;
mod removal;
mod replicas;
mod restarts;
mod safety;
mod stages;
mod sveltos;
mod truth;
mod values;
