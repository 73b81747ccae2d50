//! Running git, kustomize and helm: in an empty environment, with nothing secret on disk, and within limits.

use std::{
    fs::{File, Permissions},
    io::{self, Write},
    os::{
        fd::AsRawFd,
        unix::{fs::PermissionsExt, process::ExitStatusExt},
    },
    path::Path,
    process::Stdio,
    time::Duration,
};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, prlimit};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
};

const TIMEOUT: Duration = Duration::from_secs(600);
const MEMORY_LIMIT: u64 = 4 << 30;
const FILE_LIMIT: u64 = 1 << 30;
pub(crate) const OUTPUT_LIMIT: u64 = 64 << 20;
const STDERR_LIMIT: u64 = 64 << 10;

/// A file that is never on disk, and goes when this is dropped.
pub struct MemoryFile(pub File);

impl MemoryFile {
    pub fn new(content: impl AsRef<[u8]>) -> io::Result<Self> {
        let mut file = File::from(rustix::fs::memfd_create("outfitter", rustix::fs::MemfdFlags::CLOEXEC)?);
        file.write_all(content.as_ref())?;
        file.set_permissions(Permissions::from_mode(0o600))?;
        Ok(Self(file))
    }

    /// By which a child can open it.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd())
    }
}

/// The first `limit` bytes. The rest is read and dropped.
pub async fn read_start(pipe: Option<impl AsyncRead + Unpin>, limit: u64) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    if let Some(mut pipe) = pipe {
        (&mut pipe).take(limit).read_to_end(&mut text).await?;
        tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await?;
    }
    Ok(text)
}

/// The program of that name on PATH, at home in `directory`.
pub(crate) fn command(program: &str, directory: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().current_dir(directory).env("HOME", directory).env("TMPDIR", directory);
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
}

/// What it prints. Fails with its own words.
pub(crate) async fn output(command: &mut Command) -> Result<Vec<u8>, String> {
    let name = command.as_std().get_program().to_string_lossy().into_owned();
    let run = async {
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
        let id = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound)?;
        for (resource, limit) in [(Resource::Data, MEMORY_LIMIT), (Resource::Fsize, FILE_LIMIT)] {
            let limit = Some(getrlimit(resource).maximum.map_or(limit, |own| own.min(limit)));
            prlimit(Some(id), resource, Rlimit { current: limit, maximum: limit })?;
        }
        let (stdout, stderr) =
            (read_start(child.stdout.take(), OUTPUT_LIMIT + 1), read_start(child.stderr.take(), STDERR_LIMIT));
        tokio::try_join!(stdout, stderr, child.wait())
    };
    match tokio::time::timeout(TIMEOUT, run).await {
        Err(_) => Err(format!("{name} has not finished after {TIMEOUT:?}")),
        Ok(Err(error)) => Err(format!("cannot run {name}: {error}")),
        Ok(Ok((.., status))) if status.signal() == Some(Signal::XFSZ.as_raw()) => {
            Err(format!("{name} would write more than {} MiB", FILE_LIMIT >> 20))
        }
        Ok(Ok((_, stderr, status))) if !status.success() => {
            let stderr = String::from_utf8_lossy(&stderr);
            // Warnings come before the error.
            let error = stderr.split_once("Error: ").map_or(stderr.trim(), |(_, error)| error.trim());
            Err(if error.is_empty() { format!("{name} ended with {status}") } else { format!("{name}: {error}") })
        }
        Ok(Ok((stdout, ..))) if stdout.len() as u64 > OUTPUT_LIMIT => {
            Err(format!("{name} prints more than {} MiB", OUTPUT_LIMIT >> 20))
        }
        Ok(Ok((stdout, ..))) => Ok(stdout),
    }
}
