use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::Signal;

use crate::{Command, Process, Scratch, eventually};

const PLAY_THE_VICTIM: &str = "OUTFITTER_LAB_VICTIM";

fn shell(script: &str) -> Command {
    Command::new(Path::new("/bin/sh")).arg("-c").arg(script)
}

fn announced(process: &Process, label: &str) -> String {
    eventually(label, || {
        let output = process.output();
        let value = output.split_once(label).and_then(|(_, rest)| rest.split_once('\n'));
        value.map(|(value, _)| value.to_owned()).ok_or(output.clone())
    })
}

/// A shell with a child of its own, and the ids of both.
fn family() -> (Process, String) {
    let process = shell("sleep 600 & echo ids=$$ $!; wait").spawn();
    let ids = announced(&process, "ids=");
    (process, ids)
}

fn wait_for_the_end_of(ids: &str) {
    for id in ids.split(' ') {
        eventually("a process to end", || match std::fs::read_to_string(format!("/proc/{id}/stat")) {
            Ok(stat) if !stat.contains(") Z ") => Err(stat),
            _ => Ok(()),
        });
    }
}

#[test]
fn dropping_a_process_kills_its_children_too() {
    let (process, ids) = family();
    drop(process);
    wait_for_the_end_of(&ids);
}

#[test]
fn nothing_survives_a_sigkill_of_the_test() {
    if std::env::var_os(PLAY_THE_VICTIM).is_some() {
        let (scratch, (process, ids)) = (Scratch::new("victim"), family());
        println!("ids={ids}\nfile={}", scratch.write("some/file", "").display());
        process.wait(Duration::from_secs(120)).unwrap();
        return;
    }
    let victim = Command::new(&std::env::current_exe().unwrap())
        .args("--nocapture nothing_survives_a_sigkill_of_the_test")
        .env(PLAY_THE_VICTIM, "1")
        .spawn();
    let (ids, file) = (announced(&victim, "ids="), PathBuf::from(announced(&victim, "file=")));
    assert!(file.exists());

    victim.signal(Signal::KILL);

    wait_for_the_end_of(&ids);
    let directory = file.ancestors().nth(2).unwrap();
    eventually("the directory to go", || if directory.exists() { Err("it exists".into()) } else { Ok(()) });
}

#[test]
fn a_command_has_input_two_outputs_and_a_timeout() {
    let output = shell("cat; echo $WORD >&2; exit 3").stdin("in").env("WORD", "err").run();
    assert_eq!((output.success, output.stdout.as_str(), output.stderr.as_str()), (false, "in", "err\n"));
    assert!(shell("sleep 600").timeout(Duration::ZERO).try_run().unwrap_err().contains("still runs"));
}
