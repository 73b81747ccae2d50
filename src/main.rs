//! The `outfitter` command.

mod kinds;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    Serve(serve::Flags),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(flags) => serve::run(flags),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", outfitter_apiserver::describe(&*error));
            ExitCode::FAILURE
        }
    }
}
