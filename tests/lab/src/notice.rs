//! Telling whoever runs the tests.

use std::io::Write;

/// Prints a line that shows even if the test passes: the harness captures `eprintln`, but not this.
pub fn notice(message: &str) {
    std::io::stderr().write_all(format!("lab: {message}\n").as_bytes()).unwrap();
}
