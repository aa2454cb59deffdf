//! The Redis front. `pipeline` hands each command to its module:
//!
//! | Modules | Serve |
//! |---|---|
//! | `data`, `algebra`, `batches`, `plain` | the sets, in database 0 |
//! | `atomic`, `multi` and `block`, `blocking` and `lines`, `scripts` | atomic keys, whose commands are in `chordal-commands` |
//! | `databases`, `census` | what is about all the keys of a database |
//! | `subscriptions`, `hub`, `notices` | publish and subscribe |
//! | `connection`, `clients`, `rights`, `info`, `sentinel` | what is about a connection, or the node |

mod algebra;
mod atomic;
mod batches;
mod block;
mod blocking;
mod census;
mod clients;
mod connection;
mod data;
mod databases;
mod encoded;
mod hub;
mod info;
mod lines;
mod multi;
mod notices;
mod outbox;
mod parser;
mod pipeline;
mod plain;
mod port;
mod rights;
mod room;
mod scripts;
mod sentinel;
mod session;
mod subscriptions;
mod table;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::Semaphore;
use tokio::time::timeout;

pub use self::databases::flush;
use self::encoded::Encoded;
use self::outbox::Outbox;
use self::parser::Parser;
use self::plain::Rest;
use self::port::Port;
use self::session::Session;
use crate::front::Front;
use crate::listener::{Connection, Listener, STALL_TIME};

const MAX_COMMAND_BYTES: usize = 32 << 20;
/// Room for AUTH, and for the commands that clients send along with it.
const MAX_STRANGER_BYTES: usize = 16 << 10;
/// What all connections share, for large commands that are coming in and for unsent replies.
const SHARED_BYTES: usize = 320 << 20;
const READ_BYTES: usize = 16 << 10;
/// Of commands that are coming in, this much needs no share.
const OWN_BYTES: usize = 256 << 10;

pub(super) async fn serve(listener: Listener, front: Arc<Front>) {
    let (shared, port) =
        (Arc::new(Semaphore::new(SHARED_BYTES)), Arc::new(Port::new(listener.address)));
    let hearing = Arc::downgrade(&port);
    let (served, guarded) = (front.clone(), port.clone());
    let revoke = async {
        let mut tokens = front.tokens.subscribe();
        while tokens.changed().await.is_ok() {
            tokens.borrow().iter().for_each(|tokens| guarded.clients.revoke(tokens));
        }
    };
    let serve =
        move |connection| converse(connection, served.clone(), port.clone(), shared.clone());
    let listen = async { chordal::serving::listen(front.handle.wait().await, hearing) };
    tokio::join!(biased; listen, revoke, listener.run(&front, serve));
}

async fn converse(
    connection: Connection,
    front: Arc<Front>,
    port: Arc<Port>,
    shared: Arc<Semaphore>,
) {
    let Connection { mut stream, presence, is_spare } = connection;
    if is_spare {
        _ = stream.write_all(b"-ERR max number of clients reached\r\n").await;
        _ = stream.shutdown().await;
        return;
    }
    let (mut reader, writer) = tokio::io::split(stream);
    let (outbox, sending) = outbox::open(writer, shared.clone());
    let session = Session::new(front, port, presence);
    let client = session.client.clone();
    let answering = async {
        let result = answer(&mut reader, session, outbox, &shared).await;
        result.inspect_err(|error| tracing::debug!("closed a Redis connection: {error}")).ok();
        Ok(())
    };
    let has_ended_well = tokio::select! {
        biased;
        ending = async { tokio::try_join!(answering, sending) } => ending.is_ok(),
        () = client.killed.notified() => false,
    };
    if has_ended_well {
        // Closing with input unread would reset the connection, and the last reply might be lost.
        _ = timeout(Duration::from_secs(1), tokio::io::copy(&mut reader, &mut tokio::io::sink()))
            .await;
    }
}

async fn answer(
    reader: &mut (impl AsyncRead + Unpin),
    mut session: Session,
    outbox: Outbox,
    shared: &Semaphore,
) -> io::Result<()> {
    let (mut input, mut parser, mut loan) = (BytesMut::new(), Parser::default(), Vec::new());
    let trouble = loop {
        // A stranger's commands are taken one by one, since the first may be AUTH.
        let (limit, at_once) = if session.rights.is_some() {
            (MAX_COMMAND_BYTES, usize::MAX)
        } else {
            (MAX_STRANGER_BYTES, 1)
        };
        let rest = match parser.is_midway() {
            true => Rest::Other,
            false => plain::run(&mut session, &mut input, &outbox).await?,
        };
        let mut parsed = Ok(());
        let commands = std::iter::from_fn(|| {
            parser.next(&mut input, limit).map_err(|why| parsed = Err(why)).ok()?
        });
        let mut commands: Vec<_> =
            commands.take(if rest == Rest::Other { at_once } else { 0 }).collect();
        let has_run = !commands.is_empty();
        if has_run {
            // A future is as large as all that it may await, and most connections need only the short cut.
            Box::pin(pipeline::run(&mut session, &mut commands, &outbox)).await?;
        }
        drop(commands);
        match parsed {
            _ if session.has_quit => return Ok(()),
            Err(why) => break why,
            Ok(()) if has_run && at_once == 1 => continue,
            Ok(()) => {}
        }

        let shares = (input.len() + parser.bytes_held()) / OWN_BYTES;
        if loan.len() > shares {
            loan.truncate(shares);
            input = BytesMut::from(&input[..]);
        }
        loan.extend(
            (loan.len()..shares).map_while(|_| shared.try_acquire_many(OWN_BYTES as u32).ok()),
        );
        if loan.len() < shares {
            break "the node has no room for another large command just now";
        }
        input.reserve(READ_BYTES);
        let may_idle = input.is_empty() && !parser.is_midway() && session.rights.is_some();
        let mut limited = (&mut *reader).take(OWN_BYTES as u64);
        let reading = limited.read_buf(&mut input);
        let reading = session.subscriptions.deliver_during(reading, session.is_resp3, &outbox);
        match if may_idle { Ok(reading.await) } else { timeout(STALL_TIME, reading).await } {
            Ok(read) if *read.as_ref().unwrap_or(&0) == 0 => return read.map(drop),
            Ok(_) => {}
            Err(_) => break "no whole command has come in time",
        }
    };
    outbox.send(Encoded::of(format!("-ERR Protocol error: {trouble}\r\n"))).await
}
