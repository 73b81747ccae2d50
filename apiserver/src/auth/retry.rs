use std::time::Duration;

/// Asks the hub for a review, a few times if it fails, and within ten seconds in all.
pub(super) async fn with_retries<T, F: Future<Output = kube::Result<T>>>(ask: impl Fn() -> F) -> Result<T, String> {
    let attempts = async {
        for pause in [250, 500, 1000] {
            match ask().await {
                Err(kube::Error::Api(status)) if status.code < 500 && status.code != 429 => return Err(status.message),
                Err(_) => tokio::time::sleep(Duration::from_millis(pause)).await,
                Ok(answer) => return Ok(answer),
            }
        }
        ask().await.map_err(|error| crate::describe(&error))
    };
    tokio::time::timeout(Duration::from_secs(10), attempts)
        .await
        .unwrap_or_else(|_| Err("the hub did not answer".into()))
}
