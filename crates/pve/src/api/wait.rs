//! The one way to wait for something that has to be asked for again and again.

use std::time::{Duration, Instant};

use super::{Client, Error, Result};

pub(super) const FIRST_POLL: Duration = Duration::from_millis(20);
pub(super) const SLOWEST_POLL: Duration = Duration::from_secs(2);

/// The delay before the next look, so that waiting adds about a fifth to the time taken.
pub(super) fn poll_delay(waited: Duration) -> Duration {
    (waited / 4).clamp(FIRST_POLL, SLOWEST_POLL)
}

/// How a wait ended.
#[must_use]
pub struct Waited<T> {
    /// What was seen last. If patience ran out, it is not what was waited for.
    pub last: T,
    is_interrupted: bool,
}

impl<T> Waited<T> {
    pub fn unless_interrupted(self) -> Result<T> {
        match self.is_interrupted {
            true => Err(Error::Interrupted),
            false => Ok(self.last),
        }
    }
}

/// `look` is told how much patience is left, and `pause` how long the wait has lasted.
pub(super) async fn poll<T, L: Future<Output = T>, P: Future<Output = Result<()>>>(
    patience: Duration,
    pause: impl Fn(Duration) -> P,
    mut look: impl FnMut(Duration) -> L,
    mut is_over: impl FnMut(&T) -> bool,
) -> Waited<T> {
    let started = Instant::now();
    loop {
        let last = look(patience.saturating_sub(started.elapsed())).await;
        let has_ended = is_over(&last) || started.elapsed() >= patience;
        if has_ended || pause(started.elapsed()).await.is_err() {
            return Waited {
                last,
                is_interrupted: !has_ended,
            };
        }
    }
}

impl Client {
    /// Looks at least once, and again until `is_over`, `patience` runs out or Ctrl-C comes. `look`
    /// is told how much patience is left.
    pub async fn wait_until<T, L: Future<Output = T>>(
        &self,
        patience: Duration,
        look: impl FnMut(Duration) -> L,
        is_over: impl FnMut(&T) -> bool,
    ) -> Waited<T> {
        self.wait_sparingly(Duration::ZERO, patience, look, is_over)
            .await
    }

    /// The same for a look that costs Proxmox much, with at least `spacing` between two.
    pub async fn wait_sparingly<T, L: Future<Output = T>>(
        &self,
        spacing: Duration,
        patience: Duration,
        look: impl FnMut(Duration) -> L,
        is_over: impl FnMut(&T) -> bool,
    ) -> Waited<T> {
        let pause = |waited| self.pause(poll_delay(waited).max(spacing));
        poll(patience, pause, look, is_over).await
    }

    /// Repeats `attempt` for as long as it fails with an error that `will_pass`.
    pub async fn wait_out<T, L: Future<Output = Result<T>>>(
        &self,
        patience: Duration,
        will_pass: impl Fn(&Error) -> bool,
        attempt: impl FnMut(Duration) -> L,
    ) -> Result<T> {
        let is_over = |outcome: &Result<T>| match outcome {
            Err(error) if will_pass(error) => {
                tracing::info!("{error}; waiting");
                false
            }
            _ => true,
        };
        self.wait_until(patience, attempt, is_over)
            .await
            .unless_interrupted()?
    }

    /// Backs off before another try at work that began at `started`.
    pub async fn pause_since(&self, started: Instant) -> Result<()> {
        self.pause(poll_delay(started.elapsed())).await
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::ready;

    use super::*;

    #[test]
    fn a_wait_ends_with_its_condition_its_patience_or_an_interrupt() {
        let long = Duration::from_secs(3600);
        for (patience, pause, expected) in [
            (long, Ok(()), (3, false)),
            (Duration::ZERO, Ok(()), (1, false)),
            (long, Err(Error::Interrupted), (1, true)),
        ] {
            let mut looks = 1..;
            let wait = poll(
                patience,
                |_| ready(pause.clone()),
                |_| ready(looks.next().unwrap()),
                |count| *count == 3,
            );
            let waited = wait.now_or_never().unwrap();
            assert_eq!(
                (waited.last, waited.unless_interrupted().is_err()),
                expected
            );
        }
    }
}
