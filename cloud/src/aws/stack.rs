//! CloudFormation.

use roxmltree::Node;
use serde_json::Value;

use super::{
    Account,
    query::{Service::CloudFormation, items, tag_fields, tags, text},
};
use crate::{Result, Tags};

pub struct Stack {
    pub state: StackState,
    /// As CloudFormation says it.
    pub status: String,
    pub outputs: Tags,
    pub tags: Tags,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StackState {
    Complete,
    Busy,
    /// It can only be deleted.
    CreateFailed,
    /// It is as it was before, and takes another update.
    UpdateFailed,
    DeleteFailed,
    /// It needs a person.
    Stuck,
}

fn stack(stack: Node) -> Stack {
    let status = text(stack, "StackStatus");
    let state = match status.as_str() {
        "CREATE_COMPLETE" | "UPDATE_COMPLETE" => StackState::Complete,
        "CREATE_FAILED" | "ROLLBACK_COMPLETE" | "ROLLBACK_FAILED" => StackState::CreateFailed,
        "UPDATE_ROLLBACK_COMPLETE" => StackState::UpdateFailed,
        "DELETE_FAILED" => StackState::DeleteFailed,
        other if other.ends_with("_IN_PROGRESS") => StackState::Busy,
        _ => StackState::Stuck,
    };
    let outputs = items(stack, "Outputs").map(|output| (text(output, "OutputKey"), text(output, "OutputValue")));
    Stack { state, status, outputs: outputs.collect(), tags: tags(stack) }
}

/// Each event has a resource's type and name, its status and the reason. The newest is first.
fn first_cause(events: &[[String; 4]]) -> Option<String> {
    let is_start = |[kind, _, status, _]: &&[String; 4]| {
        kind == "AWS::CloudFormation::Stack"
            && ["CREATE", "UPDATE", "DELETE"].contains(&status.trim_end_matches("_IN_PROGRESS"))
    };
    let last_operation = events.iter().take_while(|event| !is_start(event));
    let has_failed = |status: &str| status.ends_with("_FAILED") || status.ends_with("ROLLBACK_IN_PROGRESS");
    let [kind, name, _, reason] =
        last_operation.filter(|[_, _, status, reason]| has_failed(status) && !reason.ends_with("cancelled")).last()?;
    Some(format!("{name} ({kind}): {reason}"))
}

impl Account {
    pub async fn stack(&self, name: &str) -> Result<Option<Stack>> {
        let read = |answer: Node| items(answer, "Stacks").next().map(stack);
        match self.call(CloudFormation, "DescribeStacks", &[("StackName", name)], read).await {
            // It has no code of its own for this.
            Err(error) if error.message.contains("ValidationError") && error.message.ends_with("does not exist") => {
                Ok(None)
            }
            outcome => outcome,
        }
    }

    /// What went wrong first in the stack's last operation. The failures after that follow from it.
    pub async fn stack_failure(&self, name: &str) -> Result<String> {
        let fields = ["ResourceType", "LogicalResourceId", "ResourceStatus", "ResourceStatusReason"];
        let read =
            |page: Node| items(page, "StackEvents").map(|event| fields.map(|field| text(event, field))).collect();
        let events = self.list(CloudFormation, "DescribeStackEvents", &[("StackName", name)], read).await?;
        Ok(first_cause(&events).unwrap_or("its events tell no cause".into()))
    }

    pub async fn create_stack(&self, name: &str, template: &Value, policy: &Value, tags: &Tags) -> Result<()> {
        let fields = stack_fields(name, template, tags).chain([("StackPolicyBody".into(), policy.to_string())]);
        self.call(CloudFormation, "CreateStack", &borrowed(&Vec::from_iter(fields)), |_| ()).await
    }

    pub async fn update_stack(&self, name: &str, template: &Value, tags: &Tags) -> Result<()> {
        self.call(CloudFormation, "UpdateStack", &borrowed(&Vec::from_iter(stack_fields(name, template, tags))), |_| ())
            .await
    }

    pub async fn delete_stack(&self, name: &str) -> Result<()> {
        self.call(CloudFormation, "DeleteStack", &[("StackName", name)], |_| ()).await
    }
}

fn stack_fields(name: &str, template: &Value, tags: &Tags) -> impl Iterator<Item = (String, String)> {
    let own = [
        ("StackName", name.into()),
        ("TemplateBody", template.to_string()),
        ("Capabilities.member.1", "CAPABILITY_IAM".into()),
    ];
    own.map(|(key, value)| (key.into(), value))
        .into_iter()
        .chain(tag_fields(tags).map(|(key, value)| (key, value.into())))
}

fn borrowed(fields: &[(String, String)]) -> Vec<(&str, &str)> {
    fields.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_the_first_failure_of_the_last_operation_that_was_not_cancelled() {
        const STACK: &str = "AWS::CloudFormation::Stack";
        let events = [
            [STACK, "s", "UPDATE_ROLLBACK_COMPLETE", ""],
            [STACK, "s", "UPDATE_ROLLBACK_IN_PROGRESS", "The following resource(s) failed"],
            ["AWS::EC2::EIP", "Address2", "CREATE_FAILED", "a later one"],
            ["AWS::EC2::EIP", "Address1", "CREATE_FAILED", "too many addresses"],
            ["AWS::EC2::Route", "Route", "CREATE_FAILED", "Resource creation cancelled"],
            [STACK, "s", "UPDATE_IN_PROGRESS", "User Initiated"],
            ["AWS::EC2::VPC", "VPC", "UPDATE_FAILED", "of an earlier update"],
        ];
        assert_eq!(
            first_cause(&events.map(|event| event.map(Into::into))).unwrap(),
            "Address1 (AWS::EC2::EIP): too many addresses"
        );
    }
}
