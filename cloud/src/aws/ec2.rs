//! What is read of EC2. All that is written there is a stack's.

use roxmltree::Node;

use super::{
    Account,
    query::{Service::Ec2, items, text},
};
use crate::Result;

impl Account {
    /// The name and the ID of each. Local Zones are left out.
    pub async fn zones(&self) -> Result<Vec<(String, String)>> {
        let fields = [
            ("Filter.1.Name", "state"),
            ("Filter.1.Value.1", "available"),
            ("Filter.2.Name", "zone-type"),
            ("Filter.2.Value.1", "availability-zone"),
        ];
        let read = |page: Node| {
            items(page, "availabilityZoneInfo").map(|zone| (text(zone, "zoneName"), text(zone, "zoneId"))).collect()
        };
        self.call(Ec2, "DescribeAvailabilityZones", &fields, read).await
    }

    /// What keeps a VPC from being deleted, beside its NAT gateways and the instances and security groups in `own`.
    pub async fn occupants(&self, vpc: &str, own: &[&str]) -> Result<Vec<String>> {
        let fields = [("Filter.1.Name", "vpc-id"), ("Filter.1.Value.1", vpc)];
        let interface = |item: Node| {
            let [id, kind, instance, description] =
                ["networkInterfaceId", "interfaceType", "instanceId", "description"].map(|name| text(item, name));
            match description.strip_prefix("ELB ") {
                _ if kind.starts_with("nat") || own.contains(&instance.as_str()) => None,
                Some(balancer) => Some(format!("the load balancer {balancer}")),
                None if !instance.is_empty() => Some(format!("the instance {instance}")),
                None => Some(format!("the network interface {id} ({description})")),
            }
        };
        let group = |item: Node| {
            let [id, name] = ["groupId", "groupName"].map(|name| text(item, name));
            (name != "default" && !own.contains(&id.as_str())).then(|| format!("the security group {id} ({name})"))
        };
        let mut all = self
            .list(Ec2, "DescribeNetworkInterfaces", &fields, |page| {
                items(page, "networkInterfaceSet").filter_map(interface).collect()
            })
            .await?;
        all.sort();
        all.dedup();
        all.extend(
            self.list(Ec2, "DescribeSecurityGroups", &fields, |page| {
                items(page, "securityGroupInfo").filter_map(group).collect()
            })
            .await?,
        );
        Ok(all)
    }
}
