use std::time::Duration;

const FIRST: Duration = Duration::from_secs(1);

/// Pauses that double up to a cap, and never give up. They have jitter, so that a fleet does not retry in step.
#[derive(Debug, Default, Clone, Copy)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn pause(&mut self, cap: Duration) -> Duration {
        let pause = FIRST.saturating_mul(2u32.saturating_pow(self.failures)).min(cap);
        self.failures = self.failures.saturating_add(1);
        jitter(pause)
    }
}

/// Up to a fifth less than `pause`.
pub fn jitter(pause: Duration) -> Duration {
    pause.mul_f64(rand::random_range(0.8..=1.0))
}

/// A quarter of the time waited so far: short waits end promptly, and long ones cost few calls.
pub fn poll_pause(waited: Duration) -> Duration {
    (waited / 4).clamp(Duration::from_millis(300), Duration::from_secs(15))
}

/// How long a server that is too busy asks to be left alone.
pub fn retry_after(status: http::StatusCode, headers: &http::HeaderMap) -> Option<Duration> {
    let text =
        headers.get(http::header::RETRY_AFTER).filter(|_| [429, 503].contains(&status.as_u16()))?.to_str().ok()?;
    let until =
        || Some(httpdate::parse_http_date(text).ok()?.duration_since(std::time::SystemTime::now()).unwrap_or_default());
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_and_then_stay_at_the_cap() {
        let mut backoff = Backoff::default();
        for seconds in [1, 2, 4, 8].into_iter().chain([10; 100]).map(f64::from) {
            let pause = backoff.pause(Duration::from_secs(10)).as_secs_f64();
            assert!((seconds * 0.8..=seconds).contains(&pause), "{pause} for {seconds}");
        }
    }
}
