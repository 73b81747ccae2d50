//! The loop, against real clusters and the real helm.

mod admission;
mod charts;
mod clusters;
mod drift;
mod fleet;
mod health;
mod objects;
mod ownership;
mod package_controller;
mod removal;
mod restarts;
mod sveltos;
mod values;
