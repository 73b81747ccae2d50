//! Running a program.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use super::child::{Process, read_shared};

#[must_use = "a command does nothing until it is run"]
pub struct Command {
    inner: std::process::Command,
    timeout: Duration,
}

#[derive(Debug)]
pub struct Output {
    pub success: bool,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Command {
    /// Runs with the user's environment.
    pub(crate) fn new(program: &Path) -> Self {
        let mut inner = std::process::Command::new(program);
        inner.stdin(Stdio::null());
        Self { inner, timeout: Duration::from_secs(300) }
    }

    /// Runs in `home` and sees nothing of the user's environment but PATH: no kubeconfig, cache or proxy.
    pub fn isolated(program: &Path, home: &Path) -> Self {
        let mut command = Self::new(program);
        command.inner.env_clear().current_dir(home);
        command.env("HOME", home).env("TMPDIR", home).inherit("PATH")
    }

    pub(crate) fn inherit(self, variable: &str) -> Self {
        match std::env::var_os(variable) {
            Some(value) => self.env(variable, value),
            None => self,
        }
    }

    /// Adds arguments, split on whitespace.
    pub fn args(mut self, arguments: &str) -> Self {
        self.inner.args(arguments.split_whitespace());
        self
    }

    pub(crate) fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.inner.arg(argument);
        self
    }

    pub fn env(mut self, variable: &str, value: impl AsRef<OsStr>) -> Self {
        self.inner.env(variable, value);
        self
    }

    pub fn stdin(mut self, text: &str) -> Self {
        let input = unnamed_file();
        input.write_all_at(text.as_bytes(), 0).unwrap();
        self.inner.stdin(input);
        self
    }

    /// Runs to the end. Panics if that takes more than five minutes.
    #[track_caller]
    pub fn run(self) -> Output {
        match self.try_run() {
            Ok(output) => output,
            Err(error) => panic!("{error}"),
        }
    }

    /// The stdout of a run that must succeed.
    #[track_caller]
    pub fn ok(self) -> String {
        self.run_expecting(true).stdout
    }

    /// The stderr of a run that must fail.
    #[track_caller]
    pub fn fails(self) -> String {
        self.run_expecting(false).stderr
    }

    #[track_caller]
    pub fn spawn(self) -> Process {
        let output = unnamed_file();
        match self.start(output.try_clone().unwrap(), output) {
            Ok(process) => process,
            Err(error) => panic!("{error}"),
        }
    }

    /// Runs an installer, which may take long.
    pub(crate) fn install(self) -> anyhow::Result<()> {
        let description = self.describe();
        let output = self.timeout(Duration::from_secs(1800)).try_run().map_err(anyhow::Error::msg)?;
        anyhow::ensure!(output.success, "`{description}` failed:\n{}{}", output.stdout, output.stderr);
        Ok(())
    }

    pub(crate) fn try_run(self) -> Result<Output, String> {
        let (stderr, timeout) = (unnamed_file(), self.timeout);
        let process = self.start(unnamed_file(), stderr.try_clone().unwrap())?;
        let status = process.wait(timeout).map_err(|error| format!("{error}\n{}", read_shared(&stderr)))?;
        Ok(Output {
            success: status.success(),
            code: status.code(),
            stdout: process.output(),
            stderr: read_shared(&stderr),
        })
    }

    #[track_caller]
    fn run_expecting(self, success: bool) -> Output {
        let (description, output) = (self.describe(), self.run());
        let outcome = if output.success { "succeeded, but should fail" } else { "failed" };
        let Output { stdout, stderr, .. } = &output;
        assert!(output.success == success, "`{description}` {outcome}\n--- stdout\n{stdout}\n--- stderr\n{stderr}");
        output
    }

    fn start(mut self, stdout: File, stderr: File) -> Result<Process, String> {
        let description = self.describe();
        Process::start(self.inner.stderr(stderr), description, stdout)
            .map_err(|error| format!("cannot run `{}`: {error}", self.describe()))
    }

    fn describe(&self) -> String {
        let words = std::iter::once(self.inner.get_program()).chain(self.inner.get_args());
        words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
    }
}

/// Files stand in for pipes: they never fill up, and need no thread to drain them.
fn unnamed_file() -> File {
    tempfile::tempfile().expect("cannot make a temporary file")
}
