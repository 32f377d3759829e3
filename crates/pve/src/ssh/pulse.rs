//! Tells when a stream has ended or gone silent, and why.
//!
//! The libraries do not: a write that waits for room in a dead channel waits for ever, and russh
//! counts no keep-alives while its socket is full.

use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

pub const CLOSED: &str = "the other end closed it";

#[derive(Default)]
pub struct Pulse {
    has_beaten: AtomicBool,
    cause: OnceLock<String>,
    ended: CancellationToken,
}

impl Pulse {
    /// The first cause is the one that is kept.
    pub fn end(&self, cause: impl ToString) {
        self.cause.get_or_init(|| cause.to_string());
        self.ended.cancel();
    }

    pub fn cause(&self) -> Option<&str> {
        self.cause.get().map(String::as_str)
    }

    /// `None` if the stream ends first.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.ended.run_until_cancelled(work).await
    }

    /// Ends the stream once the other end has shown no sign of life for that long.
    pub fn end_after_silence(self: &Arc<Self>, seconds: u64) {
        let pulse = self.clone();
        tokio::spawn(async move {
            // Ticks are counted, not time, so that a process that was suspended blames nobody.
            let mut quiet = 0;
            while quiet < seconds {
                let tick = tokio::time::sleep(Duration::from_secs(1));
                if pulse.during(tick).await.is_none() {
                    return;
                }
                let has_beaten = pulse.has_beaten.swap(false, Ordering::Relaxed);
                quiet = if has_beaten { 0 } else { quiet + 1 };
            }
            pulse.end(format!("the node did not answer for {seconds} seconds"));
        });
    }

    /// `stream`, which reports here, and fails whoever waits on it once it has ended.
    pub fn watch<S>(self: &Arc<Self>, stream: S) -> Watched<S> {
        let ended = || Box::pin(self.ended.clone().cancelled_owned());
        Watched {
            stream,
            pulse: self.clone(),
            ended_for_reader: ended(),
            ended_for_writer: ended(),
            is_full: false,
        }
    }

    fn beat(&self) {
        self.has_beaten.store(true, Ordering::Relaxed);
    }

    fn error(&self) -> io::Error {
        io::Error::other(self.cause().unwrap_or(CLOSED))
    }
}

pub struct Watched<S> {
    stream: S,
    pulse: Arc<Pulse>,
    ended_for_reader: Pin<Box<WaitForCancellationFutureOwned>>,
    ended_for_writer: Pin<Box<WaitForCancellationFutureOwned>>,
    is_full: bool,
}

impl<S: Unpin> Watched<S> {
    fn poll_output<T>(
        &mut self,
        context: &mut Context,
        poll: impl FnOnce(Pin<&mut S>, &mut Context) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if self.ended_for_writer.as_mut().poll(context).is_ready() {
            return Poll::Ready(Err(self.pulse.error()));
        }
        let polled = poll(Pin::new(&mut self.stream), context);
        // On a slow link the replies wait behind the upload, so room in a full buffer counts too.
        if std::mem::replace(&mut self.is_full, polled.is_pending()) && polled.is_ready() {
            self.pulse.beat();
        }
        Poll::Ready(ready!(polled).inspect_err(|error| self.pulse.end(error)))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.ended_for_reader.as_mut().poll(context).is_ready() {
            return Poll::Ready(Err(self.pulse.error()));
        }
        let room = buffer.remaining();
        let outcome = ready!(Pin::new(&mut self.stream).poll_read(context, buffer));
        match &outcome {
            Ok(()) if room > 0 && buffer.remaining() == room => self.pulse.end(CLOSED),
            Ok(()) => self.pulse.beat(),
            Err(error) => self.pulse.end(error),
        }
        Poll::Ready(outcome)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_output(context, |stream, context| stream.poll_write(context, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.poll_output(context, S::poll_flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.poll_output(context, S::poll_shutdown)
    }
}

impl<S> Drop for Watched<S> {
    fn drop(&mut self) {
        self.pulse.end(CLOSED);
    }
}
