//! Reads what EKS holds, and puts it back.

use outfitter_lab::AwsAccount;
use serde_json::{Value, json};

use super::addresses::{self, HOST};
use crate::{
    released::{Entries, fields, without},
    with,
};

pub(super) const REGION: &str = "eu-west-1";

/// `things` are named as the lab names them. The CA is left out, since it is of this run.
pub(super) fn read<'a>(account: &AwsAccount, things: impl IntoIterator<Item = &'a str>) -> Entries {
    let read = |thing: &str| (thing.into(), without(&account.get(thing), &["certificateAuthority"]));
    things.into_iter().map(read).collect()
}

pub(super) fn restore(account: &AwsAccount, recorded: &Entries) {
    for (thing, content) in recorded {
        match thing.split(' ').collect::<Vec<_>>()[..] {
            [_, cluster] => create_cluster(account, cluster, json!({})),
            [_, cluster, "addon", name] => {
                account.by_hand(REGION, "CreateAddon", json!({"clusterName": cluster, "addonName": name}));
            }
            [_, cluster, "nodegroup", name] => {
                account.by_hand(REGION, "CreateNodegroup", json!({"clusterName": cluster, "nodegroupName": name}));
            }
            _ => panic!("{thing} cannot be restored"),
        }
        fields(content).for_each(|(field, value)| account.set(thing, field, value.clone()));
    }
    // For an add-on's role, users of the release made it by hand.
    account.put(&format!("provider arn:aws:iam::{}:oidc-provider/oidc.invalid/1", account.id), json!({"xml": ""}));
}

/// A cluster of which Outfitter's user is an administrator.
pub(super) fn create_cluster(account: &AwsAccount, name: &str, tags: Value) {
    let (network, access) = (json!({"subnetIds": ["subnet-a", "subnet-b"]}), json!({"authenticationMode": "API"}));
    let cluster = json!({"name": name, "resourcesVpcConfig": network, "accessConfig": access, "tags": tags});
    account.by_hand(REGION, "CreateCluster", cluster);
    let entry = json!({"clusterName": name, "principalArn": format!("arn:aws:iam::{}:user/outfitter", account.id)});
    let policy = json!({"policyArn": "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"});
    account.by_hand(REGION, "CreateAccessEntry", entry.clone());
    account.by_hand(REGION, "AssociateAccessPolicy", with(entry, policy));
    fix_endpoint(account, name);
}

pub(super) fn fix_endpoint(account: &AwsAccount, cluster: &str) {
    account.set(&format!("{REGION} {cluster}"), "endpoint", format!("https://{HOST}:{}", addresses::EKS).into());
}
