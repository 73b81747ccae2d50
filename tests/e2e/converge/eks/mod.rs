//! EKS, against the lab's fake, whose clusters are a real control plane.

mod addons;
mod control_plane;
mod cross_checks;
mod deletion;
mod lifecycle;
mod network;
mod nodes;
mod policy;

use outfitter_lab::AwsAccount;
use serde_json::{Value, json};

use super::fleet::{AWS, Fleet, Hub, assert_mentions, text, until, with};

const REGION: &str = "eu-west-1";
const ROLE: &str = "arn:aws:iam::111122223333:role/given";

/// A namespace whose ManagedCluster `one` is to be in an AWS account of its own.
struct Cloud {
    fleet: Fleet,
    account: AwsAccount,
}

/// The input of CreateCluster.
pub(super) fn cluster_input(name: &str, more: Value) -> Value {
    with(json!({"name": name, "roleArn": ROLE, "resourcesVpcConfig": {"subnetIds": ["subnet-a", "subnet-b"]}}), more)
}

fn managed(changes: Value) -> Value {
    let eks = json!({"management": "Manage", "region": REGION, "credentialsSecretRef": {"name": "aws"}, "subnetIDs": ["subnet-a", "subnet-b"]});
    let role = if changes["createRole"] == true { json!({}) } else { json!({"roleARN": ROLE}) };
    json!({"metadata": {"labels": {"name": "one"}}, "spec": {"eks": with(with(eks, role), changes)}})
}

/// All that a cluster in an empty account needs.
fn from_nothing(changes: Value) -> Value {
    let eks = json!({"region": REGION, "credentialsSecretRef": {"name": "aws"}, "network": {}, "bastion": {}, "nodeGroups": [{"name": "main"}]});
    json!({"metadata": {"labels": {"name": "one"}}, "spec": {"eks": with(eks, changes)}})
}

impl Cloud {
    fn new() -> Self {
        Self::on(Fleet::in_cloud())
    }

    fn alone(flags: &[&str]) -> Self {
        Self::on(Fleet::empty(Hub::start(&[&["--aws-endpoint-url", &AWS.url()], flags].concat())))
    }

    fn on(fleet: Fleet) -> Self {
        let account = AWS.account();
        fleet.secret("aws", account.credentials());
        Self { fleet, account }
    }

    fn name(&self) -> String {
        format!("{}_one", self.fleet.namespace)
    }

    /// The fake's name for the cluster, or for something below it.
    fn thing(&self, below: &str) -> String {
        format!("{REGION} {} {below}", self.name()).trim_end().into()
    }

    fn get(&self, below: &str) -> Value {
        self.account.get(&self.thing(below))
    }

    fn by_hand(&self, operation: &str, input: Value) {
        self.account.by_hand(REGION, operation, with(json!({"clusterName": self.name()}), input));
    }

    fn manage(&self, changes: Value) {
        self.fleet.apply_object("mcl/one", managed(changes)).ok();
    }

    fn converge(&self, changes: Value) {
        self.manage(changes);
        self.fleet.await_reason("mcl/one", "Connected");
    }

    /// The changes in AWS that `act` leads to before it returns.
    fn changes_by(&self, act: impl FnOnce()) -> Vec<String> {
        let known = self.account.changes().len();
        act();
        self.account.changes().split_off(known)
    }

    fn token(&self) -> String {
        let kubeconfig: Value = serde_json::from_str(&self.fleet.secret_value("one-kubeconfig")).unwrap();
        text(&kubeconfig["users"][0]["user"]["token"]).into()
    }

    /// An object of this namespace on the EKS cluster.
    fn live(&self, object: &str) -> outfitter_lab::Reply {
        AWS.plane.api().get(&self.fleet.path(object))
    }
}

fn eks_addon(name: &str, changes: Value) -> Value {
    json!({"name": name, "eksAddon": with(json!({"name": name}), changes)})
}

fn node_group(name: &str, changes: Value) -> Value {
    with(json!({"name": name, "roleARN": ROLE}), changes)
}

fn accepts(token: &str) -> bool {
    AWS.plane.api_as(token).get("/api/v1/namespaces/default").code == 200
}
