//! From an `Identity` to its driver, so that nothing above this crate names one.

macro_rules! register {
    ($($variant:ident => $field:ident: $driver:ty),* $(,)?) => {
        use std::sync::Arc;

        use futures::future::BoxFuture;
        use outfitter_api::{Cause, DriftPolicy, Reason};
        use outfitter_plan::{Identity, Redactor, Rendered, guard::Permit};

        use $crate::driver::Driver;

        pub struct AllDrivers {
            $($field: $driver),*
        }

        /// Each verb of a driver, for any target.
        #[async_trait::async_trait]
        pub trait Drivers: Send + Sync {
            async fn resolve(&self, rendered: Rendered<'_>, inputs: &Inputs<'_>) -> Result<Resolved<AnyContent>, Unresolved>;

            async fn apply(&self, at: &Attempt<'_>, request: &Request) -> Result<Applied, Cause>;

            async fn difference(&self, at: &Attempt<'_>, request: &Request) -> Result<Option<String>, Cause>;

            async fn remove(&self, at: &Attempt<'_>, target: &AnyTarget, permit: Permit) -> Result<Removal, Cause>;

            /// Takes a Profile away, and leaves its release on the cluster.
            async fn detach(&self, at: &Attempt<'_>, profile: &ProfileTarget) -> Result<Removal, Cause>;

            /// Content that is not of the target's driver counts as none.
            async fn preview(
                &self,
                at: &Preview<'_>,
                target: &AnyTarget,
                sides: [Option<&AnyContent>; 2],
                redactor: &mut Redactor,
            ) -> Result<Sides, Cause>;

            fn next_change(&self, target: &AnyTarget) -> Option<BoxFuture<'static, ()>>;

            /// Stops at the first driver that is not done.
            async fn deregister(&self, cluster: &ClusterInfo) -> Result<Removal, Cause>;
        }

        /// What some driver works on.
        #[derive(Debug, Clone, PartialEq, Eq, Hash)]
        pub struct AnyTarget(TargetOf);

        #[derive(Debug, Clone, PartialEq, Eq, Hash)]
        enum TargetOf {
            $($variant(<$driver as Driver>::Target)),*
        }

        /// What some driver installs.
        pub struct AnyContent(ContentOf);

        enum ContentOf {
            $($variant(Box<<$driver as Driver>::Content>)),*
        }

        /// An order to install. Two are equal if they would do the same, for which the content's digests stand.
        pub struct Request {
            pub target: AnyTarget,
            pub resolved: Arc<Resolved<AnyContent>>,
            pub policy: ApplyPolicy,
        }

        impl PartialEq for Request {
            fn eq(&self, other: &Self) -> bool {
                (&self.target, &self.resolved.digest, &self.resolved.options, &self.policy)
                    == (&other.target, &other.resolved.digest, &other.resolved.options, &other.policy)
            }
        }

        impl AnyTarget {
            pub fn new(identity: Identity, cluster: &ClusterInfo) -> Self {
                Self(match identity {
                    $(Identity::$variant(identity) => TargetOf::$variant(<$driver>::target(identity, cluster))),*
                })
            }

            pub fn default_drift_policy(&self) -> DriftPolicy {
                match &self.0 {
                    $(TargetOf::$variant(_) => <$driver>::DEFAULT_DRIFT_POLICY),*
                }
            }
        }

        impl AllDrivers {
            pub fn new(clients: &Clients) -> Self {
                Self { $($field: <$driver>::new(clients)),* }
            }
        }

        fn of_another_driver() -> Cause {
            Cause::new(Reason::InternalError, "the content is another driver's")
        }

        #[async_trait::async_trait]
        impl Drivers for AllDrivers {
            async fn resolve(&self, rendered: Rendered<'_>, inputs: &Inputs<'_>) -> Result<Resolved<AnyContent>, Unresolved> {
                Ok(match rendered {
                    $(Rendered::$variant(spec) => self.$field.resolve(spec, inputs).await?
                        .map(|content| AnyContent(ContentOf::$variant(content.into())))),*
                })
            }

            async fn apply(&self, at: &Attempt<'_>, request: &Request) -> Result<Applied, Cause> {
                match &request.target.0 {
                    $(TargetOf::$variant(target) => {
                        let ContentOf::$variant(content) = &request.resolved.content.0 else {
                            return Err(of_another_driver());
                        };
                        Box::pin(self.$field.apply(at, target, content, &request.policy)).await
                    })*
                }
            }

            async fn difference(&self, at: &Attempt<'_>, request: &Request) -> Result<Option<String>, Cause> {
                match &request.target.0 {
                    $(TargetOf::$variant(target) => {
                        let ContentOf::$variant(content) = &request.resolved.content.0 else {
                            return Err(of_another_driver());
                        };
                        Box::pin(self.$field.difference(at, target, content)).await
                    })*
                }
            }

            async fn remove(&self, at: &Attempt<'_>, target: &AnyTarget, permit: Permit) -> Result<Removal, Cause> {
                match &target.0 {
                    $(TargetOf::$variant(target) => Box::pin(self.$field.remove(at, target, permit)).await),*
                }
            }

            async fn detach(&self, at: &Attempt<'_>, profile: &ProfileTarget) -> Result<Removal, Cause> {
                self.sveltos.detach(at, profile).await
            }

            async fn preview(
                &self,
                at: &Preview<'_>,
                target: &AnyTarget,
                sides: [Option<&AnyContent>; 2],
                redactor: &mut Redactor,
            ) -> Result<Sides, Cause> {
                match &target.0 {
                    $(TargetOf::$variant(target) => {
                        let sides = sides.map(|side| match side {
                            Some(AnyContent(ContentOf::$variant(content))) => Some(&**content),
                            _ => None,
                        });
                        Box::pin(self.$field.preview(at, target, sides, redactor)).await
                    })*
                }
            }

            fn next_change(&self, target: &AnyTarget) -> Option<BoxFuture<'static, ()>> {
                match &target.0 {
                    $(TargetOf::$variant(target) => self.$field.next_change(target)),*
                }
            }

            async fn deregister(&self, cluster: &ClusterInfo) -> Result<Removal, Cause> {
                $(if let pending @ Removal::Pending(_) = self.$field.deregister(cluster).await? {
                    return Ok(pending);
                })*
                Ok(Removal::Done)
            }
        }
    };
}

pub(crate) use register;
