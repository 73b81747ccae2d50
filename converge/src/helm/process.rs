//! Running helm: in an empty environment, with nothing secret in its arguments or on disk, and within limits.

use std::{
    ffi::OsString,
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, PermissionsExt},
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use outfitter_api::ReleaseRef;
use outfitter_plan::LayeredValues;
use parking_lot::Mutex;
use tokio::{process::Command, sync::Semaphore, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    child::{Process, failure, memory_file, path_of},
    lock,
    post_render::{self, Kept},
};
use crate::{
    StartError,
    addons::Attempt,
    connection::{Connection, for_helm, rebuild_kubeconfig},
    metrics::HELM_RUNS,
};

/// Bounds memory: a helm takes about 70 MB, even while it only waits for a hook.
const PROCESS_LIMIT: usize = 32;
/// Of those, how many may have hooks, which can wait for a stuck cluster until the timeout; and how many of these may be
/// retries. So stuck clusters always leave room for others.
const HOOKED_LIMIT: usize = 24;
const HOOKED_RETRY_LIMIT: usize = 8;
pub(super) const RENDER_PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct Helm {
    program: PathBuf,
    directory: PathBuf,
    processes: Arc<Semaphore>,
    hooked: Arc<Semaphore>,
    hooked_retries: Arc<Semaphore>,
    computing: Arc<Semaphore>,
    running: TaskTracker,
    stopping: CancellationToken,
    interrupted: Mutex<CancellationToken>,
}

/// One command line.
pub(super) struct Run<'a> {
    verb: &'static str,
    release: &'a ReleaseRef,
    timeout: Duration,
    has_hooks: bool,
    pub(super) arguments: Vec<OsString>,
    /// Flags whose value is a file, with its content.
    pub(super) files: Vec<(&'static str, String)>,
}

impl<'a> Run<'a> {
    pub(super) fn new(verb: &'static str, release: &'a ReleaseRef, timeout: Duration, has_hooks: bool) -> Self {
        let mut run = Self { verb, release, timeout, has_hooks, arguments: Vec::new(), files: Vec::new() };
        run.add([verb, &release.name])
            .add([format!("--namespace={}", release.namespace), format!("--timeout={}ms", timeout.as_millis())]);
        run
    }

