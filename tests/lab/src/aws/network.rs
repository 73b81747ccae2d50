//! The operations of CloudFormation and EC2. A stack makes nothing, and makes its outputs up.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::state::{Call, State};

/// An object becomes elements, and each entry of a list an element called `item`.
fn xml(value: &Value, item: &str) -> String {
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| format!("<{name}>{}</{name}>", xml(value, item))).collect()
        }
        Value::Array(entries) => entries.iter().map(|entry| format!("<{item}>{}</{item}>", xml(entry, item))).collect(),
        text => text.as_str().unwrap_or_default().replace('&', "&amp;").replace('<', "&lt;"),
    }
}

fn outputs(template: &Value) -> Value {
    let value = |value: &Value| match value["Ref"].as_str() {
        Some("VPC") => "vpc-1".into(),
        Some(name) => name.to_lowercase(),
        None => value.as_str().unwrap_or("192.0.2.1").into(),
    };
    let all = template["Outputs"].as_object().unwrap().iter();
    all.map(|(key, output)| json!({"OutputKey": key, "OutputValue": value(&output["Value"])})).collect()
}

fn event(kind: &str, name: &str, status: &str, reason: &str) -> Value {
    json!({"ResourceType": format!("AWS::{kind}"), "LogicalResourceId": name, "ResourceStatus": status, "ResourceStatusReason": reason})
}

impl State {
    pub(super) fn network(
        &mut self,
        action: &str,
        form: &HashMap<String, String>,
    ) -> Result<String, (u16, &'static str)> {
        self.settle(false);
        let of_ec2 = match action {
            "DescribeAvailabilityZones" => {
                let zones = ["a", "b", "c"].map(|zone| json!({"zoneName": format!("zone-{zone}"), "zoneId": zone}));
                json!({"availabilityZoneInfo": zones})
            }
            "DescribeNetworkInterfaces" => {
                let own = [json!({"interfaceType": "nat_gateway"}), json!({"attachment": {"instanceId": "bastion"}})];
                let has_bastion = self.resources.values().any(|it| it["template"]["Resources"]["Bastion"].is_object());
                let others = self.resources.iter().filter(|(name, _)| name.starts_with("interface ")).map(|(_, it)| it);
                json!({"networkInterfaceSet": Vec::from_iter(own[..1 + usize::from(has_bastion)].iter().chain(others))})
            }
            "DescribeSecurityGroups" => {
                json!({"securityGroupInfo": [{"groupName": "default"}, {"groupId": "additionalgroup"}]})
            }
            _ => return self.stack(action, form).map(|answer| xml(&answer, "member")),
        };
        Ok(xml(&of_ec2, "item"))
    }

    fn stack(&mut self, action: &str, form: &HashMap<String, String>) -> Result<Value, (u16, &'static str)> {
        let resource = format!("stack {}", form["StackName"]);
        let (verb, live) = (action.trim_end_matches("Stack").to_uppercase(), self.resources.get(&resource).cloned());
        let live = match (action, live) {
            ("CreateStack", Some(_)) => return Err((400, "AlreadyExistsException")),
            ("CreateStack", None) => {
                self.resources.entry(resource.clone()).or_insert(json!({"policy": form["StackPolicyBody"]})).clone()
            }
            (_, live) => live.ok_or((400, "ValidationError"))?,
        };
        let outcome = match action {
            "DescribeStacks" => {
                return Ok(
                    json!({"Stacks": [{"StackStatus": live["status"], "Outputs": live["outputs"], "Tags": live["tags"]}]}),
                );
            }
            "DescribeStackEvents" => {
                let call = Call {
                    operation: action,
                    region: "",
                    principal: String::new(),
                    input: &json!({"nextToken": form.get("NextToken")}),
                };
                let mut page = call.page("StackEvents", live["events"].as_array().cloned().unwrap_or_default());
                page["NextToken"] = page["nextToken"].take();
                return Ok(page);
            }
            _ if live["status"].as_str().is_some_and(|status| status.ends_with("_IN_PROGRESS")) => {
                return Err((400, "InvalidState"));
            }
            "DeleteStack" => Value::Null,
            _ if self.faults.get(action) == Some(&"roll-back") => {
                let status = if verb == "CREATE" { "ROLLBACK_COMPLETE" } else { "UPDATE_ROLLBACK_COMPLETE" };
                let events = [
                    event("CloudFormation::Stack", "", status, ""),
                    event(
                        "CloudFormation::Stack",
                        "",
                        &status.replace("COMPLETE", "IN_PROGRESS"),
                        "The following resource(s) failed",
                    ),
                    event("EC2::Subnet", "PublicSubnet0", "CREATE_FAILED", "Resource creation cancelled"),
                    event("EC2::EIP", "Address0", "CREATE_FAILED", "The maximum number of addresses has been reached."),
                    event("CloudFormation::Stack", "", &format!("{verb}_IN_PROGRESS"), "User Initiated"),
                ];
                json!({"status": status, "events": events})
            }
            _ => {
                let template: Value = serde_json::from_str(&form["TemplateBody"]).unwrap();
                json!({"status": format!("{verb}_COMPLETE"), "outputs": outputs(&template), "template": template})
            }
        };
        let tag = |number| {
            Some(
                json!({"Key": form.get(&format!("Tags.member.{number}.Key"))?, "Value": form[&format!("Tags.member.{number}.Value")]}),
            )
        };
        if action != "DeleteStack" {
            self.resources.get_mut(&resource).unwrap()["tags"] = (1..).map_while(tag).collect();
        }
        let call = Call { operation: action, region: "", principal: String::new(), input: &Value::Null };
        self.begin(&call, &resource, &format!("{verb}_IN_PROGRESS"), outcome);
        Ok(json!({}))
    }
}
