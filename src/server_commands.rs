//! The commands that need the server's code, and so Linux.

use std::path::PathBuf;

use crate::{POST_RENDER, agent, backup::restore, import, render, serve};

/// A write makes and drops hundreds of small JSON values, which is where glibc's allocator is slow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Load a backup into an empty store.
    Restore(restore::Flags),
    /// Check files, and print what each cluster would get. It needs no hub.
    Render(render::Flags),
    /// Turn another tool's add-ons into ManagedServices.
    #[command(subcommand)]
    Import(import::Source),
    /// Run the API server, and the loop that converges clusters.
    Serve(Box<serve::Flags>),
    /// Hold a tunnel from a cluster that can only dial out to its hub.
    Agent(agent::Flags),
    /// Run by helm to apply `patches` and `images`, and to keep the fields that `drift.ignore` names.
    #[command(name = POST_RENDER, hide = true)]
    PostRender { instructions: PathBuf },
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Restore(flags) => restore::run(flags),
            Self::Render(flags) => render::run(flags),
            Self::Import(source) => import::run(source),
            Self::Serve(flags) => serve::run(*flags),
            Self::Agent(flags) => agent::run(flags),
            Self::PostRender { instructions } => Ok(outfitter_drivers::post_render(&instructions)?),
        }
    }
}
