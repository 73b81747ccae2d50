//! The `outfitter` command.

mod import;
mod kinds;
mod serve;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};

const POST_RENDER: &str = "post-render";

/// Keeps add-ons installed on a fleet of Kubernetes clusters.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the API server, and the loop that converges clusters.
    Serve(Box<serve::Flags>),
    /// Turn another tool's add-ons into a ManagedService.
    #[command(subcommand)]
    Import(import::Source),
    /// Run by helm during an upgrade, to keep the fields that `drift.ignore` names.
    #[command(name = POST_RENDER, hide = true)]
    PostRender { instructions: PathBuf },
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(flags) => serve::run(*flags),
        Command::Import(source) => import::run(source),
        Command::PostRender { instructions } => outfitter_converge::post_render(&instructions).map_err(Into::into),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", outfitter_apiserver::describe(&*error));
            ExitCode::FAILURE
        }
    }
}