    pub(super) fn add(&mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> &mut Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    pub(super) fn set_values(&mut self, values: &LayeredValues) {
        self.add(values.large_integers.iter().map(|assignment| format!("--set={assignment}")));
        self.files.push(("--values", values.merged.to_string()));
    }

    pub(super) fn keep_fields(&mut self, kept: &[Kept]) {
        self.add([format!("--post-renderer={}", post_render::PLUGIN)]);
        self.files.push(("--post-renderer-args", serde_json::to_string(kept).unwrap_or_default()));
    }
}

impl Helm {
    pub(crate) fn new(directory: &Path, post_render_command: &[String]) -> Result<Self, StartError> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let is_program =
            |file: &PathBuf| file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        let program = std::env::split_paths(&path).map(|folder| folder.join("helm")).find(is_program);
        let program = program.and_then(|program| std::path::absolute(program).ok()).ok_or(StartError::NoHelm)?;
        let prepare = || {
            ["home", "locks"].iter().try_for_each(|folder| fs::create_dir_all(directory.join(folder)))?;
            post_render::install_plugin(&directory.join("plugins"), post_render_command)?;
            directory.canonicalize()
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            program,
            directory: prepare().map_err(|cause| StartError::Directory { path: directory.into(), cause })?,
            processes: Semaphore::new(PROCESS_LIMIT).into(),
            hooked: Semaphore::new(HOOKED_LIMIT).into(),
            hooked_retries: Semaphore::new(HOOKED_RETRY_LIMIT).into(),
            computing: Semaphore::new((2 * cores).clamp(4, PROCESS_LIMIT / 2)).into(),
            running: TaskTracker::new(),
            stopping: CancellationToken::new(),
            interrupted: Mutex::default(),
        })
    }

    fn lock_path(&self, connection: &Connection, release: &ReleaseRef) -> PathBuf {
        lock::path(&self.directory.join("locks"), &connection.server, release)
    }

    /// Returns once no helm of ours is at work on the release.
    pub(super) async fn until_idle(&self, connection: &Connection, release: &ReleaseRef) {
        lock::until_free(&self.lock_path(connection, release)).await;
    }

    /// Fails with helm's own words, which may hold values. If the future is dropped, helm is wound down.
    pub(super) async fn run(&self, attempt: &Attempt<'_>, run: Run<'_>) -> Result<(), String> {
        let connection = attempt.connection;
        // The narrowest limit comes first, so that its queue does not fill the wider ones.
        let limits = [
            (&connection.helm_runs, true),
            (&self.hooked_retries, run.has_hooks && attempt.is_retry),
            (&self.hooked, run.has_hooks),
            (&self.processes, true),
        ];
        let mut permits = Vec::new();
        for (limit, applies) in limits {
            if applies {
                permits.push(limit.clone().acquire_owned().await);
            }
        }
        let computing = self.computing.clone().acquire_owned().await.ok();
        let (verb, interrupted) = (run.verb, self.interrupted.lock().clone());
        if self.stopping.is_cancelled() || interrupted.is_cancelled() {
            return std::future::pending().await;
        }
        let process = self.spawn(connection, &run).map_err(|error| format!("cannot run helm: {error}"))?;
        let unwanted = self.stopping.child_token();
        let _wind_down = unwanted.clone().drop_guard();
        // Helm's timeout holds for each of the hooks before, the wait, and the hooks after.
        let deadline = 3 * run.timeout + Duration::from_secs(60);
        let supervised = self.running.spawn(async move {
            let _permits = permits;
            let outcome = process.supervise(deadline, unwanted, interrupted, computing).await;
            HELM_RUNS
                .get_or_create(&[("verb", verb), ("outcome", if outcome.is_ok() { "success" } else { "failure" })])
                .inc();
            outcome
        });
        let outcome = supervised.await.unwrap_or_else(|error| Err(error.to_string()));
        // The cause may be the cluster, or the credentials.
        outcome.inspect_err(|_| connection.suspect())
    }

    /// What a run that changes nothing prints.
    pub(super) async fn output(&self, connection: Option<&Connection>, run: &Run<'_>) -> Result<Vec<u8>, String> {
        let _permit = self.computing.acquire().await;
        let kubeconfig =
            connection.map(|connection| rebuild_kubeconfig(&connection.sessions().borrow().config).to_string());
        let (mut command, _files) =
            self.command(run, kubeconfig.unwrap_or_default()).map_err(|error| format!("cannot run helm: {error}"))?;
        match timeout(run.timeout, command.stdin(Stdio::null()).output()).await {
            Ok(Ok(output)) if output.status.success() => Ok(output.stdout),
            Ok(Ok(output)) => Err(failure(output.status, &output.stderr)),
            Ok(Err(error)) => Err(format!("cannot run helm: {error}")),
            Err(_) => Err("helm did not finish, and was killed".into()),
        }
    }

    /// The files must stay open for as long as it runs.
    fn command(&self, run: &Run, kubeconfig: String) -> io::Result<(Command, Vec<File>)> {
        let mut command = Command::new(&self.program);
        command.args(&run.arguments);
        let mut files = Vec::new();
        for (flag, content) in run.files.iter().chain([&("--kubeconfig", kubeconfig)]) {
            let file = memory_file(content)?;
            command.arg(format!("{flag}={}", path_of(&file)));
            files.push(file);
        }
        let home = self.directory.join("home");
        command.env_clear().current_dir(&home).env("HOME", &home).env("HELM_PLUGINS", self.directory.join("plugins"));
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path))).envs([
            ("NO_COLOR", "1"),
            ("GOGC", "200"),
            ("GOMAXPROCS", "1"),
        ]);
        command.kill_on_drop(true);
        Ok((command, files))
    }

    fn spawn(&self, connection: &Connection, run: &Run) -> io::Result<Process> {
        let (mut sessions, token_file) = (connection.sessions(), memory_file("")?);
        let (kubeconfig, token) = for_helm(&sessions.borrow_and_update().config, &path_of(&token_file));
        token_file.write_all_at(token.as_bytes(), 0)?;
        let ((mut command, files), lock_path) =
            (self.command(run, kubeconfig.to_string())?, self.lock_path(connection, run.release));
        let child = command.stdin(lock::take(&lock_path)?).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        Ok(Process { child, lock_path, sessions, token_file, _files: files })
    }

    /// Starts no more, and returns when those that run have finished or failed cleanly.
    pub(crate) async fn stop(&self) {
        self.stopping.cancel();
        self.running.close();
        self.running.wait().await;
    }

    /// Ends those that run within seconds, and starts no more until `resume`.
    pub(crate) async fn interrupt(&self) {
        self.interrupted.lock().cancel();
        self.running.close();
        self.running.wait().await;
    }

    pub(crate) fn resume(&self) {
        *self.interrupted.lock() = CancellationToken::new();
    }
}
