//! Child processes and directories that never outlive the lab.

mod child;
mod command;
mod guardian;
mod scratch;
mod usage;

pub use child::Process;
pub use command::{Command, Output};
pub use scratch::Scratch;

#[cfg(test)]
mod tests;
pub(crate) use usage::{children_named, cpu_time, memory};
