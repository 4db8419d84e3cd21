//! The stream under the WebSocket. Reads pass through the [`Splitter`] and wait for room in the [`Budget`].

use std::collections::VecDeque;
use std::io::{self, Read};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader, ReadBuf};

use super::budget::{Budget, Reservation};
use super::splitter::Splitter;
use super::{READ_BUFFER_BYTES, Violation};
use crate::net::Stream;
use meris_core::protocol::close;

pub struct LimitedStream {
    stream: BufReader<Stream>,
    splitter: Splitter,
    /// What the splitter has written and the WebSocket has not read yet.
    output: VecDeque<u8>,
    reservation: Reservation,
}

impl LimitedStream {
    pub fn new(stream: Stream, splitter: Splitter, budget: &'static Budget) -> Self {
        Self {
            stream: BufReader::with_capacity(READ_BUFFER_BYTES, stream),
            splitter,
            output: VecDeque::new(),
            reservation: Reservation::new(budget),
        }
    }

    /// The bytes as they come, for a reader that throws them away.
    pub fn unlimited(&mut self) -> &mut Stream {
        self.stream.get_mut()
    }

    /// Feeds the splitter once, and returns how many bytes it took. 0 is the end of the stream.
    fn poll_feed(&mut self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        if let Some(bytes) = self.splitter.room_needed() {
            ready!(self.reservation.poll_reserve(context, bytes));
        }

        // The socket is asked before the timer, so that bytes which waited for us don't count as a stall.
        let input = Pin::new(&mut self.stream).poll_fill_buf(context)?;
        if input.is_ready() {
            self.reservation.record_progress();
        }
        if self.reservation.poll_overdue(context).is_ready() {
            return Poll::Ready(Err(io::Error::other(Violation(close::TOO_BIG))));
        }

        let taken = self.splitter.feed(ready!(input), &mut self.output).map_err(io::Error::other)?;
        Pin::new(&mut self.stream).consume(taken);
        if self.splitter.room_needed().is_none() {
            self.reservation.release();
        }
        Poll::Ready(Ok(taken))
    }
}

impl AsyncRead for LimitedStream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        while self.output.is_empty() {
            let taken = ready!(self.poll_feed(context))?;
            if taken == 0 {
                break;
            }
        }
        let length = self.output.read(buffer.initialize_unfilled())?;
        buffer.advance(length);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for LimitedStream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
