use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::{sync::OnceCell, time::Instant};

/// How long the hub's answers hold, and so how long a revoked right can outlast its revocation.
pub(super) const LIFETIME: Duration = Duration::from_secs(10);
const CAPACITY: usize = 8192;

/// Remembers the hub's answers for a while. Concurrent askers share one question, and failures are not kept.
///
/// Keys are kept as SHA-256 digests, so a huge one costs no memory and a token does not linger.
pub(super) struct Cache<V>(Mutex<HashMap<[u8; 32], Slot<V>>>);

type Slot<V> = (Instant, Arc<OnceCell<V>>);

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<V: Clone> Cache<V> {
    pub(super) async fn get<E, F: Future<Output = Result<V, E>>>(
        &self,
        key: impl Hash,
        ask: impl FnOnce() -> F,
    ) -> Result<V, E> {
        let cell = self.cell(digest(key));
        cell.get_or_try_init(ask).await.cloned()
    }

    fn cell(&self, key: [u8; 32]) -> Arc<OnceCell<V>> {
        let now = Instant::now();
        let mut slots = self.0.lock();
        if let Some((_, cell)) = slots.get(&key).filter(|(expiry, _)| *expiry > now) {
            return cell.clone();
        }
        if slots.len() >= CAPACITY {
            slots.retain(|_, (expiry, _)| *expiry > now);
            if slots.len() >= CAPACITY / 2 {
                slots.clear();
            }
        }
        let cell = Arc::<OnceCell<V>>::default();
        slots.insert(key, (now + LIFETIME, cell.clone()));
        cell
    }
}

fn digest(key: impl Hash) -> [u8; 32] {
    /// `Hash` feeds a prefix-free encoding, so different keys give different input.
    struct Input(Sha256);

    impl std::hash::Hasher for Input {
        fn write(&mut self, bytes: &[u8]) {
            self.0.update(bytes);
        }

        fn finish(&self) -> u64 {
            0
        }
    }

    let mut input = Input(Sha256::new());
    key.hash(&mut input);
    input.0.finalize().into()
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn answers_expire_and_failures_are_not_kept() {
        let cache = Cache::default();
        assert_eq!(cache.get("a", || ready(Err("down"))).await, Err("down"));
        assert_eq!(cache.get("a", || ready(Ok::<_, ()>(1))).await, Ok(1));
        assert_eq!(cache.get("a", || ready(Ok::<_, ()>(2))).await, Ok(1));
        assert_eq!(cache.get("b", || ready(Ok::<_, ()>(3))).await, Ok(3));
        tokio::time::advance(LIFETIME).await;
        assert_eq!(cache.get("a", || ready(Ok::<_, ()>(4))).await, Ok(4));
    }

    #[test]
    fn moving_a_boundary_changes_the_key() {
        assert_ne!(digest(("ab", "c")), digest(("a", "bc")));
        assert_ne!(digest((vec!["a"], vec!["b"])), digest((vec!["a", "b"], Vec::<&str>::new())));
    }
}
