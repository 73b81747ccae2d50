//! What EKS would refuse is refused at admission.

use super::{
    AccessEntryType, AwsAccess, CUSTOM_AMI, Eks, EksAdoptPolicy, EksSettings, EksStatus, Management, Minor, NodeGroup,
    parse_cidr,
};
use crate::{FaultKind, Faults, names};

/// EKS allows 50, and two are Outfitter's.
const TAG_LIMIT: usize = 48;

pub(super) fn check_name<const LIMIT: usize>(name: &str) -> Result<(), String> {
    let fits = name.len() <= LIMIT
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|next| next.is_ascii_alphanumeric() || "-_".contains(next));
    fits.then_some(())
        .ok_or_else(|| format!("must be 1 to {LIMIT} letters, digits, '-' or '_', and start with a letter or digit"))
}

/// Checks each ARN that is given.
fn check_arns<'a>(path: &str, arns: impl IntoIterator<Item = &'a String>, faults: &mut Faults) {
    arns.into_iter().for_each(|arn| faults.check(path, arn, names::arn));
}

fn given(text: &String) -> Option<&String> {
    Some(text).filter(|text| !text.is_empty())
}

impl AwsAccess {
    pub(crate) fn validate(&self, faults: &mut Faults) {
        if let Some(secret) = &self.credentials_secret_ref {
            faults.check("spec.eks.credentialsSecretRef.name", &secret.name, names::dns_subdomain);
        }
        check_arns("spec.eks.assumeRoleARN", given(&self.assume_role_arn), faults);
    }
}

impl Eks {
    pub(crate) fn validate(&self, old: Option<&Self>, seen: Option<&EksStatus>, faults: &mut Faults) {
        const ADVICE: &str = "create another ManagedCluster";
        faults.check("spec.eks.region", &self.region, names::aws_region);
        faults.check("spec.eks.name", &self.name, check_name::<100>);
        faults.immutable("spec.eks.region", &self.region, old.map(|old| &old.region), ADVICE);
        faults.immutable("spec.eks.name", &self.name, old.map(|old| &old.name), ADVICE);
        self.access.validate(faults);
        if self.management == Management::Manage {
            self.settings.validate(faults);
            let old = old.filter(|old| old.management == Management::Manage).map(|old| &old.settings);
            old.zip(seen).inspect(|(old, seen)| self.settings.validate_network_change(old, seen, faults));
            self.settings.validate_change(old, seen.filter(|seen| !seen.arn.is_empty()), faults);
        } else {
            let [ours, unset] = [&self.settings, &EksSettings::default()].map(|settings| serde_json::json!(settings));
            for (field, _) in ours.as_object().into_iter().flatten().filter(|(field, value)| unset[field] != **value) {
                faults.add(FaultKind::Forbidden, format_args!("spec.eks.{field}"), "it needs management: Manage");
            }
        }
    }
}

impl EksSettings {
    /// Without any, a cluster can be adopted and not created.
    pub fn has_subnets(&self) -> bool {
        self.network.is_some() || !self.subnet_ids.is_empty()
    }

