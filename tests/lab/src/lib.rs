//! Real control planes, chart sources and the server itself on loopback, for the tests and the demo.
//!
//! Every call blocks and every handle is `Send + Sync`. Whatever a handle started ends when it is dropped, or else when
//! this process ends, however that happens. Linux only.

#![allow(clippy::panic, clippy::unwrap_used, reason = "a lab that cannot be set up fails the test that asked for it")]

mod aks;
mod api;
mod authority;
mod aws;
mod charts;
mod control_plane;
mod crds;
mod demo;
mod http_server;
mod kubelet;
mod outfitter;
mod port;
mod process;
mod registration;
mod reply;
mod sveltos;
mod tools;
mod wait;

#[cfg(test)]
mod tests;

pub use aks::Aks;
pub use api::{Api, Request};
pub use authority::{Authority, Identity};
pub use aws::{Aws, AwsAccount, Moto};
pub use charts::{Chart, ChartRepository, OciRegistry};
pub use control_plane::ControlPlane;
pub use demo::Demo;
pub use http_server::{BlackHole, HttpServer};
pub use kubelet::Kubelet;
pub use outfitter::Outfitter;
pub use port::{Port, refused_url};
pub use process::{Command, Output, Process, Scratch};
pub use reply::{Reply, Watch};
pub use sveltos::Sveltos;
pub use tools::{Tools, tools};
pub use wait::eventually;
