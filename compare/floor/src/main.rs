//! The least that three replicas can do for a durable SET or a majority GET, as a yardstick.
//!
//! It is no store: it has a hash table and a log that nothing reads, and no stamps, ring, failures,
//! repair or limits. All the commands of a turn share one message to a peer, and one sync.

mod log;

use std::collections::{HashMap, VecDeque};
use std::hint::black_box;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};

use self::log::Log;

/// Other tokens are the indices of connections, of which the first two are those to the peers.
const LISTENER: Token = Token(usize::MAX);
const SYNCED: Token = Token(usize::MAX - 1);
const PEERS: usize = 2;
/// A peer is sent commands as they came, after the word `PEER`, and then this. It answers with a byte.
const END: &[u8] = b"*1\r\n$3\r\nEND\r\n";
const PEER: &[u8] = b"*1\r\n$4\r\nPEER\r\n";

struct Connection {
    stream: TcpStream,
    input: Vec<u8>,
    is_peer: bool,
    /// Whether the peer's message so far has a write.
    has_written: bool,
}

/// The commands that clients have sent in one turn.
#[derive(Default)]
struct Turn {
    commands: Vec<u8>,
    replies: Vec<(usize, Vec<u8>)>,
    has_writes: bool,
    /// The sync, and the answer of each peer, that count for it.
    sync: u64,
    answers: [u64; PEERS],
}

struct Node {
    connections: Vec<Connection>,
    values: HashMap<Vec<u8>, Vec<u8>>,
    log: Log,
    turn: Turn,
    waiting: VecDeque<Turn>,
    asked: [u64; PEERS],
    answered: [u64; PEERS],
    /// The connections of peers that are owed an answer, each after a sync.
    owed: VecDeque<(usize, u64)>,
}

/// Its arguments are its own address and those of its two peers.
fn main() -> Result<()> {
    let addresses: Vec<SocketAddr> =
        std::env::args().skip(1).map(|it| it.parse()).collect::<Result<_, _>>()?;
    let [own, peers @ ..]: [SocketAddr; 1 + PEERS] =
        addresses.try_into().ok().context("give three addresses")?;
    let (mut poll, mut listener) = (Poll::new()?, TcpListener::bind(own)?);
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    let log = Log::create(&format!("{}.log", own.port()), Waker::new(poll.registry(), SYNCED)?)?;
    let (connections, values, turn, waiting, asked, answered, owed) = Default::default();
    let mut node = Node { connections, values, log, turn, waiting, asked, answered, owed };
    for peer in peers {
        node.add(&poll, dial(peer)?)?;
    }
    let (mut events, mut buffer) = (Events::with_capacity(256), vec![0; 1 << 20]);
    loop {
        poll.poll(&mut events, None)?;
        for event in &events {
            match event.token() {
                LISTENER => {
                    while let Ok((stream, _)) = listener.accept() {
                        node.add(&poll, stream)?;
                    }
                }
                SYNCED => {}
                Token(index) => node.read(index, &mut buffer)?,
            }
        }
        node.end_turn()?;
    }
}

fn dial(peer: SocketAddr) -> Result<TcpStream> {
    let attempt = |_| {
        std::thread::sleep(Duration::from_millis(50));
        std::net::TcpStream::connect(peer).ok()
    };
    let mut stream = (0..200).find_map(attempt).context("a peer does not listen")?;
    stream.write_all(PEER)?;
    stream.set_nonblocking(true)?;
    Ok(TcpStream::from_std(stream))
}

impl Node {
    fn add(&mut self, poll: &Poll, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        poll.registry().register(&mut stream, Token(self.connections.len()), Interest::READABLE)?;
        let (input, is_peer, has_written) = Default::default();
        self.connections.push(Connection { stream, input, is_peer, has_written });
        Ok(())
    }

