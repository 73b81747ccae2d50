//! Helm releases, whichever driver installs them. Helm's records are read directly, so only a change starts a process.

mod content;
mod handle;
mod history;
mod ownership;
mod record;
mod render;
mod resolve;
mod uninstall;

#[cfg(test)]
pub(crate) use self::content::tests::released_samples;
pub(crate) use self::{
    content::ReleaseContent,
    handle::Release,
    history::{History, NameTaken, REJECTED_LABEL, REVISION_LABEL, Revision},
    ownership::{adopt, not_owned},
    record::{RESOURCE_POLICY, Record, is_of_another},
    render::{preview, render},
    resolve::resolve,
    uninstall::uninstall,
};
