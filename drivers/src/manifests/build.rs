//! Objects that have to be built. Clusters with the same inputs share them.

use std::sync::Arc;

use outfitter_api::{Cause, Reason};
use outfitter_plan::{BuildSpec, Files, Identity, Installation, Manifest, Variables};
use outfitter_remote::Hub;
use outfitter_sources::{Build, BuildInput, Built, Decryption, Memo, Overlay, Sources};
use serde_json::json;

use super::content::ObjectsContent;
use crate::{Inputs, Resolved, Unresolved};

const OBJECT_LIMIT: usize = 10_000;

#[derive(PartialEq, Eq, Hash)]
struct Order {
    build: Build,
    variables: Option<Variables>,
    namespace: String,
}

pub(super) struct Builds {
    sources: Sources,
    results: Memo<Order, ObjectsContent>,
}

impl Builds {
    pub(super) fn new(sources: Sources) -> Self {
        Self { sources, results: Memo::default() }
    }

    pub(super) async fn resolve(
        &self,
        hub: &Hub,
        BuildSpec { manifests, files, namespace, edits }: BuildSpec<'_>,
        inputs: &Inputs<'_>,
    ) -> Result<Resolved<Arc<ObjectsContent>>, Unresolved> {
        let variables = inputs.variables(hub, &manifests.substitute, &manifests.substitute_from).await?;
        let decryption = Decryption::new(manifests.decrypt.as_ref(), inputs.namespace(), hub, inputs.waker).await?;
        let (input, waiting, source, outage) = match files {
            Files::Text(text) => (BuildInput::Text(text), Unresolved::building("its objects"), String::new(), None),
            Files::Source(source) => {
                let (checkout, outage) = inputs.checkout(hub, &self.sources.files, &source).await?;
                let (waiting, source) = (Unresolved::building(&checkout), checkout.resolved.clone());
                (BuildInput::Source(checkout.into()), waiting, source, outage)
            }
        };
        let build = Build { input, overlay: Overlay { kustomize: manifests.kustomize.clone(), edits, decryption } };
        let content = self.results.get(Order { build, variables, namespace }, inputs.asker(), |order| {
            let (builder, installation) = (self.sources.builder.clone(), inputs.installation.clone());
            async move {
                let built = builder.build(&order.build).await?;
                let finished = tokio::task::spawn_blocking(move || order.finish(&built, &installation)).await;
                finished.map_err(|error| Cause::new(Reason::InternalError, error))?
            }
        });
        let content = content.ok_or(waiting)??;
        let identity = Some(Identity::Objects(content.objects.iter().map(|(_, object)| object.id.clone()).collect()));
        Ok(Resolved { source, outage, identity, ..content.resolved() })
    }
}

impl Order {
    fn finish(&self, built: &Built, installation: &Installation) -> Result<ObjectsContent, Cause> {
        let (mut objects, mut redactor, namespace) = (built.objects.clone(), built.redactor.clone(), &self.namespace);
        self.variables.iter().for_each(|variables| redactor.extend(&variables.redactor()));
        let mut arrange = || {
            self.variables.iter().try_for_each(|variables| variables.substitute_objects(&mut objects))?;
            Manifest::arranged(std::mem::take(&mut objects), namespace, OBJECT_LIMIT)
                .map_err(|why| Cause::uncut(Reason::InvalidManifests, why))
        };
        let objects = arrange().map_err(|cause| Cause::new(cause.reason, redactor.redact(&cause.message)))?;
        let has = |test: &dyn Fn(&Manifest) -> bool| objects.iter().any(test);
        let is_implied = !namespace.is_empty()
            && has(&|object| object.id.namespace == *namespace)
            && !has(&|object| object.id.is_namespace() && object.id.name == *namespace);
        let mut content = ObjectsContent {
            implied_namespace: is_implied.then(|| namespace.clone()),
            redactor,
            ..ObjectsContent::new(installation, objects)
        };
        // It is no part of the objects' text.
        if !namespace.is_empty() {
            content.digest = installation.digest(&json!([content.digest, namespace]));
        }
        Ok(content)
    }
}