    fn validate(&self, faults: &mut Faults) {
        given(&self.version).inspect(|version| faults.check("spec.eks.version", version, str::parse::<Minor>));
        let may_create = self.adopt == EksAdoptPolicy::Never || self.has_subnets();
        self.validate_network(faults);
        if may_create || self.create_role {
            faults.exactly_one("spec.eks", &[("roleARN", !self.role_arn.is_empty()), ("createRole", self.create_role)]);
        }
        if may_create && self.network.is_none() && self.subnet_ids.len() < 2 {
            faults.add(
                FaultKind::Required,
                "spec.eks.subnetIDs",
                "EKS needs two subnets, in two availability zones; or give network",
            );
        }
        check_arns("spec.eks.roleARN", given(&self.role_arn), faults);
        check_arns("spec.eks.encryptionKeyARN", given(&self.encryption_key_arn), faults);
        if let Some(access) = &self.endpoint_access {
            access
                .public_cidrs
                .iter()
                .for_each(|cidr| faults.check("spec.eks.endpointAccess.publicCIDRs", cidr, parse_cidr));
            if !access.public && (!access.private || !access.public_cidrs.is_empty()) {
                faults.add(
                    FaultKind::Invalid,
                    "spec.eks.endpointAccess",
                    "without public, it needs private and no publicCIDRs",
                );
            }
        }
        if self.tags.len() > TAG_LIMIT {
            faults.add(FaultKind::Invalid, "spec.eks.tags", format_args!("there may be {TAG_LIMIT}"));
        }
        for (key, value) in &self.tags {
            faults.check("spec.eks.tags", key, |key| match key.chars().count() {
                _ if key.starts_with("aws:") || key.starts_with("outfitter.dev/") => Err("the prefix is reserved"),
                1..=128 if value.chars().count() <= 256 => Ok(()),
                _ => Err("a key has 1 to 128 characters, and a value at most 256"),
            });
        }
        for (index, entry) in self.access_entries.iter().enumerate() {
            let path = format!("spec.eks.accessEntries[{index}]");
            check_arns(&format!("{path}.principalARN"), [&entry.principal_arn], faults);
            check_arns(&format!("{path}.policyARNs"), &entry.policy_arns, faults);
            if entry.kind != AccessEntryType::Standard && !entry.groups.is_empty() {
                faults.add(FaultKind::Forbidden, format_args!("{path}.groups"), "EKS gives nodes their groups");
            }
            if entry.kind == AccessEntryType::Ec2Linux && !entry.policy_arns.is_empty() {
                faults.add(FaultKind::Forbidden, format_args!("{path}.policyARNs"), "the type EC2Linux takes none");
            }
        }
        for (index, identity) in self.pod_identities.iter().enumerate() {
            let path = format!("spec.eks.podIdentities[{index}]");
            faults.check(format_args!("{path}.namespace"), &identity.namespace, names::dns_label);
            faults.check(format_args!("{path}.serviceAccount"), &identity.service_account, names::dns_subdomain);
            check_arns(&format!("{path}.roleARN"), [&identity.role_arn], faults);
        }
        for (index, group) in self.node_groups.iter().enumerate() {
            group.validate(&format!("spec.eks.nodeGroups[{index}]"), faults);
        }
    }

