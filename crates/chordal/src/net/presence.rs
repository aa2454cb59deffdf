//! Whether a client is still waiting for what it has sent.
//!
//! A client that gives up hangs up, and goes on elsewhere. If its write were started after that, it
//! would win over later ones. But clients also hang up right after sending, and mean their writes.
//! So a hang-up counts only if the input has waited long: through a stall of the process, or behind
//! a slow request, or for the ring.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::heartbeat::{Heartbeat, LONG_WAIT};
use super::lookahead::{Found, Lookahead};
use crate::base::budget::Budget;
use crate::{Error, ErrorKind};

/// What all connections of a port may have read ahead.
const READ_AHEAD_BYTES: usize = 128 << 20;
/// Less input than this cannot have filled the window, so no hang-up is stuck behind it.
const FEW_BYTES: usize = 8 << 10;
/// More input gets this many pauses in which to come.
const PAUSES: usize = 5;
const PAUSE: Duration = Duration::from_millis(20);
/// A write that takes longer than this goes on only while its client is there.
const SLOW_WRITE: Duration = Duration::from_millis(800);
/// The time for a reply to reach a closed socket, and for the reset to come back.
const ROUND_TRIP: Duration = Duration::from_millis(100);

/// Takes in the connections of a port.
#[derive(Clone)]
pub struct Reception {
    heartbeat: Heartbeat,
    budget: Budget,
}

/// An accepted connection, which keeps its [`Presence`] informed.
pub struct Accepted(Presence);

/// What is known of the client at the other end of a connection.
#[derive(Clone)]
pub struct Presence(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    /// Held during an admission, so that none slips past while another looks for the client.
    turn: tokio::sync::Mutex<()>,
}

struct State {
    reception: Reception,
    input: Lookahead,
    /// The last read found nothing, so time that passes is not spent waiting for us.
    is_idle: bool,
    /// When input was last read, or a request started.
    active_at: Instant,
    written_at: Option<Instant>,
    /// The longest wait since the connection was last idle.
    longest_wait: Duration,
    /// After a long wait, and until the client has been looked for: the bytes read since.
    doubt: Option<usize>,
    has_given_up: bool,
    is_logged: bool,
}

impl Default for Reception {
    fn default() -> Reception {
        Reception { heartbeat: Heartbeat::new(), budget: Budget::new(READ_AHEAD_BYTES) }
    }
}

impl Reception {
    /// Must run for as long as the connections do. It never ends.
    pub async fn run(self) {
        self.heartbeat.run().await;
    }

    /// Call it as soon as `socket` is accepted.
    pub fn receive(&self, socket: TcpStream) -> io::Result<(Accepted, Presence)> {
        super::stream::tune(&socket)?;
        let mut state = State {
            reception: self.clone(),
            input: Lookahead::new(socket),
            is_idle: true,
            active_at: Instant::now(),
            written_at: None,
            longest_wait: Duration::ZERO,
            doubt: None,
            has_given_up: false,
            is_logged: false,
        };
        state.note_activity();
        let presence = Presence(Arc::new(Shared { state: state.into(), turn: Default::default() }));
        Ok((Accepted(presence.clone()), presence))
    }
}

impl Presence {
    /// Call it just before starting each request. It fails for a write whose client has given up.
    pub async fn admit(&self, is_write: bool) -> Result<(), Error> {
        let _turn = self.0.turn.lock().await;
        while let Some(bytes) = self.take_doubt() {
            let has_gone = Box::pin(self.has_gone(bytes)).await;
            self.state().has_given_up = has_gone;
        }
        let mut state = self.state();
        if !(is_write && state.has_given_up) {
            return Ok(());
        }
        if !std::mem::replace(&mut state.is_logged, true) {
            tracing::warn!("dropped the writes of a client that hung up while they had to wait");
        }
        Err(Error::unavailable(
            "the client hung up while the write had to wait, so it was not started",
        ))
    }

    /// Call it before each further write of a request. It fails if the process has stood still since
    /// the last admission, and the client has given up.
    pub async fn admit_more(&self) -> Result<(), Error> {
        let is_plain = self.state().is_undisturbed() && self.0.turn.try_lock().is_ok();
        if is_plain { Ok(()) } else { self.admit(true).await }
    }

