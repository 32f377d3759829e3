//! Tasks: the work that Proxmox goes on with after it has replied.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value as Json;

use super::lull::Slot;
use super::wait::{FIRST_POLL, SLOWEST_POLL, poll, poll_delay};
use super::{Client, Error, Fields, Request, Result};

const BETWEEN_REPORTS: Duration = Duration::from_secs(5);
const LATEST_FIRST_POLL: Duration = Duration::from_secs(1);
/// Between two looks, whichever tasks they are at.
const POLL_SPACING: Duration = Duration::from_millis(10);
/// How long the status may stay unreadable. A new task is unknown until its log file exists.
const BLIND_LIMIT: Duration = Duration::from_secs(15);
/// How long an aborted task gets to clean up after itself.
const ABORT_PATIENCE: Duration = Duration::from_secs(6);
const ABORT_POLL: Duration = Duration::from_millis(100);
const LOG_TAIL: usize = 10;
/// Proxmox 8 logs this without counting it as a warning.
const DISK_REMAINS: &str = "Could not remove disk";
const MOST_WARNINGS: usize = 20;

/// What a task that succeeded had to say.
pub struct TaskWarnings {
    pub upid: String,
    pub lines: Vec<String>,
}

enum Status {
    Running,
    Succeeded { has_warned: bool },
    Failed(String),
}

impl From<&Json> for Status {
    fn from(row: &Json) -> Self {
        let exit = row.text("exitstatus");
        let has_warned = exit.starts_with("WARNINGS");
        match row.text("status").as_str() {
            "stopped" if has_warned || exit == "OK" => Self::Succeeded { has_warned },
            "stopped" => Self::Failed(exit),
            _ => Self::Running,
        }
    }
}

pub struct Task {
    pub upid: String,
    /// Where it runs, which need not be the node that the request named.
    node: String,
    /// While it is held, a create knows that this task may end.
    slot: Option<Slot>,
}

impl Task {
    /// `None` for the reply of a call that finished at once.
    fn from_reply(reply: &Json) -> Option<Self> {
        let upid = reply.as_str()?;
        let (node, _) = upid.strip_prefix("UPID:")?.split_once(':')?;
        Some(Self {
            upid: upid.to_owned(),
            node: node.to_owned(),
            slot: None,
        })
    }

    /// A task that imports a disk takes far longer than others of its type.
    fn holding(mut self, mut slot: Slot, imports: bool) -> Self {
        slot.has_started(format!("{} {imports}", self.kind()));
        self.slot = Some(slot);
        self
    }

    /// Such as `qmclone`.
    fn kind(&self) -> &str {
        self.upid.split(':').nth(5).unwrap_or_default()
    }

    fn get(&self, part: &str) -> Request {
        Request::get(["nodes", &self.node, "tasks", &self.upid, part])
    }
}

/// Spares the node's three workers the looks that would find a task still running. On Proxmox's
/// daemons, creates and clones take 5 to 10% longer without it.
#[derive(Default)]
pub(super) struct Pace {
    /// For each type of task, how long the last one took.
    usual: Mutex<HashMap<String, Duration>>,
    /// Each waiter holds a clone.
    waiters: Arc<()>,
}

impl Pace {
    fn usual(&self) -> MutexGuard<'_, HashMap<String, Duration>> {
        self.usual.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn delay(&self, waited: Duration) -> Duration {
        let waiters = u32::try_from(Arc::strong_count(&self.waiters) - 1).unwrap_or(u32::MAX);
        poll_delay(waited)
            .max(POLL_SPACING.saturating_mul(waiters))
            .min(SLOWEST_POLL)
    }

    fn first_delay(&self, task: &Task) -> Duration {
        let usual = self.usual().get(task.kind()).copied();
        usual.map_or(self.delay(Duration::ZERO), |usual| {
            usual.clamp(FIRST_POLL, LATEST_FIRST_POLL)
        })
    }

    /// A task that had ended at the first look may have been much quicker, so the next is sooner.
    fn learn(&self, task: &Task, took: Duration, was_seen_running: bool) {
        let usual = if was_seen_running {
            took
        } else {
            took * 9 / 10
        };
        self.usual().insert(task.kind().to_owned(), usual);
    }
}

