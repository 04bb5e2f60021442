//! Work off the drawing thread. A frame never waits: it draws the latest result that there is.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Instant;

use crate::base::progress::Progress;

/// A value, or the message that stands in its place.
pub(super) type JobResult<V> = Result<V, String>;

/// A job in progress, as the status bar shows it.
#[derive(Clone)]
pub(super) struct RunningJob {
    pub label: &'static str,
    pub since: Instant,
    pub progress: Arc<Progress>,
}

/// The window's background jobs.
#[derive(Clone)]
pub(super) struct Jobs {
    ctx: egui::Context,
    running: Arc<Mutex<Vec<RunningJob>>>,
    pub started: Arc<AtomicUsize>,
    /// Rises each time that a live capture is replaced by a newer one, in which ids stand for other things.
    pub generation: u64,
    /// Whether that happens several times a second.
    pub is_following: bool,
}

impl Jobs {
    pub(super) fn new(ctx: &egui::Context) -> Self {
        Self {
            ctx: ctx.clone(),
            running: Arc::default(),
            started: Arc::default(),
            generation: 0,
            is_following: false,
        }
    }

    /// The oldest first.
    pub(super) fn running(&self) -> MutexGuard<'_, Vec<RunningJob>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn spawn<V: Send + 'static>(
        &self,
        label: &'static str,
        job: impl FnOnce(&Progress) -> anyhow::Result<V> + Send + 'static,
    ) -> Task<V> {
        let (send, result) = mpsc::channel();
        let progress = Arc::new(Progress::default());
        self.running().push(RunningJob {
            label,
            since: Instant::now(),
            progress: progress.clone(),
        });
        self.started.fetch_add(1, Relaxed);
        let (jobs, own) = (self.clone(), progress.clone());
        std::thread::spawn(move || {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| job(&own)))
                .unwrap_or_else(|_| Err(anyhow::anyhow!("a fault in wiregrove stopped this")));
            send.send(outcome.map_err(|error| sentence(&format!("{error:#}"))))
                .ok();
            jobs.running()
                .retain(|running| !Arc::ptr_eq(&running.progress, &own));
            jobs.ctx.request_repaint();
        });
        Task { progress, result }
    }
}

/// Messages put names and flags in backticks, for the terminal. The window shows quotes.
pub(super) fn unmarked(message: &str) -> String {
    let mut quotes = ["“", "”"].into_iter().cycle();
    let mut pieces = message.split('`');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        text + quotes.next().unwrap_or_default() + piece
    })
}

/// Errors are written to follow "error:" on the command line.
pub(super) fn sentence(message: &str) -> String {
    let end = if message.ends_with(['.', '?']) {
        ""
    } else {
        "."
    };
    let message = unmarked(message.trim_end());
    // A file's name keeps its case.
    let first_word = message.split(' ').next().unwrap_or_default();
    match first_word.contains(['.', '/', '\\']) {
        true => message + end,
        false => crate::base::show::capitalised(&message) + end,
    }
}

/// The handle of one background job. Dropping it cancels it.
pub(super) struct Task<V> {
    pub progress: Arc<Progress>,
    result: mpsc::Receiver<JobResult<V>>,
}

impl<V> Task<V> {
    pub(super) fn take(&self) -> Option<JobResult<V>> {
        self.result.try_recv().ok()
    }

    pub(super) fn was_cancelled(&self) -> bool {
        self.progress.check().is_err()
    }
}

impl<V> Drop for Task<V> {
    fn drop(&mut self) {
        self.progress.cancel();
    }
}

/// A shared value that is equal only to itself, so that it is cheap as part of a key.
pub(super) struct ByAddress<T>(pub Arc<T>);

impl<T> ByAddress<T> {
    pub(super) fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Clone for ByAddress<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> PartialEq for ByAddress<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> std::ops::Deref for ByAddress<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A value that follows from a key. One job runs at a time, and keys that come and go meanwhile are skipped.
pub(super) struct Latest<K, V> {
    done: Option<(K, JobResult<V>)>,
    running: Option<(K, Task<V>)>,
    is_superseded: bool,
    generation: u64,
}

impl<K, V> Default for Latest<K, V> {
    fn default() -> Self {
        Self {
            done: None,
            running: None,
            is_superseded: false,
            generation: 0,
        }
    }
}

impl<K: Clone + PartialEq + Send + 'static, V: Send + 'static> Latest<K, V> {
    /// A job sees nothing but its key, so the key cannot miss an input. Returns the latest value, even if stale.
    pub(super) fn want(
        &mut self,
        jobs: &Jobs,
        label: &'static str,
        key: K,
        job: fn(&K, &Progress) -> anyhow::Result<V>,
    ) -> Option<&V> {
        if let Some(outcome) = self.running.as_ref().and_then(|(_, task)| task.take())
            && let Some((finished, _)) = self.running.take()
            && (outcome.is_ok() || !self.is_superseded)
        {
            self.done = Some((finished, outcome));
            // What was drawn earlier in this frame may still look stale.
            jobs.ctx.request_repaint();
        }
        match &self.running {
            // While following, a job that gave way to every newer key would never end.
            Some((running, task)) if *running != key && !jobs.is_following => {
                task.progress.cancel();
                self.is_superseded = true;
            }
            None if self.done.as_ref().is_none_or(|(done, _)| *done != key) => {
                let own = key.clone();
                self.running = Some((key, jobs.spawn(label, move |progress| job(&own, progress))));
                self.is_superseded = false;
            }
            _ => {}
        }
        self.value()
    }

    /// The same for a value that holds ids, and so is never of an older capture. While following it is worked out at
    /// once, since an excerpt is small, and a pane that waited would flicker.
    pub(super) fn want_current(
        &mut self,
        jobs: &Jobs,
        label: &'static str,
        key: K,
        job: fn(&K, &Progress) -> anyhow::Result<V>,
    ) -> Option<&V> {
        if self.generation != jobs.generation {
            *self = Self {
                generation: jobs.generation,
                ..Self::default()
            };
        }
        if jobs.is_following && self.done.as_ref().is_none_or(|(done, _)| *done != key) {
            let outcome =
                job(&key, &Progress::default()).map_err(|error| sentence(&format!("{error:#}")));
            self.done = Some((key.clone(), outcome));
            self.running = None;
        }
        self.want(jobs, label, key, job)
    }

    pub(super) fn value(&self) -> Option<&V> {
        self.done.as_ref()?.1.as_ref().ok()
    }

    /// Only if it is for the key that was last wanted.
    pub(super) fn fresh(&self) -> Option<&JobResult<V>> {
        self.done
            .as_ref()
            .filter(|_| self.running.is_none())
            .map(|(_, outcome)| outcome)
    }

    /// The key of the value that there is.
    pub(super) fn key(&self) -> Option<&K> {
        self.done.as_ref().map(|(key, _)| key)
    }

    pub(super) fn is_working(&self) -> bool {
        self.running.is_some()
    }

    pub(super) fn error(&self) -> Option<&str> {
        self.fresh()?.as_ref().err().map(String::as_str)
    }

    /// So that it is computed again.
    pub(super) fn forget(&mut self) {
        self.done = None;
    }
}
