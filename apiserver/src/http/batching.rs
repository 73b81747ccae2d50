//! Fewer system calls. HTTP/2 flushes after each frame of data; here a flush waits until the connection has nothing
//! more to say.

use std::{
    future::poll_fn,
    io,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll},
};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf};

const BUFFER_BYTES: usize = 64 << 10;

/// Until a `drive` has ended, what is written to it is sure to be sent only within that. A connection that has been upgraded
/// outlives it, and flushes for itself.
pub(super) struct Batching<S> {
    stream: Arc<Mutex<BufWriter<S>>>,
    is_released: Arc<AtomicBool>,
}

impl<S> Clone for Batching<S> {
    fn clone(&self) -> Self {
        Self { stream: self.stream.clone(), is_released: self.is_released.clone() }
    }
}

impl<S: AsyncWrite + Unpin> Batching<S> {
    pub(super) fn new(stream: S) -> Self {
        Self { stream: Arc::new(BufWriter::with_capacity(BUFFER_BYTES, stream).into()), is_released: Arc::default() }
    }

    /// Runs `work`, which uses a clone of this, and flushes whenever it pauses and when it ends.
    pub(super) async fn drive<T>(&self, work: impl Future<Output = T>) -> io::Result<T> {
        let flush = |context: &mut Context<'_>| Pin::new(&mut *self.stream.lock()).poll_flush(context);
        let mut work = pin!(work);
        let outcome = poll_fn(|context| match work.as_mut().poll(context) {
            Poll::Pending if let Poll::Ready(Err(error)) = flush(context) => Poll::Ready(Err(error)),
            other => other.map(Ok),
        })
        .await?;
        self.is_released.store(true, Ordering::SeqCst);
        poll_fn(flush).await.map(|()| outcome)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for Batching<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream.lock()).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Batching<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.stream.lock()).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.is_released.load(Ordering::SeqCst) {
            Pin::new(&mut *self.stream.lock()).poll_flush(context)
        } else {
            Poll::Ready(Ok(()))
        }
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream.lock()).poll_shutdown(context)
    }
}
