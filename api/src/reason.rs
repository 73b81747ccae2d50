//! Every reason that a condition, a component or an Event can give. `docs/troubleshooting.md` explains each.

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

macro_rules! reasons {
    ($($name:ident),* $(,)?) => {
        /// Stored as its name.
        #[derive(Debug, Clone, PartialEq, Eq)]
        pub enum Reason {
            $($name,)*
            /// A stored reason that this version does not know, or none. It is written back as it was read.
            Other(String),
        }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$name => stringify!($name),)*
                    Self::Other(text) => text,
                }
            }

            fn from_stored(text: String) -> Self {
                match text.as_str() {
                    $(stringify!($name) => Self::$name,)*
                    _ => Self::Other(text),
                }
            }
        }
    };
}

reasons! {
    // Any object.
    Converged, Deleting, InternalError, StatusRefused, Pending, Progressing, Suspended,

    // Clusters.
    ClusterAPINotInstalled, ClusterChanged, ClusterGone, ClusterNotFound, ClusterUnreachable, Connected, Connecting, Forbidden,
    InvalidKubeconfig, NoClustersMatch, RequestFailed, TokenNotRenewed, Unauthorized, Unreachable,

    // Clouds and discovery.
    AccountChanged, AddonFailed, AddonNotFound, Adopting, AwaitingEKS, CloudAccessDenied, CloudBusy, CloudRefused,
    CloudThrottled, CloudUnavailable, ClusterFailed, ClusterRefused, Creating, Degraded, EncryptionKeyFixed, Listed,
    Listing, NameTaken, NetworkFailed, NetworkInUse, NoCredentials, NoOIDCProvider, NodeGroupUnhealthy, NotEKS, UpdateFailed, Updating, WaitingForCluster,

    // Inputs.
    AddonRefused, ChartInvalid, ChartNotFound, ChartResolved, ConfigMapNotFound, HubUnavailable, InvalidCredentials,
    InvalidManifests, InvalidOverride, InvalidSpec, InvalidValues, InvalidVersion, KeyNotFound,
    KubernetesVersionUnknown, NamespaceTerminating, RepositoryUnauthorized, RepositoryUnavailable, ResolvingVersion,
    SecretNotFound, TemplateFailed, TemplateNotFound,

    // Sources.
    BuildFailed, Building, ChartChanged, DecryptionFailed, SourceInvalid, SourceNotFound, SubstitutionFailed,
    VerificationFailed,
    // Rollouts and plans.
    AsSpecified, Inspecting, LostAfterChange, NothingHeld, RemovalHeld, RenderFailed, Restored, RolloutHalted,
    RolloutReverted, Soaking, WaitingForApproval, WaitingForRollout,

    // Day two.
    Approved, Healthy, HealthUnknown, NotWatched, OutsideWindow, Pinned, Reverted, RevisionUnusable, RolloutStarted,
    TestFailed, Testing, Upgraded, WaveStarted,

    // Installing.
    Applying, AwaitingHealth, CorrectingDrift, DependencyNotReady, DriftCorrected, Drifted, InstallFailed, Installed,
    Installing, NotInstalled, NotOwned, ReleaseBusy, ReleaseChanged, ReleaseUnreadable, RollbackFailed, RolledBack,
    Superseded, Unhealthy, UpgradeFailed, Upgrading, WaitingForPostCondition, WaitingForPreCondition, WaitingForStage,
    WantedTwice,

    // Sveltos.
    AwaitingSveltos, Provisioning, SveltosConflict, SveltosFailed, SveltosNotInstalled, SveltosUnsupported,

    // Removing.
    HandingOver, InUse, Orphaned, RemovalTimedOut, UninstallFailed, Uninstalling, WaitingForDependents,
    WaitingForReplacement,
}

impl Default for Reason {
    fn default() -> Self {
        Self::Other(String::new())
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Reason {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from_stored)
    }
}

/// A plain string, so that a later version can add reasons.
impl JsonSchema for Reason {
    fn schema_name() -> Cow<'static, str> {
        String::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn any_stored_reason_is_read_and_written_back_as_it_was() {
        for reason in Reason::ALL.iter().cloned().chain([Reason::Other("FromTheFuture".into()), Reason::default()]) {
            assert_eq!(json!(reason), reason.as_str());
            assert_eq!(from_value::<Reason>(json!(reason)).unwrap(), reason);
        }
    }

    #[test]
    fn the_manual_explains_every_reason_and_no_other() {
        let tables = include_str!("../../docs/troubleshooting.md").split("\n\n");
        let rows = tables.filter(|table| table.starts_with("| Reason |")).flat_map(str::lines);
        let first_cells = rows.filter_map(|row| row.split('|').nth(1));
        let listed: BTreeSet<_> = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
        let known: BTreeSet<_> = Reason::ALL.iter().map(Reason::as_str).collect();
        assert_eq!(Vec::from_iter(listed.symmetric_difference(&known)), [&""; 0]);
    }
}