/// As in `transferred 1.0 GiB of 2.0 GiB (50.00%)` and `32768K ..... 12% 4.1M 9s`.
fn last_percentage(log: &str) -> Option<f32> {
    let mut words = log.split([' ', '\n', '(', ')']).rev();
    words.find_map(|word| word.strip_suffix('%')?.parse().ok())
}

impl Client {
    /// Sends a request, waits for its task if it starts one, and starts again while a lock is
    /// in the way, all within `timeout`.
    pub fn run(&self, request: Request, timeout: Duration) -> BoxFuture<'_, Result<()>> {
        let attempt = move |left| self.run_once(request.clone(), left);
        Box::pin(self.wait_out(timeout, Error::is_locked, attempt))
    }

    /// The same for a request that HA may take over, in which case the task only files it. Tells
    /// whether that happened.
    pub(crate) async fn run_or_file(&self, request: Request, timeout: Duration) -> Result<bool> {
        let request = &request;
        let attempt = |left| async move {
            let Some(task) = self.start(request.clone()).await? else {
                return Ok(false);
            };
            self.wait(&task, left).await?;
            Ok(task.kind().starts_with("ha"))
        };
        self.wait_out(timeout, Error::is_locked, attempt).await
    }

    /// For a request that may have done part of its work when it meets a lock.
    pub async fn run_once(&self, request: Request, timeout: Duration) -> Result<()> {
        match self.start(request).await? {
            Some(task) => self.wait(&task, timeout).await,
            None => Ok(()),
        }
    }

    /// Sends a request that may start a task. Keep the task until it has ended.
    pub fn start(&self, request: Request) -> BoxFuture<'_, Result<Option<Task>>> {
        Box::pin(async move {
            let admission = self
                .lulls()
                .admit(request.node(), request.locks_before_task);
            let slot = self.stop_signal().run_until_cancelled(admission).await;
            let slot = slot.ok_or(Error::Interrupted)?;
            self.ensure_running()?;
            let imports = (request.params.iter()).any(|(_, value)| value.contains("import-from="));
            let task = Task::from_reply(&self.send(request).await?);
            Ok(task.map(|task| task.holding(slot, imports)))
        })
    }

    /// The task that an [`upload`](Self::upload) started.
    pub async fn task_of_upload(&self, reply: &Json) -> Option<Task> {
        let task = Task::from_reply(reply)?;
        let slot = self.lulls().admit(&task.node, false).await;
        Some(task.holding(slot, false))
    }

    pub fn wait<'a>(&'a self, task: &'a Task, timeout: Duration) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let started = Instant::now();
            let pace = self.pace();
            let _waiting = pace.waiters.clone();
            self.pause(pace.first_delay(task)).await?;
            let mut last_seen = started;
            let look = |_| async { (started.elapsed(), self.outcome(task).await) };
            let is_over = |(_, seen): &(Duration, Result<Option<Result<()>>>)| match seen {
                Ok(Some(_)) => true,
                Ok(None) => {
                    last_seen = Instant::now();
                    false
                }
                Err(error) => {
                    tracing::warn!("{error}");
                    error.is_forbidden() || last_seen.elapsed() > BLIND_LIMIT
                }
            };
            let pause = |_| self.pause(pace.delay(started.elapsed()));
            let waited = poll(
                timeout.saturating_sub(started.elapsed()),
                pause,
                look,
                is_over,
            );
            let waited = tokio::select! {
                waited = waited => waited,
                never = self.narrate(task, started) => match never {},
            };
            match waited.unless_interrupted()? {
                (took, Ok(Some(outcome))) => {
                    pace.learn(task, took, last_seen != started);
                    outcome
                }
                (_, Err(error)) if error.is_forbidden() || started.elapsed() < timeout => {
                    Err(error)
                }
                _ => Err(Error::TaskTimeout {
                    upid: task.upid.clone(),
                    waited: Duration::from_secs(started.elapsed().as_secs()),
                }),
            }
        })
    }

    /// Of the task's log it repeats only the percentage, since a line may hold a URL's password.
    async fn narrate(&self, task: &Task, started: Instant) -> Infallible {
        if !tracing::enabled!(tracing::Level::INFO) {
            return std::future::pending().await;
        }
        loop {
            tokio::time::sleep(BETWEEN_REPORTS).await;
            let log = self.log_tail(task).await.unwrap_or_default();
            let progress = last_percentage(&log).map(|it| format!(", and is at {it}%"));
            let (upid, seconds) = (&task.upid, started.elapsed().as_secs());
            tracing::info!(
                "task {upid} has run for {seconds} s{}",
                progress.unwrap_or_default()
            );
        }
    }

    /// How the task ended, or `None` while it runs.
    pub async fn outcome(&self, task: &Task) -> Result<Option<Result<()>>> {
        let status = match Status::from(&self.send(task.get("status")).await?) {
            Status::Running => return Ok(None),
            Status::Failed(status) => status,
            Status::Succeeded { has_warned } => {
                if has_warned || task.kind() == "qmdestroy" {
                    self.pass_on_warnings(task, has_warned).await;
                }
                return Ok(Some(Ok(())));
            }
        };
        let log = self
            .log_tail(task)
            .await
            .unwrap_or_else(|error| format!("(not readable: {error})"));
        Ok(Some(Err(Error::TaskFailed {
            upid: task.upid.clone(),
            status,
            log,
        })))
    }

    /// Asks the task to end, without waiting for that.
    pub async fn abort(&self, task: &Task) -> Result<()> {
        self.send(Request::delete(["nodes", &task.node, "tasks", &task.upid]).repeatable())
            .await
            .map(drop)
    }

    /// How the task ended, if it did. Goes on after Ctrl-C, since the state depends on it.
    pub async fn abort_and_wait(&self, task: &Task) -> Result<Option<Result<()>>> {
        self.abort(task).await?;
        let pause = |_| tokio::time::sleep(ABORT_POLL).map(Ok);
        let is_over = |seen: &Result<_>| !matches!(seen, Ok(None));
        poll(ABORT_PATIENCE, pause, |_| self.outcome(task), is_over)
            .await
            .last
    }

    async fn pass_on_warnings(&self, task: &Task, has_warned: bool) {
        let log = self.send(task.get("log").param("limit", 0)).await;
        let lines = log.iter().flat_map(|log| log.rows()).filter_map(|row| {
            let line = row["t"].as_str()?;
            let warning = line.strip_prefix("WARN: ");
            warning.or(line.starts_with(DISK_REMAINS).then_some(line))
        });
        let mut lines = Vec::from_iter(lines.take(MOST_WARNINGS).map(str::to_owned));
        if has_warned && lines.is_empty() {
            lines.push("its warnings could not be read".into());
        }
        if !lines.is_empty() {
            let upid = task.upid.clone();
            self.report(TaskWarnings { upid, lines });
        }
    }

    async fn log_tail(&self, task: &Task) -> Result<String> {
        let mut page = self.send_for_body(task.get("log")).await?;
        let total = page
            .int("total")
            .and_then(|total| usize::try_from(total).ok())
            .unwrap_or(0);
        if total > page["data"].rows().len() {
            page = self
                .send_for_body(
                    task.get("log")
                        .param("start", total.saturating_sub(LOG_TAIL)),
                )
                .await?;
        }
        let lines = page["data"].rows();
        let tail = lines.iter().skip(lines.len().saturating_sub(LOG_TAIL));
        Ok(tail
            .map(|line| format!("  {}", line.text("t")))
            .collect::<Vec<_>>()
            .join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_is_the_last_percentage_and_no_part_of_a_url() {
        for (log, expected) in [
            (
                "transferred 0 B (0.00%)\ntransferred 1.0 GiB of 2.0 GiB (50.00%)",
                Some(50.0),
            ),
            ("INFO:  12% (1 GiB of 8 GiB) in 3s\nINFO: more", Some(12.0)),
            ("downloading https://u:12%34@host/a%20b", None),
        ] {
            assert_eq!(last_percentage(log), expected, "{log}");
        }
    }
}
