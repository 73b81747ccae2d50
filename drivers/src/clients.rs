use std::sync::Arc;

use outfitter_remote::Hub;
use outfitter_sources::Sources;

use crate::{AwsAccounts, HelmCli, Renderings};

/// What drivers are built from. Each keeps what it needs.
pub struct Clients {
    pub hub: Arc<Hub>,
    pub sources: Sources,
    pub helm: Arc<HelmCli>,
    pub renderings: Renderings,
    pub aws_accounts: AwsAccounts,
}
