//! A running program.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::watchdog::Watchdog;
use crate::wait::{back_off, eventually};

/// A program in a process group of its own. The whole group is killed on drop, or when this process ends.
pub struct Process {
    description: String,
    child: Mutex<Child>,
    output: File,
    watchdog: Watchdog,
}

impl Process {
    /// The program joins the group of a watchdog that already runs, so it is never unguarded.
    pub(super) fn start(command: &mut std::process::Command, description: String, output: File) -> io::Result<Self> {
        let watchdog = Watchdog::start("kill -s KILL 0", &[]);
        let child = command.process_group(watchdog.group().as_raw_pid()).stdout(output.try_clone()?).spawn()?;
        Ok(Self { description, child: Mutex::new(child), output, watchdog })
    }

    /// All that it has printed so far, on stdout and stderr.
    pub fn output(&self) -> String {
        read_shared(&self.output)
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.lock().id()
    }

    pub(crate) fn tail(&self) -> String {
        let output = self.output();
        let lines: Vec<_> = output.lines().collect();
        lines[lines.len().saturating_sub(60)..].join("\n")
    }

    /// Like `eventually`, but shows the program's output, and gives up at once if it exits.
    #[track_caller]
    pub(crate) fn wait_until(&self, what: &str, mut check: impl FnMut() -> Result<(), String>) {
        eventually(what, || {
            if let Some(status) = self.status() {
                panic!("`{}` ended with {status}:\n{}", self.description, self.tail());
            }
            check().map_err(|error| format!("{error}\n{}", self.tail()))
        });
    }

    fn status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().unwrap()
    }

    pub(crate) fn wait(&self, timeout: Duration) -> Result<ExitStatus, String> {
        let start = Instant::now();
        loop {
            match self.status() {
                Some(status) => return Ok(status),
                None if start.elapsed() < timeout => back_off(start),
                None => return Err(format!("`{}` still runs after {timeout:?}:\n{}", self.description, self.tail())),
            }
        }
    }

    /// Signals the program alone, unless it has ended.
    pub(crate) fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        if let Ok(None) = child.try_wait() {
            _ = kill_process(Pid::from_child(&child), signal);
        }
    }

    /// Signals the program and its children.
    pub(crate) fn signal_group(&self, signal: Signal) {
        kill_process_group(self.watchdog.group(), signal).unwrap();
    }

    /// Kills the program and its children, and waits for the program.
    pub(crate) fn kill_group(&self) {
        self.watchdog.kill_group();
        let mut child = self.child.lock();
        // It may have left the group.
        _ = child.kill();
        _ = child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill_group();
    }
}

/// Reads a file without moving the offset that we share with its writer.
pub(super) fn read_shared(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
