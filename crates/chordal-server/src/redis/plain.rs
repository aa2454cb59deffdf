//! A short cut for input that is nothing but plain GETs, or nothing but plain SETs. They go from the
//! bytes that were read to one call of the node, and their replies straight back to the socket.
//! Whatever it does not recognise it leaves to the parser.

use std::hash::BuildHasher;
use std::io;
use std::time::Instant;

use bytes::{Buf, Bytes, BytesMut};
use chordal::serving::{MAX_BATCH, Setting, get_briefly};
use chordal_commands::redis;
use chordal_commands::redis::reply::Answer;
use foldhash::fast::FixedState;

use super::encoded::{Encoded, copied_bytes};
use super::outbox::Outbox;
use super::room::Room;
use super::session::Session;
use super::{batches, data, pipeline};

/// How each begins, as every client library sends it.
const GET: &[u8] = b"*2\r\n$3\r\nGET\r\n";
const SET: &[u8] = b"*3\r\n$3\r\nSET\r\n";
/// The length of a key or a value has no more than this.
const MAX_DIGITS: usize = 4;

/// Why the input has no more such commands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rest {
    /// It has ended, perhaps in the middle of one.
    Unread,
    /// The parser must have a look.
    Other,
}

/// Runs such commands for as long as `input` begins with them.
pub async fn run(session: &mut Session, input: &mut BytesMut, outbox: &Outbox) -> io::Result<Rest> {
    loop {
        let is_set = input.starts_with(b"*3");
        if !session.takes_data_commands() || (is_set && !session.may_write()) {
            return Ok(Rest::Other);
        }
        let commands = match leading(input, if is_set { SET } else { GET }) {
            Ok(commands) => commands,
            Err(rest) => return Ok(rest),
        };
        if session.database > 0 {
            let Some(command) = redis::Command::named(if is_set { b"set" } else { b"get" }) else {
                return Ok(Rest::Other);
            };
            let wave = Vec::from_iter(
                commands.iter().map(|it| (command, &it.words[..1 + usize::from(is_set)])),
            );
            let replies = Box::pin(pipeline::run_atomic(session, &wave, outbox)).await?;
            input.advance(commands.last().map_or(0, |it| it.end));
            outbox.send_at_once(replies).await?;
            continue;
        }
        let started = Instant::now();
        let (name, answers) = match is_set {
            true => ("set", set(session, &commands).await),
            false => ("get", get(session, &commands).await),
        };
        let (time, are_all) = (started.elapsed(), answers.len() == commands.len());
        let taken = commands[..answers.len()].last().map_or(0, |it| it.end);
        let mut replies = Encoded::with_capacity(answers.iter().flatten().map(copied_bytes).sum());
        for answer in answers {
            pipeline::conclude(session, name, time, answer, &mut replies);
        }
        session.note(name, started);
        input.advance(taken);
        outbox.send_at_once(replies).await?;
        if !are_all {
            return Ok(Rest::Other);
        }
    }
}

/// The answers to as many of the first as the node has had room for.
async fn get(session: &Session, commands: &[Command<'_>]) -> Vec<Answer> {
    let Ok(ring) = session.ring() else { return Vec::new() };
    _ = session.presence.admit(false).await;
    let keys = commands.iter().map(|it| Bytes::copy_from_slice(it.words[0])).collect();
    let (found, room) = (get_briefly(ring, keys).await, Room::for_one_reply());
    found.into_iter().map_while(|it| Some(data::reply_to_get(&room, it?))).collect()
}

async fn set(session: &Session, commands: &[Command<'_>]) -> Vec<Answer> {
    let setting = |it: &Command| {
        Setting::new(Bytes::copy_from_slice(it.words[0]), Bytes::copy_from_slice(it.words[1]), None)
    };
    match session.presence.admit(true).await {
        Ok(()) => batches::answers_to(session, commands.iter().map(setting).collect()).await,
        Err(failure) => vec![Err(failure.into()); commands.len()],
    }
}

#[derive(Debug, PartialEq)]
struct Command<'a> {
    /// Its key, and its value, which is empty in a GET.
    words: [&'a [u8]; 2],
    /// Tells most keys of SETs apart.
    hash: u64,
    /// Its end in the input.
    end: usize,
}

/// The first commands of `input` that can run side by side, all with this `start`. There are none if
/// another kind follows them, since a wave of the pipeline would run that beside them too.
fn leading<'a>(input: &'a [u8], start: &[u8]) -> Result<Vec<Command<'a>>, Rest> {
    let (mut commands, mut rest) = (Vec::<Command>::new(), input);
    while commands.len() < MAX_BATCH {
        let (key, value) = match take_command(&mut rest, start) {
            Ok(words) => words,
            Err(Rest::Unread) if !commands.is_empty() => break,
            Err(rest) => return Err(rest),
        };
        let hash = if start == SET { FixedState::default().hash_one(key) } else { 0 };
        if start == SET && commands.iter().any(|it| it.hash == hash) {
            break;
        }
        let end = input.len() - rest.len();
        if commands.is_empty() {
            commands.reserve_exact((input.len() / end).min(MAX_BATCH));
        }
        commands.push(Command { words: [key, value], hash, end });
    }
    Ok(commands)
}

