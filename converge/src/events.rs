//! Events on the hub. They repeat what is in a status, so one that cannot be sent is only logged.

use std::time::Duration;

use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
    jiff::Timestamp,
};
use kube::{Api, Client, api::PostParams};
use outfitter_api::{API_VERSION, Cause, Object, Spec};
use tokio::sync::mpsc;

const BACKLOG: usize = 4096;
const SEND_TIMEOUT: Duration = Duration::from_secs(10);
const REPORTER: &str = "outfitter";

#[derive(Clone)]
pub(crate) struct Events(mpsc::Sender<Box<Event>>);

impl Events {
    pub(crate) fn start(hub: Client) -> Self {
        let (sender, mut backlog) = mpsc::channel::<Box<Event>>(BACKLOG);
        tokio::spawn(async move {
            while let Some(event) = backlog.recv().await {
                let events =
                    Api::<Event>::namespaced(hub.clone(), event.metadata.namespace.as_deref().unwrap_or_default());
                if let Ok(Err(error)) =
                    tokio::time::timeout(SEND_TIMEOUT, events.create(&PostParams::default(), &event)).await
                {
                    tracing::debug!(?error, "cannot record an Event");
                }
            }
        });
        Self(sender)
    }

    #[cfg(test)]
    pub(crate) fn discarded() -> Self {
        Self(mpsc::channel(1).0)
    }

    pub(crate) fn record<S: Spec>(&self, object: &Object<S>, warning: bool, Cause { reason, message }: &Cause) {
        let (metadata, now) = (&object.metadata, Time(Timestamp::now()));
        let (kind, namespace, name, reason) = (S::KIND, &metadata.namespace, &metadata.name, reason.as_str());
        if warning {
            tracing::warn!(kind, namespace, name, reason, "{message}");
        } else {
            tracing::info!(kind, namespace, name, reason, "{message}");
        }
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{name}-")),
                namespace: Some(namespace.clone()),
                ..ObjectMeta::default()
            },
            involved_object: ObjectReference {
                api_version: Some(API_VERSION.into()),
                kind: Some(kind.into()),
                namespace: Some(namespace.clone()),
                name: Some(name.clone()),
                uid: Some(metadata.uid.clone()),
                ..ObjectReference::default()
            },
            type_: Some(if warning { "Warning" } else { "Normal" }.into()),
            reason: Some(reason.into()),
            message: Some(message.clone()),
            source: Some(EventSource { component: Some(REPORTER.into()), host: None }),
            reporting_component: Some(REPORTER.into()),
            first_timestamp: Some(now.clone()),
            last_timestamp: Some(now),
            count: Some(1),
            ..Event::default()
        };
        let _ = self.0.try_send(event.into());
    }
}
