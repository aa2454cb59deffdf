//! Replies that a client has yet to take. Many clients send a whole pipeline before they read, so
//! some must be kept, but a client that never reads must not take the room of others.

use std::io;
use std::pin::Pin;
use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, BufWriter, WriteHalf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::encoded::Encoded;
use crate::listener::Stream;

/// Every connection has this much to itself, and may borrow this much of what all share.
const OWN_BYTES: u32 = 256 << 10;
const BORROWED_BYTES: u32 = 128 << 20;
const OVERHEAD_BYTES: usize = 64;

type Unsent = (Encoded, [Option<OwnedSemaphorePermit>; 2]);

type Writer = BufWriter<WriteHalf<Pin<Box<dyn Stream>>>>;

pub struct Outbox {
    unsent: mpsc::UnboundedSender<Unsent>,
    line: Arc<Mutex<Line>>,
    own: Arc<Semaphore>,
    borrowed: Arc<Semaphore>,
    shared: Arc<Semaphore>,
}

struct Line {
    /// Absent while the work of sending is using it.
    writer: Option<Writer>,
    /// How many replies have been queued, and are not written yet.
    backlog: usize,
}

/// The outbox, and the work of emptying it, which ends once it has been dropped.
pub fn open(
    writer: WriteHalf<Pin<Box<dyn Stream>>>,
    shared: Arc<Semaphore>,
) -> (Outbox, impl Future<Output = io::Result<()>>) {
    let (unsent, mut queue) = mpsc::unbounded_channel::<Unsent>();
    let [own, borrowed] =
        [OWN_BYTES, BORROWED_BYTES].map(|bytes| Arc::new(Semaphore::new(bytes as usize)));
    let line = Arc::new(Mutex::new(Line { writer: Some(BufWriter::new(writer)), backlog: 0 }));
    let outbox = Outbox { unsent, line: line.clone(), own, borrowed, shared };
    let sending = async move {
        loop {
            let next = queue.recv().await;
            let mut writer = line.lock().writer.take().ok_or(io::ErrorKind::BrokenPipe)?;
            let Some((bytes, _room)) = next else { return writer.shutdown().await };
            for part in bytes.parts {
                writer.write_all(&part).await?;
            }
            writer.write_all(&bytes.tail).await?;
            if queue.is_empty() {
                writer.flush().await?;
            }
            let mut line = line.lock();
            (line.writer, line.backlog) = (Some(writer), line.backlog - 1);
        }
    };
    (outbox, sending)
}

impl Outbox {
    /// Like [`Self::send`], but writes what the socket takes at once, if nothing is ahead of it.
    pub async fn send_at_once(&self, mut bytes: Encoded) -> io::Result<()> {
        // A large reply must have its share before any of it is written.
        if let (Line { writer: Some(writer), backlog: 0 }, true) = (
            &mut *self.line.lock(),
            bytes.parts.is_empty() && bytes.len() + OVERHEAD_BYTES <= OWN_BYTES as usize,
        ) {
            let socket = writer.get_mut();
            let written = socket.write(&bytes.tail).now_or_never().transpose()?.unwrap_or(0);
            if written == bytes.len() && socket.flush().now_or_never().transpose()?.is_some() {
                return Ok(());
            }
            bytes.tail.drain(..written);
        }
        Box::pin(self.send(bytes)).await
    }

    /// Waits while the client is behind. A large reply takes its share first, since it is in memory
    /// while it waits, and ends the connection if there is none to be had.
    pub async fn send(&self, bytes: Encoded) -> io::Result<()> {
        let size = u32::try_from(bytes.len() + OVERHEAD_BYTES).unwrap_or(u32::MAX);
        let try_take = |room: &Arc<Semaphore>| room.clone().try_acquire_many_owned(size).ok();
        let take = async |room: &Arc<Semaphore>, most| {
            room.clone().acquire_many_owned(size.min(most)).await.ok()
        };
        let room = if let Some(own) = try_take(&self.own) {
            [Some(own), None]
        } else if let Some(share) = try_take(&self.shared) {
            [Some(share), take(&self.borrowed, BORROWED_BYTES).await]
        } else if size <= OWN_BYTES {
            [take(&self.own, OWN_BYTES).await, None]
        } else {
            _ = self.queue((
                Encoded::of("-ERR the node has no room for another large reply just now\r\n"),
                [None, None],
            ));
            return Err(io::ErrorKind::OutOfMemory.into());
        };
        self.queue((bytes, room))
    }

    /// Like [`Self::send`], but borrows nothing. It is for what has waited in memory anyway.
    pub async fn send_in_own_room(&self, bytes: Encoded) -> io::Result<()> {
        let size = (bytes.len() + OVERHEAD_BYTES).min(OWN_BYTES as usize) as u32;
        self.queue((bytes, [self.own.clone().acquire_many_owned(size).await.ok(), None]))
    }

    fn queue(&self, unsent: Unsent) -> io::Result<()> {
        self.line.lock().backlog += 1;
        self.unsent.send(unsent).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}
