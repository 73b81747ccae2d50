use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

pub(super) struct Tokens {
    pub(super) lifetime: Duration,
    /// Each with its audience and its expiry.
    issued: HashMap<String, (String, Instant)>,
    used: HashSet<String>,
}

impl Default for Tokens {
    fn default() -> Self {
        Self { lifetime: Duration::from_secs(3600), issued: HashMap::new(), used: HashSet::new() }
    }
}

impl Tokens {
    pub(super) fn issue(&mut self, audience: &str) -> String {
        let token = format!("cloud-token-{}", self.issued.len());
        self.issued.insert(token.clone(), (audience.into(), Instant::now() + self.lifetime));
        token
    }

    pub(super) fn is_valid(&self, token: &str, audience: &str) -> bool {
        self.issued.get(token).is_some_and(|(own, expiry)| own == audience && Instant::now() < *expiry)
    }

    pub(super) fn has_any(&self) -> bool {
        self.issued.values().any(|(_, expiry)| Instant::now() < *expiry)
    }

    /// Counts a use. If `wears`, a second one is too many.
    pub(super) fn is_worn(&mut self, token: &str, wears: bool) -> bool {
        !self.used.insert(token.into()) && wears
    }
}
