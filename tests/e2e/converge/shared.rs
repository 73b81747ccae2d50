//! What tests share for a while. A hub goes on working for what they leave, which would slow down every later test.

use std::{
    sync::{Arc, Mutex, Weak},
    thread::{self, ThreadId},
    time::Duration,
};

/// How long one is handed out. It ends with the last test that has it.
const TERM: Duration = Duration::from_secs(240);

pub(super) struct Shared<T> {
    start: fn() -> Arc<T>,
    current: Mutex<Option<Arc<T>>>,
    users: Mutex<Vec<(ThreadId, Weak<T>)>>,
}

impl<T: Send + Sync> Shared<T> {
    pub(super) const fn new(start: fn() -> Arc<T>) -> Self {
        Self { start, current: Mutex::new(None), users: Mutex::new(Vec::new()) }
    }

    /// A test that still has one gets the same again.
    pub(super) fn get(&'static self) -> Arc<T> {
        let (mut users, test) = (self.users.lock().unwrap(), thread::current().id());
        if let Some(own) = users.iter().filter(|(user, _)| *user == test).find_map(|(_, own)| own.upgrade()) {
            return own;
        }
        let mut current = self.current.lock().unwrap();
        let current = current.get_or_insert_with(|| {
            thread::spawn(|| {
                thread::sleep(TERM);
                let ended = self.current.lock().unwrap().take();
                drop(ended);
            });
            (self.start)()
        });
        users.push((test, Arc::downgrade(current)));
        current.clone()
    }
}
