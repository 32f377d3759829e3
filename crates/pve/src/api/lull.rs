//! Finds a moment at which none of our tasks on a node is about to end.
//!
//! A handler that starts a task forks, and waits for a word from the child. If another task of the
//! same daemon ends just then, its signal interrupts that wait, and the call fails with "got no
//! worker upid". Most calls can then be sent again. Those that have claimed a guest's id by then
//! leave remains that only root can clear, so they wait for a lull.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedMutexGuard, watch};

/// A task that outlasts this wait is unlikely to end in any one moment, and holds up nobody again.
const PATIENCE: Duration = Duration::from_secs(10);
/// From sending a request until its worker has started, on a busy node.
const FORK_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Lulls(Mutex<HashMap<String, Arc<Node>>>);

#[derive(Default)]
struct Node {
    /// First come, first served, so that a stream of new tasks cannot put off a lull for ever.
    turn: Arc<tokio::sync::Mutex<()>>,
    tasks: watch::Sender<Tasks>,
}

#[derive(Default)]
struct Tasks {
    running: HashMap<u64, Running>,
    admitted: u64,
    /// For each kind of work, the least time that it has taken.
    quickest: HashMap<String, Duration>,
}

struct Running {
    /// `None` until Proxmox has named the task.
    kind: Option<String>,
    since: Instant,
    is_waited_out: bool,
}

impl Tasks {
    fn may_end_soon(&self, task: &Running) -> bool {
        let oldest_alike = || {
            let alike = self.running.values().filter(|it| it.kind == task.kind);
            alike.map(|it| it.since.elapsed()).max()
        };
        let least = (task.kind.as_ref())
            .and_then(|kind| self.quickest.get(kind).copied().or_else(oldest_alike));
        !task.is_waited_out && task.since.elapsed() + FORK_TIME >= least.unwrap_or_default() / 2
    }

    fn is_lull(&self) -> bool {
        !self.running.values().any(|task| self.may_end_soon(task))
    }

    fn stop_waiting(&mut self) {
        let late = self.running.iter().filter(|(_, it)| self.may_end_soon(it));
        for number in Vec::from_iter(late.map(|(number, _)| *number)) {
            self.running
                .entry(number)
                .and_modify(|task| task.is_waited_out = true);
        }
    }
}

/// Stands for a request and its task, until it is dropped.
pub(super) struct Slot {
    node: Arc<Node>,
    number: u64,
    /// Keeps other tasks from starting, and so from ending, until the reply has come.
    turn: Option<OwnedMutexGuard<()>>,
}

impl Lulls {
    pub(super) async fn admit(&self, node: &str, in_a_lull: bool) -> Slot {
        let node = (self.0.lock().unwrap_or_else(PoisonError::into_inner))
            .entry(node.to_owned())
            .or_default()
            .clone();
        let turn = node.turn.clone().lock_owned().await;
        if in_a_lull {
            let mut tasks = node.tasks.subscribe();
            let lull = tokio::time::timeout(PATIENCE, tasks.wait_for(Tasks::is_lull));
            if lull.await.is_err() {
                node.tasks.send_modify(Tasks::stop_waiting);
            }
        }
        let mut number = 0;
        node.tasks.send_modify(|tasks| {
            tasks.admitted += 1;
            number = tasks.admitted;
            let task = Running {
                kind: None,
                since: Instant::now(),
                is_waited_out: false,
            };
            tasks.running.insert(number, task);
        });
        Slot {
            node,
            number,
            turn: in_a_lull.then_some(turn),
        }
    }
}

impl Slot {
    /// Tasks of one `kind` are expected to take about as long as each other.
    pub(super) fn has_started(&mut self, kind: String) {
        self.node.tasks.send_modify(|tasks| {
            let task = tasks.running.entry(self.number);
            task.and_modify(|task| (task.kind, task.since) = (Some(kind), Instant::now()));
        });
        self.turn = None;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.node.tasks.send_modify(|tasks| {
            if let Some(Running {
                kind: Some(kind),
                since,
                ..
            }) = tasks.running.remove(&self.number)
            {
                let quickest = tasks.quickest.entry(kind).or_insert(Duration::MAX);
                *quickest = since.elapsed().min(*quickest);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Tasks of one kind with these ages in seconds, where the quickest so far took `quickest`.
    fn tasks(ages: &[u64], quickest: Option<u64>) -> Tasks {
        let running = ages.iter().zip(0..).map(|(age, number)| {
            let task = Running {
                kind: Some("qmcreate".into()),
                since: Instant::now() - Duration::from_secs(*age),
                is_waited_out: false,
            };
            (number, task)
        });
        let quickest = quickest.map(|seconds| ("qmcreate".into(), Duration::from_secs(seconds)));
        Tasks {
            running: running.collect(),
            quickest: quickest.into_iter().collect(),
            admitted: 0,
        }
    }

    #[test]
    fn only_a_task_that_may_be_near_its_end_is_waited_for() {
        for (ages, quickest, is_lull) in [
            (&[][..], None, true),
            (&[0], None, false),
            (&[0], Some(1), false),
            (&[0, 5], Some(20), true),
            (&[0, 12], Some(20), false),
        ] {
            assert_eq!(
                tasks(ages, quickest).is_lull(),
                is_lull,
                "{ages:?} {quickest:?}"
            );
        }
    }

    #[test]
    fn a_task_that_has_outlasted_a_wait_shows_that_younger_ones_of_its_kind_are_long() {
        let mut tasks = tasks(&[10, 0], None);
        assert!(!tasks.is_lull());
        tasks.stop_waiting();
        assert!(tasks.is_lull() && !tasks.running[&1].is_waited_out);
    }
}