    fn read(&mut self, index: usize, buffer: &mut [u8]) -> io::Result<()> {
        let connection = &mut self.connections[index];
        let count = connection.stream.read(buffer).unwrap_or(0);
        if let Some(answered) = self.answered.get_mut(index) {
            *answered += count as u64;
            return Ok(());
        }
        connection.input.extend_from_slice(&buffer[..count]);
        let (mut rest, mut reply) = (&connection.input[..], Vec::new());
        while let Some((words, command)) = take_command(&mut rest) {
            match (words, connection.is_peer) {
                ([b"SET", key, value], is_peer) => {
                    match self.values.get_mut(key) {
                        Some(old) => value.clone_into(old),
                        None => _ = self.values.insert(key.into(), value.into()),
                    }
                    self.log.gathering.extend_from_slice(command);
                    connection.has_written = true;
                    if !is_peer {
                        self.turn.has_writes = true;
                        self.turn.commands.extend_from_slice(command);
                        reply.extend_from_slice(b"+OK\r\n");
                    }
                }
                ([b"GET", key, _], true) => _ = black_box(self.values.get(key)),
                ([b"GET", key, _], false) => {
                    let value = self.values.get(key).map_or(&[][..], Vec::as_slice);
                    self.turn.commands.extend_from_slice(command);
                    write!(reply, "${}\r\n", value.len())?;
                    reply.extend(value.iter().chain(b"\r\n"));
                }
                ([b"PEER", ..], _) => connection.is_peer = true,
                ([b"END", ..], _) => match std::mem::take(&mut connection.has_written) {
                    true => self.owed.push_back((index, self.log.begun + 1)),
                    false => send(&connection.stream, b"+")?,
                },
                _ => send(&connection.stream, b"-ERR unknown command\r\n")?,
            }
        }
        connection.input.drain(..connection.input.len() - rest.len());
        self.turn.replies.extend((!reply.is_empty()).then_some((index, reply)));
        Ok(())
    }

    fn end_turn(&mut self) -> io::Result<()> {
        if !self.turn.commands.is_empty() {
            let mut turn = std::mem::take(&mut self.turn);
            turn.commands.extend_from_slice(END);
            turn.sync = if turn.has_writes { self.log.begun + 1 } else { 0 };
            turn.answers = [u64::MAX; PEERS];
            for peer in 0..if turn.has_writes { PEERS } else { 1 } {
                send(&self.connections[peer].stream, &turn.commands)?;
                self.asked[peer] += 1;
                turn.answers[peer] = self.asked[peer];
            }
            self.waiting.push_back(turn);
        }
        self.log.advance()?;
        while let Some((peer, _)) = self.owed.pop_front_if(|(_, sync)| *sync <= self.log.ended) {
            send(&self.connections[peer].stream, b"+")?;
        }
        let has_majority = |turn: &mut Turn| {
            let peers = turn.answers.iter().zip(self.answered).filter(|(due, had)| *due <= had);
            peers.count() + usize::from(turn.sync <= self.log.ended) >= 2
        };
        while let Some(turn) = self.waiting.pop_front_if(has_majority) {
            for (client, reply) in turn.replies {
                // The client may have gone.
                _ = send(&self.connections[client].stream, &reply);
            }
        }
        Ok(())
    }
}

fn send(mut stream: &TcpStream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match stream.write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => std::thread::yield_now(),
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

/// The first three words of the next command, and all of it, once that has come.
fn take_command<'a>(input: &mut &'a [u8]) -> Option<([&'a [u8]; 3], &'a [u8])> {
    let (mut rest, mut words) = (*input, [&[][..]; 3]);
    for index in 0..take_number(&mut rest)? {
        let length = take_number(&mut rest)?;
        words[index.min(2)] = &rest.split_off(..length + 2)?[..length];
    }
    Some((words, input.split_off(..input.len() - rest.len())?))
}

fn take_number(input: &mut &[u8]) -> Option<usize> {
    let line = input.split_off(..=input.iter().position(|byte| *byte == b'\n')?)?;
    let digits = line.iter().filter(|byte| byte.is_ascii_digit());
    Some(digits.fold(0, |number, digit| number * 10 + usize::from(digit - b'0')))
}
