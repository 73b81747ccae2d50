//! Child processes and directories that never outlive the lab.

mod child;
mod command;
mod guardian;
mod scratch;

pub use child::Process;
pub use command::{Command, Output};
pub use scratch::Scratch;

#[cfg(test)]
mod tests;
