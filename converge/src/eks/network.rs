//! The stack that has a cluster's network.

use outfitter_api::{EksStatus, Network, OWNER_MARK, Reason, brief_list};
use outfitter_cloud::{Account, StackState, Tags};
use outfitter_plan::{
    cloud::eks_stack_name,
    guard::Permit,
    network::{Stack, copy_to_status, stack_policy},
    short_hash,
};

use super::{
    decide::is_marked,
    pass::{Incomplete, Pass, failed, waiting},
};

impl Pass<'_> {
    /// Succeeds when the stack is as specified, or there is to be none.
    pub(super) async fn ensure_network(&mut self, account: &Account, has_cluster: bool) -> Result<(), Incomplete> {
        let Some(network) = &self.spec.settings.network else { return Ok(()) };
        let (wanted, name) = (Stack { eks: self.spec, network }, eks_stack_name(&self.spec.name));
        let attempt = short_hash(format!("{} {}", wanted.digest(), self.cluster.metadata.reconcile_at()), 20);
        let tags: Tags =
            self.spec.settings.tags.clone().into_iter().chain([(OWNER_MARK.into(), self.mark.clone())]).collect();
        let Some(live) = account.stack(&name).await? else {
            if has_cluster {
                return Err(failed(
                    Reason::NetworkFailed,
                    format!("the cluster exists, and its stack {name} does not"),
                ));
            }
            let zones =
                wanted.choose_zones(account.zones().await?).map_err(|why| failed(Reason::NetworkFailed, why))?;
            copy_to_status(&Tags::new(), &mut self.status);
            self.status.stack.clone_from(&name);
            self.record(None).await?;
            account.create_stack(&name, &wanted.template(&zones), &stack_policy(), &tags).await?;
            self.status.stack_attempt = attempt;
            return Err(at_work(&name, "CREATE_IN_PROGRESS"));
        };
        if !is_marked(&live.tags, &self.mark) {
            return Err(failed(Reason::NotOwned, format!("the stack {name} exists and is not this ManagedCluster's")));
        }
        self.status.stack.clone_from(&name);
        if !live.outputs.is_empty() {
            copy_to_status(&live.outputs, &mut self.status);
        }
        // Each try would make NAT gateways, which are paid for by the hour.
        let has_been_tried = self.status.stack_attempt == attempt;
        match live.state {
            StackState::Busy => Err(at_work(&name, &live.status)),
            StackState::Complete | StackState::UpdateFailed if wanted.is_current(&live.outputs) => Ok(()),
            StackState::CreateFailed if !has_been_tried => {
                #[expect(clippy::disallowed_methods, reason = "it was never made, so no cluster is on it")]
                account.delete_stack(&name).await?;
                Err(at_work(&name, "DELETE_IN_PROGRESS"))
            }
            StackState::Complete | StackState::UpdateFailed
                if live.state == StackState::Complete || !has_been_tried =>
            {
                check_fit(network, &self.status)?;
                self.unless_restored("updating its network")?;
                account.update_stack(&name, &wanted.template(&self.status.failure_domains), &tags).await?;
                self.status.stack_attempt = attempt;
                Err(at_work(&name, "UPDATE_IN_PROGRESS"))
            }
            state => {
                let way_on = match state {
                    StackState::Stuck | StackState::DeleteFailed => "mend it in CloudFormation",
                    _ => "to try again, change the spec or run `outfitter reconcile`",
                };
                let cause = account.stack_failure(&name).await?;
                Err(failed(Reason::NetworkFailed, format!("the stack {name} is {}: {cause}; {way_on}", live.status)))
            }
        }
    }

    /// Succeeds when it is gone. What others have left in the VPC is named, and never deleted.
    #[expect(clippy::disallowed_methods, reason = "it has a Permit")]
    pub(super) async fn delete_network(&mut self, account: &Account, _: Permit) -> Result<(), Incomplete> {
        let name = eks_stack_name(&self.spec.name);
        if self.spec.settings.network.is_none() && self.status.stack.is_empty() {
            return Ok(());
        }
        let Some(live) = account.stack(&name).await?.filter(|live| is_marked(&live.tags, &self.mark)) else {
            return Ok(());
        };
        if live.state == StackState::Busy {
            return Err(at_work(&name, &live.status));
        } else if !live.outputs.is_empty() {
            copy_to_status(&live.outputs, &mut self.status);
        }
        let EksStatus { vpc_id, security_group_ids, bastion, cidr, .. } = &self.status;
        let own = security_group_ids.values().chain(bastion.iter().map(|bastion| &bastion.instance_id));
        let own = Vec::from_iter(own.map(String::as_str));
        let occupants = if cidr.is_empty() { Vec::new() } else { account.occupants(vpc_id, &own).await? };
        if !occupants.is_empty() {
            return Err(failed(
                Reason::NetworkInUse,
                format!("{vpc_id} still has {}, which must be deleted first", brief_list(occupants)),
            ));
        }
        let failure =
            if live.state == StackState::DeleteFailed { Some(account.stack_failure(&name).await?) } else { None };
        account.delete_stack(&name).await?;
        Err(match failure {
            Some(cause) => failed(Reason::NetworkFailed, format!("the stack {name} cannot be deleted: {cause}")),
            None => at_work(&name, "DELETE_IN_PROGRESS"),
        })
    }
}

fn at_work(stack: &str, status: &str) -> Incomplete {
    let reason = [("CREATE", Reason::Creating), ("DELETE", Reason::Deleting)]
        .into_iter()
        .find(|(verb, _)| status.starts_with(verb));
    waiting(reason.map_or(Reason::Updating, |(_, reason)| reason), format!("the stack {stack} is {status}"))
}

/// Admission cannot refuse an edit that is made while the VPC is being created.
fn check_fit(network: &Network, EksStatus { cidr, failure_domains, .. }: &EksStatus) -> Result<(), Incomplete> {
    let zones = failure_domains.len();
    if network.cidr == *cidr && network.availability_zones as usize == zones {
        return Ok(());
    }
    Err(failed(
        Reason::NetworkFailed,
        format!("the VPC has the cidr {cidr} and {zones} zones, and is not replaced; put those back"),
    ))
}
