//! Asynchronous tasks: queued for a guest's lock, then running, then stopped.

mod api;

pub use api::routes;

use crate::{
    cluster::{Cluster, NO_QUORUM, lock_timeout, now, shared_lock_timeout},
    error::{Error, Result, die},
    faults::Fault,
    guest::Kind,
    router::Call,
};
use serde_json::Value;
use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};
use tokio::sync::oneshot;

type Step = Box<dyn FnOnce(&mut Cluster, &mut Log) -> Result<()> + Send>;
type Cleanup = Box<dyn FnOnce(&mut Cluster) + Send>;

#[derive(Default)]
pub struct Log {
    lines: Vec<String>,
    warnings: usize,
    extra_time: Duration,
}

impl Log {
    pub fn line(&mut self, text: impl Into<String>) {
        self.lines.push(text.into());
    }

    /// Makes the task end in `WARNINGS: n`, which is a success.
    pub fn warn(&mut self, text: impl std::fmt::Display) {
        self.warnings += 1;
        self.line(format!("WARN: {text}"));
    }

    /// From the first step: makes the task last longer, as a shutdown does that the guest ignores.
    pub fn take_longer(&mut self, duration: Duration) {
        self.extra_time += duration;
    }
}

/// A task to be spawned.
pub struct Task {
    node: String,
    kind: String,
    id: String,
    lock: Option<(Kind, u32)>,
    shared_lock: Option<String>,
    turn: Option<Vec<u32>>,
    start: Option<Step>,
    end: Option<Step>,
    cleanup: Option<Cleanup>,
    background: Option<oneshot::Receiver<Result<()>>>,
}

impl Task {
    /// `kind` and `id` are the UPID's, such as `qmstart` and the VMID.
    pub fn new(node: &str, kind: &str, id: impl ToString) -> Self {
        let (node, kind, id) = (node.to_owned(), kind.to_owned(), id.to_string());
        Self {
            node,
            kind,
            id,
            lock: None,
            shared_lock: None,
            turn: None,
            start: None,
            end: None,
            cleanup: None,
            background: None,
        }
    }

    /// Waits for the guest's flock before it starts, and holds it to the end.
    pub fn locking(self, kind: Kind, vmid: u32) -> Self {
        Self {
            lock: Some((kind, vmid)),
            ..self
        }
    }

    /// Takes a cluster-wide lock, which only an injected fault ever holds.
    pub fn locking_shared(self, name: String) -> Self {
        Self {
            shared_lock: Some(name),
            ..self
        }
    }

    /// Waits, without a time-out, for the node's earlier tasks of its type, and until no task holds these guests' flocks.
    pub fn in_turn(self, vmids: Vec<u32>) -> Self {
        Self {
            turn: Some(vmids),
            ..self
        }
    }

    /// Runs as soon as the task has its lock. An error ends the task.
    pub fn on_start(
        self,
        step: impl FnOnce(&mut Cluster, &mut Log) -> Result<()> + Send + 'static,
    ) -> Self {
        Self {
            start: Some(Box::new(step)),
            ..self
        }
    }

    /// Runs when the task's time is up, unless it was stopped or made to fail.
    pub fn on_end(
        self,
        step: impl FnOnce(&mut Cluster, &mut Log) -> Result<()> + Send + 'static,
    ) -> Self {
        Self {
            end: Some(Box::new(step)),
            ..self
        }
    }

    /// Undoes `on_start`: runs if the task fails or is stopped after that step succeeded. A task without that
    /// step runs it on every failure, to undo what its handler did.
    pub fn on_failure(self, cleanup: impl FnOnce(&mut Cluster) + Send + 'static) -> Self {
        Self {
            cleanup: Some(Box::new(cleanup)),
            ..self
        }
    }

    /// Real I/O that runs with the cluster unlocked, and must succeed before `on_end`.
    pub fn awaiting(self, work: impl Future<Output = Result<()>> + Send + 'static) -> Self {
        let (mut sender, receiver) = oneshot::channel();
        tokio::spawn(async move {
            tokio::select! {
                outcome = work => drop(sender.send(outcome)),
                () = sender.closed() => {}
            }
        });
        Self {
            background: Some(receiver),
            ..self
        }
    }