fn take_command<'a>(input: &mut &'a [u8], start: &[u8]) -> Result<(&'a [u8], &'a [u8]), Rest> {
    take_exactly(input, start)?;
    Ok((take_word(input)?, if start == SET { take_word(input)? } else { &[] }))
}

fn take_word<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Rest> {
    take_exactly(input, b"$")?;
    let count = input.iter().take(MAX_DIGITS).take_while(|it| it.is_ascii_digit()).count();
    let length = match input.split_off(..count).unwrap_or_default() {
        [] if input.is_empty() => return Err(Rest::Unread),
        [] | [b'0', _, ..] => return Err(Rest::Other),
        digits => digits.iter().fold(0, |number, digit| number * 10 + usize::from(digit - b'0')),
    };
    take_exactly(input, b"\r\n")?;
    let word = input.split_off(..length).ok_or(Rest::Unread)?;
    take_exactly(input, b"\r\n").map(|()| word)
}

/// Letters may be in either case.
#[inline]
fn take_exactly(input: &mut &[u8], due: &[u8]) -> Result<(), Rest> {
    match input.split_off(..due.len()) {
        Some(found) if found == due || found.eq_ignore_ascii_case(due) => Ok(()),
        None if input.eq_ignore_ascii_case(&due[..input.len()]) => Err(Rest::Unread),
        _ => Err(Rest::Other),
    }
}

#[cfg(test)]
mod tests {
    use super::super::parser::Parser;
    use super::*;

    #[test]
    fn it_reads_what_the_parser_does_and_waits_only_where_that_would() {
        let whole = b"*3\r\n$3\r\nset\r\n$1\r\nk\r\n$0\r\n\r\n*3\r\n$3\r\nSET\r\n$2\r\n\r\n\r\n$10\r\n0123456789\r\n";
        let changed =
            |place: usize, byte: &u8| [&whole[..place], &[*byte], &whole[place + 1..]].concat();
        let inputs =
            (0..whole.len()).flat_map(|place| b"03$*-\r\nx".map(|byte| changed(place, &byte)));
        let mut recognised = 0;
        for input in
            inputs.flat_map(|input| (0..=input.len()).map(move |end| input[..end].to_vec()))
        {
            let (mut parser, mut unparsed) = (Parser::default(), BytesMut::from(&input[..]));
            let found = leading(&input, SET);
            if found == Err(Rest::Unread) {
                assert!(
                    !matches!(parser.next(&mut unparsed, usize::MAX), Ok(Some(_))),
                    "{input:?}"
                );
            }
            for Command { words: [key, value], end, .. } in found.unwrap_or_default() {
                let words = parser.next(&mut unparsed, usize::MAX).unwrap().unwrap();
                assert!(words[0].eq_ignore_ascii_case(b"set") && words[1..] == [key, value]);
                assert_eq!(end, input.len() - unparsed.len());
                recognised += 1;
            }
        }
        assert!(recognised > 1000);
    }

    #[test]
    fn a_key_that_is_set_twice_ends_a_call_and_another_command_leaves_all_to_the_parser() {
        let set = |key: &str| format!("*3\r\n$3\r\nSET\r\n$1\r\n{key}\r\n$1\r\nv\r\n");
        let count = |input: String| leading(input.as_bytes(), SET).map(|it| it.len());
        assert_eq!(count(["a", "b", "a", "c"].map(set).concat()), Ok(2));
        assert_eq!(count(set("a") + "PING\r\n"), Err(Rest::Other));
    }
}