    /// `seen` is there once the cluster is. Until then, a mistake in its settings can be mended.
    fn validate_change(&self, old: Option<&Self>, seen: Option<&EksStatus>, faults: &mut Faults) {
        let reached = match seen {
            Some(seen) => {
                Minor::of(&seen.version).max(seen.update.as_ref().and_then(|update| Minor::of(&update.version)))
            }
            None => old.and_then(|old| Minor::of(&old.version)),
        };
        let wanted =
            Minor::of(&self.version).filter(|wanted| old.is_none_or(|old| Minor::of(&old.version) != Some(*wanted)));
        if let Some((wanted, reached)) = wanted.zip(reached).filter(|(wanted, reached)| wanted < reached) {
            faults.add(
                FaultKind::Forbidden,
                "spec.eks.version",
                format_args!("EKS cannot downgrade from {reached} to {wanted}"),
            );
        }
        for (index, group) in self.node_groups.iter().enumerate() {
            // A group that exists keeps the image that it has.
            let exists = seen.and(old).is_some_and(|old| old.node_groups.iter().any(|it| it.name == group.name));
            if let (Err(why), false) = (group.ami(), exists) {
                faults.add(FaultKind::Invalid, format_args!("spec.eks.nodeGroups[{index}].instanceTypes"), why);
            }
        }
        let Some((old, seen)) = old.zip(seen) else { return };
        let fixed = [
            ("roleARN", self.role_arn != old.role_arn),
            ("createRole", self.create_role != old.create_role),
            ("subnetIDs", self.subnet_ids != old.subnet_ids),
            ("securityGroupIDs", self.security_group_ids != old.security_group_ids),
            ("bootstrapSelfManagedAddons", self.bootstrap_self_managed_addons != old.bootstrap_self_managed_addons),
            (
                "encryptionKeyARN",
                !seen.encryption_key_arn.is_empty()
                    && ![&old.encryption_key_arn, &seen.encryption_key_arn].contains(&&self.encryption_key_arn),
            ),
        ];
        for (field, _) in fixed.into_iter().filter(|(_, changed)| *changed) {
            faults.add(FaultKind::Invalid, format_args!("spec.eks.{field}"), "field is immutable: the cluster has it");
        }
        for (index, entry) in self.access_entries.iter().enumerate() {
            let before = old.access_entries.iter().find(|before| before.principal_arn == entry.principal_arn);
            let path = format!("spec.eks.accessEntries[{index}].type");
            faults.immutable(&path, &entry.kind, before.map(|before| &before.kind), "remove the entry first");
        }
        for (index, group) in self.node_groups.iter().enumerate() {
            let Some(before) = old.node_groups.iter().find(|before| before.name == group.name) else { continue };
            let [now, before] = [group, before].map(|group| serde_json::json!(group));
            for field in [
                "roleARN",
                "createRole",
                "instanceTypes",
                "amiType",
                "capacityType",
                "diskSize",
                "subnetIDs",
                "launchTemplate/id",
            ] {
                let [now, before] = [&now, &before].map(|group| group.pointer(&format!("/{field}")));
                let path = format!("spec.eks.nodeGroups[{index}].{}", field.replace('/', "."));
                faults.immutable(
                    &path,
                    &now,
                    Some(&before),
                    "give the node group another name, and a new one replaces it",
                );
            }
        }
    }
}

impl NodeGroup {
    fn validate(&self, path: &str, faults: &mut Faults) {
        faults.check(format_args!("{path}.name"), &self.name, check_name::<63>);
        faults.exactly_one(path, &[("roleARN", !self.role_arn.is_empty()), ("createRole", self.create_role)]);
        check_arns(&format!("{path}.roleARN"), given(&self.role_arn), faults);
        match &self.launch_template {
            Some(_) if self.disk_size > 0 => {
                faults.add(FaultKind::Forbidden, format_args!("{path}.diskSize"), "the launch template has the disk");
            }
            Some(template) if given(&template.version).is_some_and(|version| version.parse::<u32>().is_err()) => {
                faults.add(FaultKind::Invalid, format_args!("{path}.launchTemplate.version"), "must be a number");
            }
            None if self.ami_type == CUSTOM_AMI => {
                faults.add(FaultKind::Required, format_args!("{path}.launchTemplate"), "it has the image");
            }
            Some(_) | None => {}
        }
        if self.min_size > self.max_size {
            faults.add(
                FaultKind::Invalid,
                format_args!("{path}.minSize"),
                format_args!("must be at most maxSize, {}", self.max_size),
            );
        }
        let labels = self.labels.iter().map(|(key, value)| ("labels", key, value));
        for (field, key, value) in labels.chain(self.taints.iter().map(|taint| ("taints", &taint.key, &taint.value))) {
            faults.check(format_args!("{path}.{field}"), key, names::label_key);
            faults.check(format_args!("{path}.{field}"), value, names::label_value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mixed_instances_are_refused_only_in_a_group_that_is_yet_to_be_made() {
        let with_group = |name: &str| {
            let instance_types = vec!["g4dn.xlarge".into(), "m5.large".into()];
            EksSettings {
                node_groups: vec![NodeGroup { name: name.into(), instance_types, ..NodeGroup::default() }],
                ..EksSettings::default()
            }
        };
        for (name, is_refused) in [("old", false), ("new", true)] {
            let mut faults = Faults::default();
            with_group(name).validate_change(Some(&with_group("old")), Some(&EksStatus::default()), &mut faults);
            assert_eq!(format!("{faults:?}").contains("instanceTypes"), is_refused);
        }
    }
}
