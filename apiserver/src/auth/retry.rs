use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use crate::error::describe;

const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_max_times(3);
const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);

/// Asks the hub for a review, a few times if it fails, and within the timeout in all.
pub(super) async fn with_retries<T, F: Future<Output = kube::Result<T>>>(review: impl Fn() -> F) -> Result<T, String> {
    match tokio::time::timeout(REVIEW_TIMEOUT, review.retry(BACKOFF).when(is_retriable)).await {
        Ok(Ok(response)) => Ok(response),
        Ok(Err(kube::Error::Api(status))) if !is_retriable_code(status.code) => Err(status.message),
        Ok(Err(error)) => Err(describe(&error)),
        Err(_) => Err("the hub did not answer".into()),
    }
}

fn is_retriable(error: &kube::Error) -> bool {
    !matches!(error, kube::Error::Api(status) if !is_retriable_code(status.code))
}

fn is_retriable_code(code: u16) -> bool {
    code >= 500 || code == 429
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, future::ready};

    use super::*;

    #[tokio::test]
    async fn only_a_failure_that_may_pass_is_retried() {
        for (code, expected) in [(403, 1), (429, 4), (503, 4)] {
            let calls = Cell::new(0);
            let review = || {
                calls.set(calls.get() + 1);
                let status = kube::core::Status { code, message: "refused".into(), ..Default::default() };
                ready(Err::<(), _>(kube::Error::Api(status.into())))
            };
            assert!(with_retries(review).await.unwrap_err().contains("refused"));
            assert_eq!(calls.get(), expected, "{code}");
        }
    }
}
