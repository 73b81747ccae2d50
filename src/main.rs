//! The `outfitter` command.

mod backup;
mod client;
mod etcd;
mod import;
mod kinds;
mod render;
mod serve;

use std::{
    io::{ErrorKind, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::client::{
    approve,
    control::{self, Order},
    history, plan, print_error, rollback, status, versions, wait,
};

/// A write makes and drops hundreds of small JSON values, which is where glibc's allocator is slow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const POST_RENDER: &str = "post-render";

/// Keeps add-ons installed on a fleet of Kubernetes clusters.
#[derive(Parser)]
#[command(name = "outfitter", version)]
enum Command {
    /// Run the API server, and the loop that converges clusters.
    Serve(Box<serve::Flags>),
    /// Show each cluster's components, and what to do about each problem.
    Status(status::Flags),
    /// Show what applying ManagedServices would change. It exits with 0 for no change, 1 for a change and 2 for an error.
    Plan(plan::Flags),
    /// Check files, and print what each cluster would get. It needs no hub.
    Render(render::Flags),
    /// Follow services until they have reached their clusters. It fails if one cannot go on by itself.
    Wait(wait::Flags),
    /// Show held removals and manual waves, and release them.
    Approve(approve::Flags),
    /// List a service's revisions, or compare two.
    History(history::Flags),
    /// Pin a service to an earlier revision, or release it. It shows the plan, and asks.
    Rollback(rollback::Flags),
    /// Show which versions of each chart run where, and the newest that there is.
    Versions(versions::Flags),
    /// Stop all work on a service, but deletion.
    Suspend(control::Flags),
    /// Let a suspended service go on.
    Resume(control::Flags),
    /// Ask repositories again, check every object, and retry what has failed.
    Reconcile(control::Flags),
    /// Save every object of a running server, at one moment, to a file.
    Backup(backup::Flags),
    /// Load a backup into an empty store.
    Restore(backup::restore::Flags),
    /// Turn another tool's add-ons into ManagedServices.
    #[command(subcommand)]
    Import(import::Source),
    /// Print a shell's completion script.
    Completion { shell: clap_complete::Shell },
    /// Run by helm to apply `patches` and `images`, and to keep the fields that `drift.ignore` names.
    #[command(name = POST_RENDER, hide = true)]
    PostRender { instructions: PathBuf },
}

fn post_render_command() -> Result<Vec<String>> {
    Ok(vec![std::env::current_exe()?.to_string_lossy().into(), POST_RENDER.into()])
}

fn main() -> ExitCode {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let is_plugin =
        std::env::args_os().next().is_some_and(|program| program.as_encoded_bytes().ends_with(b"kubectl-outfitter"));
    let matches = Command::command().bin_name(if is_plugin { "kubectl outfitter" } else { "outfitter" }).get_matches();
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let failure = if matches!(command, Command::Plan(_)) { plan::ERROR_CODE.into() } else { ExitCode::FAILURE };
    run(command).unwrap_or_else(|error| {
        // Such as into `head`.
        if error.downcast_ref::<std::io::Error>().is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) {
            print_error(&error);
        }
        failure
    })
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Serve(flags) => serve::run(*flags)?,
        Command::Status(flags) => status::run(flags)?,
        Command::Plan(flags) => return plan::run(flags),
        Command::Render(flags) => render::run(flags)?,
        Command::Wait(flags) => wait::run(flags)?,
        Command::Approve(flags) => approve::run(flags)?,
        Command::History(flags) => history::run(flags)?,
        Command::Rollback(flags) => rollback::run(flags)?,
        Command::Versions(flags) => versions::run(flags)?,
        Command::Suspend(flags) => control::run(Order::Suspend, flags)?,
        Command::Resume(flags) => control::run(Order::Resume, flags)?,
        Command::Reconcile(flags) => control::run(Order::Reconcile, flags)?,
        Command::Backup(flags) => backup::run(flags)?,
        Command::Restore(flags) => backup::restore::run(flags)?,
        Command::Import(source) => import::run(source)?,
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "outfitter", &mut script);
            std::io::stdout().write_all(&script)?;
        }
        Command::PostRender { instructions } => outfitter_drivers::post_render(&instructions)?,
    }
    Ok(ExitCode::SUCCESS)
}
