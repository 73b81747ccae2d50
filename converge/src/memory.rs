//! The registry's rules for one kind in one namespace, without its encoding, admission and disk, for the simulation.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use outfitter_api::{Object, Spec};
use outfitter_apiserver::registry::{ApiError, Change, Filter};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{sync::mpsc, task::yield_now};

use crate::clock;

pub(crate) struct MemoryStore<S: Spec>(Mutex<State<S>>);

struct State<S: Spec> {
    objects: BTreeMap<String, (Object<S>, Arc<Value>)>,
    revision: u64,
    followers: Vec<mpsc::UnboundedSender<Change<Arc<Value>>>>,
}

impl<S: Spec> State<S> {
    /// A deleted object with no finalizer goes.
    fn put(&mut self, mut object: Object<S>) -> Object<S> {
        self.revision += 1;
        object.metadata.resource_version = self.revision.to_string();
        let stays = !object.metadata.is_deleting() || !object.metadata.finalizers.is_empty();
        let current = stays.then(|| Arc::new(serde_json::to_value(&object).unwrap()));
        let previous = match &current {
            Some(value) => self.objects.insert(object.metadata.name.clone(), (object.clone(), value.clone())),
            None => self.objects.remove(&object.metadata.name),
        };
        let previous = previous.map(|(_, value)| value);
        self.followers
            .retain(|follower| follower.send(Change { previous: previous.clone(), current: current.clone() }).is_ok());
        object
    }
}

impl<S: Spec> MemoryStore<S> {
    /// Revisions start at `revision`.
    pub(crate) fn new(objects: Vec<Object<S>>, revision: u64) -> Self {
        let mut state = State { objects: BTreeMap::new(), revision, followers: Vec::new() };
        objects.into_iter().for_each(|object| drop(state.put(object)));
        Self(state.into())
    }

    pub(crate) fn all(&self) -> Vec<Object<S>> {
        self.0.lock().objects.values().map(|(object, _)| object.clone()).collect()
    }

    pub(crate) fn find(&self, name: &str) -> Option<Object<S>> {
        self.0.lock().objects.get(name).map(|(object, _)| object.clone())
    }

    pub(crate) fn add(&self, mut object: Object<S>) -> Option<Object<S>> {
        let state = &mut *self.0.lock();
        let metadata = &mut object.metadata;
        (metadata.uid, metadata.generation) = (format!("{}-{}", S::KIND, state.revision), 1);
        metadata.creation_timestamp = Some(Time(clock::now()));
        (!state.objects.contains_key(&metadata.name)).then(|| state.put(object))
    }

    /// With a resourceVersion, only if it has that.
    pub(crate) fn edit(
        &self,
        name: &str,
        resource_version: Option<&str>,
        change: impl FnOnce(&mut Object<S>),
    ) -> Option<Object<S>> {
        let state = &mut *self.0.lock();
        let (before, _) = state.objects.get(name)?;
        let mut object = Some(before)
            .filter(|before| resource_version.is_none_or(|given| given == before.metadata.resource_version))?
            .clone();
        change(&mut object);
        let is_deleted = object.metadata.is_deleting() != before.metadata.is_deleting();
        object.metadata.generation += i64::from(is_deleted || object.spec != before.spec);
        Some(if object == *before { object } else { state.put(object) })
    }

    pub(crate) fn mark_deleted(object: &mut Object<S>) {
        object.metadata.deletion_timestamp.get_or_insert_with(|| Time(clock::now()));
    }

    /// Others get their turn before and after, as they do during a real write.
    async fn write(
        &self,
        name: &str,
        resource_version: &str,
        change: impl FnOnce(&mut Object<S>),
    ) -> Result<Object<S>, ApiError> {
        yield_now().await;
        let written = self.edit(name, Some(resource_version), change);
        yield_now().await;
        written.ok_or_else(|| ApiError::stale(name))
    }

    pub(crate) async fn get(&self, _: &str, name: &str) -> Result<Option<Object<S>>, ApiError> {
        Ok(self.find(name))
    }

    pub(crate) async fn list(&self, _: &str, filter: Filter<'_>) -> Result<Vec<Object<S>>, ApiError> {
        let matches = |(object, value): &&(Object<S>, Arc<Value>)| match filter {
            Filter::All => true,
            Filter::Label { key, value } => object.metadata.labels.get(key).is_some_and(|own| own == value),
            Filter::Field { path, value: wanted } => {
                path.split('.').fold(&**value, |value, field| &value[field]) == wanted
            }
        };
        Ok(self.0.lock().objects.values().filter(matches).map(|(object, _)| object.clone()).collect())
    }

    pub(crate) async fn create(&self, object: &Object<S>) -> Result<Object<S>, ApiError> {
        yield_now().await;
        self.add(object.clone()).ok_or_else(|| ApiError::stale(&object.metadata.name))
    }

    pub(crate) async fn update(&self, Object { metadata, spec, .. }: &Object<S>) -> Result<Object<S>, ApiError> {
        let change = |stored: &mut Object<S>| (stored.metadata, stored.spec) = (metadata.clone(), spec.clone());
        self.write(&metadata.name, &metadata.resource_version, change).await
    }

    pub(crate) async fn update_status(
        &self,
        _: &str,
        name: &str,
        resource_version: &str,
        status: &S::Status,
    ) -> Result<String, ApiError> {
        Ok(self.write(name, resource_version, |stored| stored.status = status.clone()).await?.metadata.resource_version)
    }

    pub(crate) async fn update_finalizers(&self, Object { metadata, .. }: &Object<S>) -> Result<Object<S>, ApiError> {
        self.write(&metadata.name, &metadata.resource_version, |stored| {
            stored.metadata.finalizers.clone_from(&metadata.finalizers)
        })
        .await
    }

    pub(crate) async fn update_annotations(&self, Object { metadata, .. }: &Object<S>) -> Result<Object<S>, ApiError> {
        self.write(&metadata.name, &metadata.resource_version, |stored| {
            stored.metadata.annotations.clone_from(&metadata.annotations)
        })
        .await
    }

    pub(crate) async fn delete(&self, Object { metadata, .. }: &Object<S>) -> Result<(), ApiError> {
        self.write(&metadata.name, &metadata.resource_version, Self::mark_deleted).await.map(drop)
    }

    pub(crate) fn for_each_cached<T: DeserializeOwned>(&self, visit: impl FnMut(T)) {
        Vec::from_iter(self.0.lock().objects.values().map(|(_, value)| T::deserialize(&**value).unwrap()))
            .into_iter()
            .for_each(visit);
    }

    pub(crate) fn for_each_cached_name(&self, mut visit: impl FnMut(&str, &str)) {
        self.0.lock().objects.values().for_each(|(object, _)| visit(&object.metadata.namespace, &object.metadata.name));
    }

    pub(crate) async fn follow<T: DeserializeOwned>(&self, react: impl AsyncFn(Result<Change<T>, ApiError>)) {
        let (follower, mut changes) = mpsc::unbounded_channel();
        {
            let state = &mut *self.0.lock();
            state
                .objects
                .values()
                .for_each(|(_, value)| drop(follower.send(Change { previous: None, current: Some(value.clone()) })));
            state.followers.push(follower);
        }
        while let Some(Change { previous, current }) = changes.recv().await {
            let [previous, current] = [previous, current].map(|value| Some(T::deserialize(&*value?).unwrap()));
            react(Ok(Change { previous, current })).await;
        }
    }
}
