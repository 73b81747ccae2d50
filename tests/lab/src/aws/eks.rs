//! The operations of EKS.

use serde_json::{Value, json};

use super::state::{ApiError, ApiResult, Call, State, with};

const ADMIN_POLICY: &str = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy";

fn invalid<T>(message: &str) -> Result<T, ApiError> {
    Err(("InvalidParameterException", message.into()))
}

fn minor(version: &Value) -> u32 {
    version.as_str().and_then(|version| version.strip_prefix("1.")?.parse().ok()).unwrap_or_default()
}

/// The members of the input that have these names.
fn pick(call: &Call, members: &[&str]) -> Value {
    members.iter().filter_map(|member| Some((*member, call.input.get(member)?.clone()))).collect()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl State {
    pub(super) fn perform(&mut self, call: &Call) -> ApiResult {
        let cluster = format!("{} {}{}", call.region, call.text("name"), call.text("clusterName"));
        match call.operation {
            "ListClusters" => return Ok(self.list(call, "clusters", call.region)),
            "CreateCluster" => return self.create_cluster(call, &cluster),
            "TagResource" | "UntagResource" => return self.retag(call),
            "DescribeAddonVersions" => return Ok(addon_versions(call)),
            _ => self.find(&cluster)?,
        };
        match call.operation {
            "DescribeUpdate" => Ok(json!({"update": self.find(&format!("update {}", call.text("updateId")))?})),
            operation if operation.contains("Nodegroup") => self.node_group(call, &cluster),
            operation if operation.contains("Addon") => self.addon(call, &cluster),
            operation if operation.contains("PodIdentity") => self.pod_identity(call, &cluster),
            operation if operation.contains("Access") => self.access_entry(call, &cluster),
            _ => self.cluster(call, &cluster),
        }
    }

    fn find(&self, resource: &str) -> ApiResult {
        self.resources.get(resource).cloned().ok_or(("ResourceNotFoundException", format!("there is no {resource}")))
    }

    /// The resource, if no change to it is under way.
    fn idle(&self, resource: &str) -> ApiResult {
        match self.transitions.iter().any(|transition| transition.resource == resource) {
            true => Err(("ResourceInUseException", format!("{resource} has an update in progress"))),
            false => self.find(resource),
        }
    }

    fn list(&mut self, call: &Call, member: &str, parent: &str) -> Value {
        call.page(member, self.names_below(parent).into_iter().map(Into::into).collect())
    }

    fn insert(&mut self, resource: &str, arn_member: &str, content: Value) -> Result<(), ApiError> {
        if self.resources.contains_key(resource) {
            return Err(("ResourceInUseException", format!("{resource} already exists")));
        }
        let (region, path) = resource.split_once(' ').unwrap();
        let arn = format!("arn:aws:eks:{region}:{}:cluster/{}", self.id, path.replace(' ', "/"));
        self.resources.insert(resource.into(), with(json!({arn_member: arn, "tags": {}}), content));
        Ok(())
    }

    fn retag(&mut self, call: &Call) -> ApiResult {
        let has_arn = |resource: &&mut Value| {
            resource.as_object().unwrap().values().any(|field| *field == call.input["resourceArn"])
        };
        let tags =
            &mut self.resources.values_mut().find(has_arn).ok_or(("NotFoundException", "no such ARN".into()))?["tags"];
        *tags = with(tags.take(), call.input["tags"].clone());
        tags.as_object_mut().unwrap().retain(|key, _| list(&call.input["tagKeys"]).all(|removed| removed != key));
        Ok(json!({}))
    }

    fn create_cluster(&mut self, call: &Call, cluster: &str) -> ApiResult {
        let role = format!("role {}", call.text("roleArn").rsplit('/').next().unwrap());
        if list(&call.input["resourcesVpcConfig"]["subnetIds"]).count() < 2 {
            return invalid("Subnets specified must be in at least two different AZs");
        } else if self.resources.contains_key(&role) && self.policies.get(&role).is_none_or(Vec::is_empty) {
            return invalid("the role lacks AmazonEKSClusterPolicy");
        }
        let network = json!({"vpcId": "vpc-1", "clusterSecurityGroupId": "sg-1", "endpointPublicAccess": true, "endpointPrivateAccess": false, "publicAccessCidrs": ["0.0.0.0/0"]});
        let mode = call.input["accessConfig"]["authenticationMode"].as_str().unwrap_or("CONFIG_MAP");
        let content = json!({"version": "1.34", "resourcesVpcConfig": with(network, call.input["resourcesVpcConfig"].clone()), "accessConfig": {"authenticationMode": mode}});
        self.insert(
            cluster,
            "arn",
            with(content, pick(call, &["name", "version", "roleArn", "logging", "encryptionConfig", "tags"])),
        )?;
        if mode != "CONFIG_MAP" {
            let entry = format!("{cluster} entry {}", call.principal);
            self.insert(&entry, "accessEntryArn", json!({}))?;
            self.policies.insert(entry, vec![ADMIN_POLICY.into()]);
        }
        let (endpoint, authority) = &self.plane;
        let ready = json!({"endpoint": endpoint, "certificateAuthority": {"data": authority}, "identity": {"oidc": {"issuer": "https://oidc.invalid/1"}}});
        Ok(json!({"cluster": self.begin(call, cluster, "CREATING", ready)}))
    }

    fn cluster(&mut self, call: &Call, cluster: &str) -> ApiResult {
        if call.operation == "DescribeCluster" {
            return Ok(json!({"cluster": self.find(cluster)?}));
        }
        let (live, groups) = (self.idle(cluster)?, self.names_below(&format!("{cluster} nodegroup")));
        let (status, outcome) = match call.operation {
            "DeleteCluster" if live["deletionProtection"] == true => {
                return Err(("InvalidRequestException", "Deletion protection is enabled".into()));
            }
            "DeleteCluster" if groups.is_empty() => {
                return Ok(json!({"cluster": self.begin(call, cluster, "DELETING", Value::Null)}));
            }
            "DeleteCluster" => return Err(("ResourceInUseException", "Cluster has nodegroups attached".into())),
            "UpdateClusterVersion" => {
                let lags = |group: &String| {
                    self.resources[&format!("{cluster} nodegroup {group}")]["version"] != live["version"]
                };
                if minor(&call.input["version"]) != minor(&live["version"]) + 1 || groups.iter().any(lags) {
                    return invalid("only the next minor version is supported, once the node groups have this one");
                }
                ("UPDATING", pick(call, &["version"]))
            }
            "AssociateEncryptionConfig" if live["encryptionConfig"].is_null() => {
                ("UPDATING", pick(call, &["encryptionConfig"]))
            }
            // The cluster stays ACTIVE, so only the update's id or a 409 tells of it.
            "UpdateClusterConfig" => {
                let mut wanted = pick(call, &["logging", "resourcesVpcConfig", "accessConfig", "deletionProtection"]);
                let [(member, value)] = &mut wanted.as_object_mut().unwrap().iter_mut().collect::<Vec<_>>()[..] else {
                    return invalid("Only one type of update can be allowed.");
                };
                let merged = if value.is_object() { with(live[*member].clone(), value.take()) } else { value.take() };
                if merged == live[*member] {
                    return invalid("No changes needed");
                }
                ("ACTIVE", json!({member.as_str(): merged}))
            }
            _ => return invalid("not supported"),
        };
        Ok(json!({"update": self.begin(call, cluster, status, outcome)}))
    }

    fn node_group(&mut self, call: &Call, cluster: &str) -> ApiResult {
        let group = format!("{cluster} nodegroup {}", call.text("nodegroupName"));
        let outcome = match call.operation {
            "ListNodegroups" => return Ok(self.list(call, "nodegroups", group.trim_end())),
            "DescribeNodegroup" => return Ok(json!({"nodegroup": self.find(&group)?})),
            "CreateNodegroup" => {
                let content = pick(
                    call,
                    &[
                        "nodegroupName",
                        "nodeRole",
                        "amiType",
                        "capacityType",
                        "diskSize",
                        "launchTemplate",
                        "subnets",
                        "instanceTypes",
                        "scalingConfig",
                        "labels",
                        "taints",
                        "tags",
                    ],
                );
                self.insert(
                    &group,
                    "nodegroupArn",
                    with(json!({"version": self.idle(cluster)?["version"], "createdAt": self.changes.len()}), content),
                )?;
                return Ok(json!({"nodegroup": self.begin(call, &group, "CREATING", json!({}))}));
            }
            "DeleteNodegroup" => {
                return self
                    .idle(&group)
                    .map(|_| json!({"nodegroup": self.begin(call, &group, "DELETING", Value::Null)}));
            }
            "UpdateNodegroupVersion"
                if [&self.idle(cluster)?["version"], &self.find(&group)?["version"]]
                    .contains(&&call.input["version"]) =>
            {
                pick(call, &["version", "launchTemplate"])
            }
            "UpdateNodegroupVersion" if call.input["version"].is_null() => pick(call, &["launchTemplate"]),
            "UpdateNodegroupConfig" => {
                let (live, [labels, taints]) = (self.find(&group)?, [&call.input["labels"], &call.input["taints"]]);
                let mut kept = with(with(json!({}), live["labels"].clone()), labels["addOrUpdateLabels"].clone());
                kept.as_object_mut()
                    .unwrap()
                    .retain(|key, _| list(&labels["removeLabels"]).all(|removed| removed != key));
                let is_touched = |old: &Value| {
                    list(&taints["removeTaints"])
                        .chain(list(&taints["addOrUpdateTaints"]))
                        .any(|it| it["key"] == old["key"])
                };
                let taints: Vec<_> = list(&live["taints"])
                    .filter(|old| !is_touched(old))
                    .chain(list(&taints["addOrUpdateTaints"]))
                    .collect();
                json!({"labels": kept, "taints": taints, "scalingConfig": with(live["scalingConfig"].clone(), call.input["scalingConfig"].clone())})
            }
            _ => return invalid("a node group takes its own version, or the control plane's"),
        };
        self.idle(&group)?;
        Ok(json!({"update": self.begin(call, &group, "UPDATING", outcome)}))
    }

    fn addon(&mut self, call: &Call, cluster: &str) -> ApiResult {
        let addon = format!("{cluster} addon {}", call.text("addonName"));
        let mut settings = pick(call, &["addonName", "addonVersion", "serviceAccountRoleArn"]);
        // Equal values come back in another spelling.
        if let Ok(values) = serde_json::from_str::<Value>(call.text("configurationValues")) {
            settings["configurationValues"] = format!("{values:#}").into();
        }
        // The model has no member that shows this.
        settings["owner"] = call.text("resolveConflicts").into();
        match call.operation {
            "DescribeAddon" => Ok(json!({"addon": self.find(&addon)?})),
            "CreateAddon" if call.text("resolveConflicts") == "PRESERVE" => invalid("PRESERVE is for updates"),
            "CreateAddon" => {
                self.idle(cluster)?;
                self.insert(&addon, "addonArn", with(settings, pick(call, &["tags"])))?;
                Ok(json!({"addon": self.begin(call, &addon, "CREATING", json!({}))}))
            }
            "UpdateAddon" => self
                .idle(cluster)
                .and(self.idle(&addon))
                .map(|_| json!({"update": self.begin(call, &addon, "UPDATING", settings)})),
            _ => self.find(&addon).map(|_| json!({"addon": self.begin(call, &addon, "DELETING", Value::Null)})),
        }
    }

    fn pod_identity(&mut self, call: &Call, cluster: &str) -> ApiResult {
        let id = format!("{}{}{}", call.text("associationId"), call.text("namespace"), call.text("serviceAccount"));
        let identity = format!("{cluster} identity {id}");
        let given = pick(call, &["namespace", "serviceAccount", "roleArn", "tags"]);
        match call.operation {
            "ListPodIdentityAssociations" => {
                let ids = self.names_below(identity.trim_end()).into_iter();
                return Ok(call.page("associations", ids.map(|id| json!({"associationId": id})).collect()));
            }
            "CreatePodIdentityAssociation" => {
                self.insert(&identity, "associationArn", with(given, json!({"associationId": id})))?
            }
            "UpdatePodIdentityAssociation" => {
                _ = self.resources.insert(identity.clone(), with(self.find(&identity)?, given))
            }
            "DeletePodIdentityAssociation" => {
                return self.find(&identity).inspect(|_| _ = self.resources.remove(&identity)).map(|_| json!({}));
            }
            _ => {}
        }
        Ok(json!({"association": self.find(&identity)?}))
    }

    fn access_entry(&mut self, call: &Call, cluster: &str) -> ApiResult {
        let entry = format!("{cluster} entry {}", call.text("principalArn"));
        match call.operation {
            _ if self.find(cluster)?["accessConfig"]["authenticationMode"] == "CONFIG_MAP" => {
                return Err((
                    "InvalidRequestException",
                    "the cluster's authentication mode takes no access entries".into(),
                ));
            }
            "ListAccessEntries" => return Ok(self.list(call, "accessEntries", entry.trim_end())),
            "CreateAccessEntry" => {
                let given = pick(call, &["principalArn", "kubernetesGroups", "type", "tags"]);
                let groups = call.text("type").starts_with("EC2").then_some(["system:nodes"]);
                self.insert(&entry, "accessEntryArn", with(given, json!({"kubernetesGroups": groups})))?
            }
            _ => {}
        }
        let (live, policies) = (self.find(&entry)?, self.policies.entry(entry.clone()).or_default());
        match call.operation {
            "DescribeAccessEntry" => return Ok(json!({"accessEntry": live})),
            "ListAssociatedAccessPolicies" => {
                return Ok(call.page(
                    "associatedAccessPolicies",
                    policies.iter().map(|policy| json!({"policyArn": policy})).collect(),
                ));
            }
            "AssociateAccessPolicy" => policies.push(call.text("policyArn").into()),
            "DisassociateAccessPolicy" => policies.retain(|policy| policy != call.text("policyArn")),
            "UpdateAccessEntry" => _ = self.resources.insert(entry, with(live, pick(call, &["kubernetesGroups"]))),
            "DeleteAccessEntry" => _ = (self.resources.remove(&entry), self.policies.remove(&entry)),
            _ => {}
        }
        Ok(json!({}))
    }
}

/// For Kubernetes 1.N, every add-on has `v1.N.0-eksbuild.` 2 (the default), 9 and 10, on more than one page.
fn addon_versions(call: &Call) -> Value {
    let kubernetes = call.text("kubernetesVersion");
    let offer = |build: u32| {
        let fit = json!({"clusterVersion": kubernetes, "defaultVersion": build == 2});
        json!({"addonName": call.text("addonName"), "addonVersions": [{"addonVersion": format!("v{kubernetes}.0-eksbuild.{build}"), "compatibilities": [fit]}]})
    };
    call.page("addons", [9, 10, 2].map(offer).into())
}
