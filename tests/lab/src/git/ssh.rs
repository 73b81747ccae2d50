//! OpenSSH's server for a Git repository. It runs in a user namespace, where there is a user `git`.

use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;

use super::GitRepository;
use crate::{Command, Port, Process, Scratch, tools};

pub struct SshServer {
    _process: Process,
    port: Port,
    folder: PathBuf,
    home: Scratch,
}

impl SshServer {
    pub fn start(repository: &GitRepository) -> Self {
        let (home, port, beside_ssh) = (Scratch::new("sshd"), Port::reserve(), |path| tools().ssh.with_file_name(path));
        for key in ["host", "user"] {
            Command::isolated(&beside_ssh("ssh-keygen"), home.path())
                .args("-q -t ed25519 -N")
                .arg("")
                .args("-f")
                .arg(key)
                .ok();
        }
        let (root, path) = (home.path().display(), repository.state.programs.path());
        let mut config = format!(
            "ListenAddress 127.0.0.1:{}\nHostKey {root}/host\nAuthorizedKeysFile {root}/user.pub\nPidFile none\nStrictModes no\n\
             PerSourcePenalties no\nAcceptEnv GIT_PROTOCOL\nForceCommand PATH='{}' git upload-pack '{}'\n",
            port.number,
            path.display(),
            repository.folder().display(),
        );
        // This sshd is not where it was built to be.
        for (option, helper) in
            [("SshdSessionPath", "../libexec/sshd-session"), ("SshdAuthPath", "../libexec/sshd-auth")]
        {
            config.extend(beside_ssh(helper).canonicalize().map(|helper| format!("{option} {}\n", helper.display())));
        }
        home.write("passwd", format!("git:x:1000:1000::{root}:/bin/sh\n"));
        let process = Command::isolated("unshare".as_ref(), home.path())
            .args("--map-root-user --mount sh -c")
            .arg(r#"mount --bind passwd /etc/passwd && exec unshare --map-user=1000 --map-group=1000 "$0" -D -e -f "$1""#)
            .arg(beside_ssh("sshd"))
            .arg(home.write("config", config))
            .spawn();
        process.wait_until("sshd to listen", || {
            TcpStream::connect(("127.0.0.1", port.number)).map(drop).map_err(|error| error.to_string())
        });
        Self { _process: process, port, folder: repository.folder(), home }
    }

    pub fn url(&self) -> String {
        format!("ssh://git@localhost:{}{}", self.port.number, self.folder.display())
    }

    /// What a Secret needs to have.
    pub fn login(&self) -> serde_json::Value {
        let read = |name| fs::read_to_string(self.home.path().join(name)).unwrap();
        serde_json::json!({"identity": read("user"), "known_hosts": format!("[localhost]:{} {}", self.port.number, read("host.pub"))})
    }
}