    /// Awaits a write that has been admitted. If it is slow and the client hangs up, it is dropped.
    pub async fn attend<T, E: From<Error>>(
        &self,
        write: impl IntoFuture<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let hang_up = async {
            sleep(SLOW_WRITE).await;
            while !self.is_at_end() {
                sleep(PAUSE).await;
            }
        };
        tokio::select! {
            biased;
            result = write.into_future() => result,
            () = hang_up => {
                let why = "the client hung up while the write waited for the ring";
                Err(Error::new(ErrorKind::OutcomeUnknown, why).into())
            }
        }
    }

    /// How long the request that was just admitted may have waited, if that was long.
    pub(super) fn longest_wait(&self) -> Duration {
        self.state().longest_wait
    }

    /// The client's address, and the one that it has connected to.
    pub fn addresses(&self) -> io::Result<[SocketAddr; 2]> {
        let socket = &self.state().input.socket;
        Ok([socket.peer_addr()?, socket.local_addr()?])
    }

    /// Whether the client has hung up. It notes no activity, so the requests behind a slow one are
    /// still known to have waited.
    pub fn is_at_end(&self) -> bool {
        let state = &mut *self.state();
        matches!(state.input.fill(&state.reception.budget), Found::End)
    }

    fn take_doubt(&self) -> Option<usize> {
        let mut state = self.state();
        state.is_idle = false;
        state.note_activity();
        state.doubt.take().filter(|_| !state.has_given_up)
    }

    async fn has_gone(&self, mut bytes: usize) -> bool {
        let began = Instant::now();
        for _ in 0..PAUSES {
            let found = self.state().read_ahead();
            match found {
                Found::End => return !self.is_listening(began).await,
                Found::Bytes(more) if std::mem::take(&mut bytes) + more >= FEW_BYTES => {
                    sleep(PAUSE).await
                }
                Found::Bytes(_) | Found::NoRoom => break,
            }
        }
        self.state().is_reset()
    }

    /// A client that has closed only its sending half takes replies, where one that has gone resets
    /// the connection. With no fresh reply to try that on, the two look the same.
    async fn is_listening(&self, since: Instant) -> bool {
        sleep(PAUSE).await;
        if self.state().written_at.is_none_or(|time| time + ROUND_TRIP < since) {
            return false;
        }
        self.state().note_activity();
        sleep(ROUND_TRIP).await;
        !self.state().is_reset()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }
}

impl State {
    fn note_activity(&mut self) {
        let now = Instant::now();
        let mut wait = now - std::mem::replace(&mut self.active_at, now);
        if std::mem::take(&mut self.is_idle) {
            wait = self.reception.heartbeat.recent_stall(now);
            if self.doubt.is_none() {
                self.longest_wait = Duration::ZERO;
            }
        }
        if wait > LONG_WAIT {
            self.longest_wait = self.longest_wait.max(wait);
            self.doubt.get_or_insert(0);
        }
    }

    fn is_undisturbed(&self) -> bool {
        !self.has_given_up && !self.reception.heartbeat.has_stalled_since(self.active_at)
    }

    fn read_ahead(&mut self) -> Found {
        self.note_activity();
        self.input.fill(&self.reception.budget)
    }

    fn is_reset(&self) -> bool {
        self.input.socket.peer_addr().is_err()
    }
}

impl AsyncRead for Accepted {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (mut state, before) = (self.0.state(), buffer.filled().len());
        let poll = state.input.poll_read(cx, buffer);
        if poll.is_pending() {
            state.is_idle = true;
        } else {
            state.note_activity();
            state.doubt = state.doubt.map(|bytes| bytes + buffer.filled().len() - before);
        }
        poll
    }
}

impl Accepted {
    fn write(
        &self,
        write: impl FnOnce(Pin<&mut TcpStream>) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        // The time is taken first, or a stall in between would make an old reply look fresh.
        let (mut state, now) = (self.0.state(), Instant::now());
        write(Pin::new(&mut state.input.socket)).map_ok(|length| {
            state.written_at = Some(now);
            length
        })
    }
}

impl AsyncWrite for Accepted {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.write(|socket| socket.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.write(|socket| socket.poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.state().input.socket).poll_shutdown(cx)
    }
}
