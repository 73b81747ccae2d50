//! Cleaning up after a process that cannot: statics are never dropped, and SIGKILL runs no code.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

/// A shell that leads a new process group and runs a script when its pipe from us closes, which is when we die.
/// Dropping it kills the group instead.
pub(super) struct Watchdog(Child);

impl Watchdog {
    pub(super) fn start(script: &str, arguments: &[&OsStr]) -> Self {
        let shell = Command::new("/bin/sh")
            .args(["-c", &format!("trap '' HUP INT TERM; read -r _; {script}"), "lab-watchdog"])
            .args(arguments)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Self(shell.expect("cannot run /bin/sh"))
    }

    /// The id cannot pass to a stranger, because the shell is reaped only on drop.
    pub(super) fn group(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    pub(super) fn kill_group(&self) {
        _ = kill_process_group(self.group(), Signal::KILL);
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.kill_group();
        _ = self.0.wait();
    }
}
