//! `outfitter import`: other tools' add-ons as ManagedServices.

mod argocd;
mod cluster_stack;
mod fields;
mod flux;
mod report;
mod repository;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Source {
    /// Print ManagedServices that adopt what the Kustomizations and HelmReleases of a Flux repository have installed.
    Flux(repository::Flags),
    /// Print ManagedServices that adopt what the Applications and ApplicationSets of Argo CD have installed.
    Argocd(repository::Flags),
    /// Push the add-on charts of a Sovereign Cloud Stack directory, and print a ManagedService for them.
    ClusterStack(cluster_stack::Flags),
}

pub(crate) fn run(source: Source) -> Result<()> {
    match source {
        Source::Flux(flags) => flux::import(&flags.open()?)?.print(),
        Source::Argocd(flags) => argocd::import(&flags.open()?)?.print(),
        Source::ClusterStack(flags) => cluster_stack::run(flags),
    }
}
