//! A socket whose input can be read ahead, since a hang-up shows only behind all that was sent.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use socket2::SockRef;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::TcpStream;

use crate::base::budget::{Budget, Permit};

const CHUNK_BYTES: usize = 16 << 10;
/// More than the systems at both ends buffer by default, and so more than a client leaves behind.
const MAX_BYTES: usize = 16 << 20;

pub(super) struct Lookahead {
    pub socket: TcpStream,
    chunks: VecDeque<(Bytes, Permit)>,
    bytes: usize,
    reader: Waker,
}

/// What reading ahead has come to.
pub(super) enum Found {
    /// This many bytes, and no more for now.
    Bytes(usize),
    End,
    NoRoom,
}

impl Lookahead {
    pub fn new(socket: TcpStream) -> Lookahead {
        Lookahead { socket, chunks: VecDeque::new(), bytes: 0, reader: Waker::noop().clone() }
    }

    /// It asks the system itself, since what the runtime knows may be from before a stall.
    pub fn fill(&mut self, budget: &Budget) -> Found {
        let (before, mut chunk) = (self.bytes, [0; CHUNK_BYTES]);
        // The reader will get no event for what is taken here.
        self.reader.wake_by_ref();
        while let Some(permit) = budget.try_take(CHUNK_BYTES).filter(|_| self.bytes < MAX_BYTES) {
            match (&*SockRef::from(&self.socket)).read(&mut chunk) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    return Found::Bytes(self.bytes - before);
                }
                Ok(0) | Err(_) => return Found::End,
                Ok(length) => {
                    self.bytes += length;
                    self.chunks.push_back((Bytes::copy_from_slice(&chunk[..length]), permit));
                }
            }
        }
        Found::NoRoom
    }

    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Some((chunk, _)) = self.chunks.front_mut() else {
            self.reader.clone_from(cx.waker());
            return Pin::new(&mut self.socket).poll_read(cx, buffer);
        };
        let part = chunk.split_to(chunk.len().min(buffer.remaining()));
        buffer.put_slice(&part);
        self.bytes -= part.len();
        self.chunks.pop_front_if(|(chunk, _)| chunk.is_empty());
        Poll::Ready(Ok(()))
    }
}
