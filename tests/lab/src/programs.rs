//! The programs that Outfitter runs, as it finds them on PATH. Each run leaves a line.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::{Command, Scratch, tools};

pub struct Programs(Scratch);

impl Programs {
    /// The scripts use absolute paths and builtins only, because Outfitter gives its programs an empty environment.
    pub fn install() -> Self {
        let (home, tools) = (Scratch::new("programs"), tools());
        // This git is not where it was built to be.
        let helpers = tools.git.with_file_name("../libexec/git-core");
        let git_setup =
            if helpers.is_dir() { format!("export GIT_EXEC_PATH={}", shell_word(&helpers)) } else { String::new() };
        for (name, program, setup) in [
            ("helm", &tools.helm, ""),
            ("kustomize", &tools.kustomize, ""),
            ("git", &tools.git, &*git_setup),
            ("ssh", &tools.ssh, ""),
        ] {
            let (record, program) = (shell_word(&home.write(name, "")), shell_word(program));
            let script = format!("#!/bin/sh\n{setup}\nprintf '%s\\n' \"$*\" >>{record}\nexec {program} \"$@\"\n");
            fs::set_permissions(home.write(&format!("bin/{name}"), script), fs::Permissions::from_mode(0o755)).unwrap();
        }
        Self(home)
    }

    /// For PATH.
    pub fn path(&self) -> OsString {
        let mut path = OsString::from(self.0.path().join("bin"));
        path.extend([":".into(), std::env::var_os("PATH").unwrap_or_default()]);
        path
    }

    /// Any program, in `home`, with these first on its PATH.
    pub fn command(&self, program: impl AsRef<Path>, home: &Path) -> Command {
        Command::isolated(program.as_ref(), home).env("PATH", self.path())
    }

    /// The arguments of each run of a program.
    pub fn runs(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.0.path().join(name)).unwrap().lines().map(str::to_owned).collect()
    }
}

pub(crate) fn shell_word(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"))
}
