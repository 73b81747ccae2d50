//! One task for each job. It retries until it succeeds, and then checks its work at every resync.

use std::{
    collections::{HashMap, HashSet},
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, future::OptionFuture};
use outfitter_api::Cause;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::job::{Content, Goal, Job, Memory, Outcome, POSTCONDITION, PRECONDITION, Report, Site, Target};
use crate::{
    backoff::{Backoff, spread},
    charts::Charts,
    clouds::Clouds,
    connection::Connection,
    context::Context,
    eks,
    helm::{self, Helm},
    objects,
    queue::{Key, Queue},
    sveltos::{self, Sveltos},
};

const RETRY_CAP: Duration = Duration::from_secs(300);

/// What jobs work with.
pub(crate) struct Drivers {
    pub(crate) helm: Helm,
    pub(crate) charts: Charts,
    pub(crate) clouds: Clouds,
    pub(crate) sveltos: Sveltos,
}

/// The last word of each task that has spoken, with the goal that it speaks of.
pub(super) type Reports = HashMap<Target, (Goal, Report)>;

struct Task {
    worker: Arc<Worker>,
    _running: AbortOnDropHandle<()>,
}

/// A task can be stopped at any point. A helm process that it leaves is waited for by the next one.
#[derive(Default)]
pub(crate) struct Tasks(HashMap<Target, Task>);

impl Tasks {
    pub(super) fn reports(&self) -> Reports {
        let report = |(target, task): (&Target, &Task)| {
            Some((target.clone(), (task.worker.job.goal.clone(), task.worker.report.lock().clone()?)))
        };
        self.0.iter().filter_map(report).collect()
    }

    pub(super) fn has(&self, target: &Target) -> bool {
        self.0.contains_key(target)
    }

    /// Keeps the tasks that do one of `jobs`, and those of the `undisturbed` addons.
    pub(super) fn stop_all_but(&mut self, jobs: &[Job], undisturbed: &HashSet<&str>) {
        let wanted: HashMap<_, (&Goal, &Site)> = jobs.iter().map(|job| (&job.target, (&job.goal, &job.site))).collect();
        self.0.retain(|target, task| {
            let job = &task.worker.job;
            wanted
                .get(target)
                .map_or(undisturbed.contains(job.addon.as_str()), |wanted| *wanted == (&job.goal, &job.site))
        });
    }

    /// `owner` is queued whenever the task has news.
    pub(super) fn start(&mut self, context: &Context, owner: Key, job: Job, connection: Arc<Connection>) {
        let target = job.target.clone();
        let worker = Arc::new(Worker {
            job,
            connection,
            drivers: context.drivers.clone(),
            queue: context.queue.clone(),
            owner,
            report: Mutex::default(),
        });
        let running = AbortOnDropHandle::new(tokio::spawn(worker.clone().run(context.resync_interval)));
        self.0.insert(target, Task { worker, _running: running });
    }
}

struct Worker {
    job: Job,
    connection: Arc<Connection>,
    drivers: Arc<Drivers>,
    queue: Queue,
    owner: Key,
    report: Mutex<Option<Report>>,
}

/// One try at a job.
pub(crate) struct Attempt<'a> {
    pub(crate) goal: &'a Goal,
    pub(crate) connection: &'a Arc<Connection>,
    pub(crate) drivers: &'a Drivers,
    memory: &'a Mutex<Memory>,
    /// The last try failed.
    pub(crate) is_retry: bool,
    worker: &'a Worker,
}

impl Attempt<'_> {
    pub(crate) fn memory(&self) -> Memory {
        *self.memory.lock()
    }

    /// To be called before anything is changed: from here on, health has to be proved again. It shows only on a
    /// first try, so that a failure does not flicker with each retry.
    pub(crate) fn begin_change(&self, reason: &str, message: String) {
        self.memory.lock().proven = false;
        self.show(reason, message, |_| true);
    }

    /// Notes that a new revision is ours to answer for, and which one to return to if none is known.
    pub(crate) fn begin_revision(&self, previous: Option<i32>) {
        let mut memory = self.memory.lock();
        memory.prior_revision = memory.prior_revision.or(previous.filter(|_| !memory.never_worked));
        memory.under_way = true;
    }

    /// Says that a step which may take long has begun. An earlier failure stays on show only if it is one of those
    /// that this step may `repeat`.
    pub(crate) fn progress(&self, reason: &str, message: String, repeat: &[&str]) {
        self.show(reason, message, |failure| repeat.contains(&failure));
    }

    fn show(&self, reason: &str, message: String, outranks: impl Fn(&str) -> bool) {
        let report = self.worker.report.lock().clone();
        if !matches!(report, Some(Report::Failed(cause) | Report::Conflict(cause)) if outranks(&cause.reason)) {
            self.worker.publish(Report::Working(Cause { reason: reason.into(), message }));
        }
    }
}

