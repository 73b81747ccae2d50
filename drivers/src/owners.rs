//! Whose a thing is, when it carries a mark that is not ours.

use futures::future::BoxFuture;
use outfitter_api::{Cause, Reason};
use outfitter_plan::Identity;

pub trait Owners: Sync {
    /// Names the component that has this mark and still wants the thing, if there is one.
    fn holder<'a>(&'a self, mark: &'a str, thing: &'a Identity) -> BoxFuture<'a, Result<Option<String>, Cause>>;
}

/// The conflict, if the thing is another component's. No policy adopts it then.
pub(crate) async fn taken(owners: &dyn Owners, mark: Option<&str>, thing: Identity) -> Result<Option<Cause>, Cause> {
    let Some(mark) = mark else { return Ok(None) };
    let conflict = |holder| {
        Cause::new(Reason::NotOwned, format!("{thing} belongs to {holder}; remove it there, or choose another name"))
    };
    Ok(owners.holder(mark, &thing).await?.map(conflict))
}

/// Where there is no store.
pub struct NoOwners;

impl Owners for NoOwners {
    fn holder<'a>(&'a self, _: &'a str, _: &'a Identity) -> BoxFuture<'a, Result<Option<String>, Cause>> {
        Box::pin(std::future::ready(Ok(None)))
    }
}
