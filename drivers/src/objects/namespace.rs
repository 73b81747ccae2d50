use outfitter_api::{Cause, ObjectRef};
use outfitter_remote::Connection;
use serde_json::json;

/// Whoever may not look at namespaces may not make one either, and is left to find out whether it exists.
pub(crate) async fn ensure_namespace(connection: &Connection, name: &str) -> Result<(), Cause> {
    let id = ObjectRef::new(("v1", "Namespace"), "", name);
    let outcome = match connection.get(&id).await {
        Ok(None) => connection
            .create(&id, &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await
            .err(),
        Ok(Some(_)) => None,
        Err(error) => Some(error).filter(|error| !error.has_code(403)),
    };
    outcome.filter(|error| !error.has_code(409)).map_or(Ok(()), |error| Err(error.about(&id)))
}
