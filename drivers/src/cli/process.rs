//! A helm process, from its start until it has ended.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::{fd::AsRawFd, unix::fs::FileExt},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use outfitter_remote::Session;
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::AsyncReadExt,
    process::Child,
    sync::{OwnedSemaphorePermit, watch},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

/// A helm that has run this long is waiting rather than computing, and no longer keeps another from starting.
const COMPUTING_TIME: Duration = Duration::from_secs(5);
/// How long a helm that is no longer needed may go on, and then how long it has to record its failure.
const GRACE: Duration = Duration::from_secs(10);
const STDERR_LIMIT: u64 = 256 << 10;
/// The time to record a failure after the Lease is lost. Another replica starts no sooner than five seconds later.
const INTERRUPT_GRACE: Duration = Duration::from_secs(3);

/// A file that is never on disk, and goes with this process.
pub(super) fn memory_file(content: &str) -> io::Result<File> {
    let mut file = File::from(rustix::fs::memfd_create("outfitter", rustix::fs::MemfdFlags::CLOEXEC)?);
    file.write_all(content.as_bytes())?;
    Ok(file)
}

pub(super) fn path_of(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

pub(super) struct Process {
    pub(super) child: Child,
    pub(super) lock_path: PathBuf,
    pub(super) sessions: watch::Receiver<Arc<Session>>,
    pub(super) token_file: File,
    pub(super) _files: Vec<File>,
}

impl Process {
    pub(super) async fn supervise(
        self,
        deadline: Duration,
        unwanted: CancellationToken,
        interrupted: CancellationToken,
        computing: Option<OwnedSemaphorePermit>,
    ) -> Result<(), String> {
        let Self { mut child, lock_path, mut sessions, token_file, _files } = self;
        let (id, stderr) = (child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)), child.stderr.take());
        let finish = async {
            let mut text = Vec::new();
            if let Some(mut stderr) = stderr {
                (&mut stderr).take(STDERR_LIMIT).read_to_end(&mut text).await?;
                tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await?;
            }
            Ok::<_, io::Error>((child.wait().await?, text))
        };
        // On this signal helm records a failure, where a kill would leave the release pending.
        let terminate = || id.map(|id| kill_process(id, Signal::TERM));
        let wind_down = async {
            let _ = timeout(deadline, unwanted.cancelled()).await;
            sleep(GRACE).await;
            terminate();
            sleep(GRACE).await;
        };
        let interrupt = async {
            interrupted.cancelled().await;
            terminate();
            sleep(INTERRUPT_GRACE).await;
        };
        let renew_token = async {
            sleep(COMPUTING_TIME).await;
            drop(computing);
            // Helm reads its token again about once a minute.
            while sessions.changed().await.is_ok() {
                let (_, token) = sessions.borrow_and_update().kubeconfig_with_token_file("");
                let _ =
                    token_file.write_all_at(token.as_bytes(), 0).and_then(|()| token_file.set_len(token.len() as u64));
            }
            std::future::pending().await
        };
        let outcome = tokio::select! {
            ended = finish => match ended {
                Ok((status, _)) if status.success() => Ok(()),
                Ok((status, text)) => Err(failure(status, &text)),
                Err(error) => Err(format!("cannot follow helm: {error}")),
            },
            () = wind_down => Err("helm did not finish, and was killed".into()),
            () = interrupt => Err("helm was killed, since this replica no longer leads".into()),
            never = renew_token => never,
        };
        let _ = child.kill().await;
        let _ = fs::remove_file(lock_path);
        outcome
    }
}

pub(super) fn failure(status: std::process::ExitStatus, stderr: &[u8]) -> String {
    error_in(&String::from_utf8_lossy(stderr)).unwrap_or_else(|| format!("helm ended with {status}"))
}

/// Helm's error, without the warnings before it.
fn error_in(stderr: &str) -> Option<String> {
    let lines: Vec<_> = stderr.lines().skip_while(|line| !line.starts_with("Error: ")).collect();
    let text = if lines.is_empty() { stderr.to_owned() } else { lines.join("\n") };
    let text = ["Error: ", "INSTALLATION FAILED: ", "UPGRADE FAILED: "]
        .iter()
        .fold(text.trim(), |text, prefix| text.trim_start_matches(prefix));
    (!text.is_empty()).then(|| format!("helm: {text}"))
}