    /// Returns the UPID. If the worker does not start, what the handler has done stays.
    pub fn spawn(self, cluster: &mut Cluster, call: &Call) -> Result<Value> {
        let tasks = &mut cluster.tasks;
        if call.fault == Some(Fault::NoWorker)
            || !call.internal && tasks.interrupts_fork(&self.node)
        {
            return die("got no worker upid - start worker failed");
        }
        let mut log = Log::default();
        if let Some(Fault::TaskWarning(text)) = &call.fault {
            log.warn(text);
        }
        let (pid, started) = (0x1000 + tasks.records.len(), now());
        let upid = format!(
            "UPID:{}:{pid:08X}:{:08X}:{started:08X}:{}:{}:{}:",
            self.node,
            pid * 7,
            self.kind,
            self.id,
            call.user
        );
        let duration = *tasks
            .durations
            .get(&self.kind)
            .unwrap_or(&cluster.options.task_duration);
        let record = Record {
            node: self.node.clone(),
            kind: self.kind.clone(),
            id: self.id.clone(),
            user: call.user.clone(),
            pid,
            started,
            ended: None,
            log,
            unknown_for_polls: if let Some(Fault::UnknownTask { polls }) = call.fault {
                polls
            } else {
                0
            },
        };
        tasks.records.insert(upid.clone(), record);
        tasks.active.push(Active {
            upid: upid.clone(),
            task: self,
            duration: if call.internal {
                Duration::ZERO
            } else {
                duration
            },
            fault: call.fault.clone(),
            phase: Phase::Queued {
                give_up: Instant::now() + cluster.options.lock_timeout,
            },
        });
        Ok(upid.into())
    }
}

enum Phase {
    Queued { give_up: Instant },
    Running { until: Instant },
}

struct Active {
    upid: String,
    task: Task,
    duration: Duration,
    fault: Option<Fault>,
    phase: Phase,
}

pub struct Record {
    node: String,
    kind: String,
    id: String,
    user: String,
    pid: usize,
    started: u64,
    /// The time and the exit status.
    ended: Option<(u64, String)>,
    log: Log,
    unknown_for_polls: usize,
}

#[derive(Default)]
pub struct Tasks {
    records: BTreeMap<String, Record>,
    active: Vec<Active>,
    /// Durations by task type, overriding the general one.
    pub durations: BTreeMap<String, Duration>,
    /// How long a handler waits to hear from the worker that it has forked.
    pub fork_time: Duration,
}

/// A copy has the settings and no tasks, whose steps can run only once.
impl Clone for Tasks {
    fn clone(&self) -> Self {
        Self {
            durations: self.durations.clone(),
            fork_time: self.fork_time,
            ..Self::default()
        }
    }
}

impl Tasks {
    /// The SIGCHLD of a task that ends during that wait interrupts it. A real node has three
    /// processes that fork, and only one of them gets the signal; this is the worst case.
    fn interrupts_fork(&self, node: &str) -> bool {
        let forked = Instant::now() + self.fork_time;
        !self.fork_time.is_zero()
            && self.active.iter().any(|active| {
                active.task.node == node
                    && matches!(active.phase, Phase::Running { until } if until < forked)
            })
    }

    pub fn holds_lock(&self, vmid: u32) -> bool {
        let running = self
            .active
            .iter()
            .filter(|active| matches!(active.phase, Phase::Running { .. }));
        running
            .filter_map(|active| active.task.lock)
            .any(|(_, locked)| locked == vmid)
    }

    fn has_turn(&self, waiting: &Active) -> bool {
        let Task {
            node, kind, turn, ..
        } = &waiting.task;
        let mut alike = self
            .active
            .iter()
            .filter(|it| it.task.node == *node && it.task.kind == *kind);
        alike.next().is_some_and(|first| first.upid == waiting.upid)
            && !turn.iter().flatten().any(|vmid| self.holds_lock(*vmid))
    }

    pub fn is_idle(&self) -> bool {
        self.active.is_empty()
    }

    /// `None` while the task runs.
    pub fn outcome(&self, upid: &str) -> Option<Result<()>> {
        let (_, status) = self.records.get(upid)?.ended.as_ref()?;
        Some(if status == "OK" || status.starts_with("WARNINGS: ") {
            Ok(())
        } else {
            die(status)
        })
    }
}

