use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    WaitingForPreCondition,
    Applying,
    WaitingForPostCondition,
    Ready,
    Failed,
    Conflict,
    Superseded,
    Deleting,
    Absent,
}

impl Phase {
    /// Nothing more is to be done.
    pub fn is_settled(self) -> bool {
        matches!(self, Self::Ready | Self::Superseded | Self::Absent)
    }

    pub fn is_failing(self) -> bool {
        matches!(self, Self::Failed | Self::Conflict)
    }
}
