//! The loop, against real clusters and the real helm.

mod admission;
mod charts;
mod cluster_api;
mod clusters;
mod discovery;
mod drift;
mod eks;
mod fleet;
mod health;
mod import;
mod objects;
mod ownership;
mod package_controller;
mod removal;
mod restarts;
mod safety;
mod stages;
mod sveltos;
mod values;