impl Cluster {
    pub fn advance_tasks(&mut self) {
        while let Some(index) = self.next_ready_task() {
            let mut active = self.tasks.active.remove(index);
            let mut log = self
                .tasks
                .records
                .get_mut(&active.upid)
                .map(|record| std::mem::take(&mut record.log))
                .unwrap_or_default();
            let queued = matches!(active.phase, Phase::Queued { .. });
            let outcome = if queued {
                self.start_task(&mut active, &mut log)
            } else {
                self.end_task(&mut active, &mut log)
            };
            active.phase = Phase::Running {
                until: Instant::now() + active.duration + log.extra_time,
            };
            if let Some(record) = self.tasks.records.get_mut(&active.upid) {
                record.log = log;
            }
            if queued && outcome.is_ok() {
                self.tasks.active.insert(index, active);
            } else {
                self.close_task(active, outcome);
            }
        }
    }

    fn next_ready_task(&self) -> Option<usize> {
        let now = Instant::now();
        self.tasks
            .active
            .iter()
            .position(|active| match active.phase {
                Phase::Queued { .. } if active.task.turn.is_some() => self.tasks.has_turn(active),
                Phase::Queued { give_up } => {
                    now >= give_up
                        || !active
                            .task
                            .lock
                            .is_some_and(|(_, vmid)| self.tasks.holds_lock(vmid))
                }
                Phase::Running { until } => {
                    now >= until
                        && active
                            .task
                            .background
                            .as_ref()
                            .is_none_or(|work| !work.is_empty())
                }
            })
    }

    fn start_task(&mut self, active: &mut Active, log: &mut Log) -> Result<()> {
        let task = &mut active.task;
        let injected = active.fault == Some(Fault::HeldLock);
        let locked = match task.lock {
            Some((kind, vmid)) if injected || self.tasks.holds_lock(vmid) => {
                Err(lock_timeout(&kind.lock_file(vmid)))
            }
            None if injected => Err(match &task.shared_lock {
                Some(name) => shared_lock_timeout(name),
                None => lock_timeout("/var/lock/pve-manager/pve-storage-local"),
            }),
            _ => Ok(()),
        };
        let Some(step) = task.start.take() else {
            return locked;
        };
        locked
            .and_then(|()| step(self, log))
            .inspect_err(|_| task.cleanup = None)
    }

    fn end_task(&mut self, active: &mut Active, log: &mut Log) -> Result<()> {
        if let Some(mut work) = active.task.background.take() {
            work.try_recv()
                .unwrap_or_else(|_| die("unexpected status"))?;
        }
        if active.fault == Some(Fault::FailedTask) {
            return die("command failed: Input/output error");
        }
        if !self.quorate && active.task.lock.is_some() && !active.duration.is_zero() {
            return die(NO_QUORUM);
        }
        active
            .task
            .end
            .take()
            .map_or(Ok(()), |step| step(self, log))
    }

    fn close_task(&mut self, active: Active, outcome: Result<()>) {
        if let (Err(_), None, Some(cleanup)) = (&outcome, active.task.start, active.task.cleanup) {
            cleanup(self);
        }
        let Some(record) = self.tasks.records.get_mut(&active.upid) else {
            return;
        };
        let status = match (&outcome, record.log.warnings) {
            (Err(error), _) => error.to_string().trim_end().replace('\n', " "),
            (Ok(()), 0) => "OK".to_owned(),
            (Ok(()), count) => format!("WARNINGS: {count}"),
        };
        record.log.line(format!(
            "TASK {}{status}",
            if outcome.is_err() { "ERROR: " } else { "" }
        ));
        record.ended = Some((now(), status));
    }

    /// Stops the running tasks of one type and id.
    pub fn abort_tasks(&mut self, kind: &str, id: &str) {
        let chosen = self
            .tasks
            .active
            .iter()
            .filter(|active| active.task.kind == kind && active.task.id == id);
        for upid in chosen.map(|active| active.upid.clone()).collect::<Vec<_>>() {
            self.stop_task(&upid);
        }
    }

    fn stop_task(&mut self, upid: &str) {
        if let Some(index) = self
            .tasks
            .active
            .iter()
            .position(|active| active.upid == upid)
        {
            let active = self.tasks.active.remove(index);
            self.close_task(active, Err(Error::new("received interrupt")));
        }
    }
}