impl Worker {
    async fn run(self: Arc<Self>, resync_interval: Duration) {
        let (memory, mut backoff, mut sessions) =
            (Mutex::new(self.job.memory), Backoff::default(), self.connection.sessions());
        loop {
            sessions.mark_unchanged();
            let sveltos_news = self.job.goal.profile.as_ref().map(|profile| self.drivers.sveltos.news(profile));
            let attempt = Attempt {
                goal: &self.job.goal,
                connection: &self.connection,
                drivers: &self.drivers,
                memory: &memory,
                is_retry: matches!(*self.report.lock(), Some(Report::Failed(_))),
                worker: &self,
            };
            // Boxed, so that a task at rest holds next to nothing.
            let outcome = AssertUnwindSafe(Box::pin(self.perform(&attempt))).catch_unwind().await;
            let report = outcome
                .unwrap_or_else(|_| Err(Cause::new("InternalError", "a bug in Outfitter; see its log")))
                .unwrap_or_else(Report::Failed);
            self.publish(report.clone());
            let pause = match report {
                Report::Removed => return,
                Report::Installed { revision, .. } => {
                    crate::metrics::CHECKS.inc();
                    (*memory.lock(), backoff) = (
                        Memory { proven: true, cleared: true, good_revision: revision, ..Memory::default() },
                        Backoff::default(),
                    );
                    spread(resync_interval)
                }
                _ => backoff.next(RETRY_CAP),
            };
            // New credentials may be all that was missing, and Sveltos needs its copy of them renewed.
            let needs_credentials = sveltos_news.is_some() || !matches!(report, Report::Installed { .. });
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                _ = sessions.changed(), if needs_credentials => {}
                Some(()) = OptionFuture::from(sveltos_news) => {}
            }
        }
    }

    async fn perform(&self, attempt: &Attempt<'_>) -> Outcome {
        let Goal { precondition, postcondition, .. } = &self.job.goal;
        if let Some(condition) = precondition.as_ref().filter(|_| !attempt.memory().cleared) {
            objects::condition::until_it_holds(attempt, condition, PRECONDITION).await?;
            attempt.memory.lock().cleared = true;
        }
        let report = self.drive(attempt).await?;
        if let Some(condition) =
            postcondition.as_ref().filter(|_| matches!(report, Report::Installed { .. }) && !attempt.memory().proven)
        {
            objects::condition::until_it_holds(attempt, condition, POSTCONDITION).await?;
        }
        Ok(report)
    }

    async fn drive(&self, attempt: &Attempt<'_>) -> Outcome {
        if let Some(goal) = &self.job.goal.eks_addon {
            return match &self.job.content {
                Some(Content::EksAddon(content)) => Box::pin(eks::addon::install(attempt, goal, content)).await,
                _ => Box::pin(eks::addon::remove(attempt, goal)).await,
            };
        }
        match (&self.job.content, &self.job.goal.release, &self.job.goal.profile) {
            (Some(Content::Objects(content)), ..) => objects::install(attempt, content).await,
            (_, None, _) => objects::remove(attempt).await,
            (Some(Content::Release(content)), Some(release), None) => helm::install(attempt, release, content).await,
            (Some(Content::Release(content)), Some(release), Some(profile)) => {
                sveltos::install(attempt, profile, release, content).await
            }
            (_, Some(release), None) => helm::remove(attempt, release).await,
            (_, Some(release), Some(profile)) => sveltos::remove(attempt, profile, release).await,
        }
    }

    /// Every word of a job leaves through here, redacted first and shortened after.
    fn publish(&self, mut report: Report) {
        if let Report::Working(cause)
        | Report::Failed(cause)
        | Report::Conflict(cause)
        | Report::Installed { note: Some(cause), .. } = &mut report
        {
            let redacted =
                self.job.content.as_ref().and_then(Content::redactor).map(|redactor| redactor.redact(&cause.message));
            *cause = Cause::new(&cause.reason, redacted.as_ref().unwrap_or(&cause.message));
        }
        if self.report.lock().replace(report.clone()) != Some(report) {
            self.queue.add(self.owner.clone());
        }
    }
}
