//! Pipelined commands run side by side unless one writes a key that another uses, and are answered
//! in order. So a pipeline gives the same replies as its commands one at a time.

use std::io;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use bytes::Bytes;
use chordal_commands::redis::reply::{Answer, Reply};
use chordal_commands::redis::{self, Command, Keys};
use foldhash::{HashMap, HashMapExt};
use futures_util::FutureExt;
use futures_util::future::{join, join_all, poll_fn};

use super::batches::{self, Slot};
use super::block::Block;
use super::encoded::{Encoded, copied_bytes};
use super::notices::Publication;
use super::outbox::Outbox;
use super::room::Room;
use super::session::Session;
use super::table::{Admitted, Effect, Spec};
use super::{atomic, blocking, data, databases, subscriptions};

const MAX_WAVE: usize = 256;
/// Once the replies of a wave come to this, its unfinished reads are given up, and done one by one.
const WAVE_BYTES: usize = 8 << 20;
const PUBLISHED_BYTES: usize = 1 << 20;

type Words = Vec<Bytes>;
/// Commands that can all run at once.
type Wave<'a> = Vec<(&'static Spec, &'a [Bytes])>;

pub async fn run(
    session: &mut Session,
    mut commands: &mut [Words],
    outbox: &Outbox,
) -> io::Result<()> {
    while !commands.is_empty() && !session.has_quit {
        let count = if session.takes_data_commands() { commands.len().min(MAX_WAVE) } else { 0 };
        let taken = match run_together(session, &mut commands[..count], outbox).await? {
            0 => Box::pin(run_alone(session, &mut commands[0], outbox)).await.map(|()| 1)?,
            taken => taken,
        };
        commands = &mut commands[taken..];
    }
    Ok(())
}

/// Runs as many of the first commands as can go together, and returns their number.
async fn run_together(
    session: &mut Session,
    commands: &mut [Words],
    outbox: &Outbox,
) -> io::Result<usize> {
    let atomic = first_atomic_wave(session, commands);
    if !atomic.is_empty() {
        return outbox
            .send_at_once(run_atomic(session, &atomic, outbox).await?)
            .await
            .map(|()| atomic.len());
    }
    let wave = first_wave(session, commands);
    if !wave.is_empty() {
        return run_wave(session, &wave, outbox).await.map(|()| wave.len());
    }
    Box::pin(run_publications(session, commands, outbox)).await
}

fn first_wave<'a>(session: &Session, commands: &'a [Words]) -> Wave<'a> {
    let mut wave = Wave::with_capacity(commands.len());
    let mut is_written = HashMap::<&[u8], bool>::with_capacity(commands.len());
    for words in commands {
        let Ok(Admitted::Other(spec @ Spec { effect: Effect::Reads | Effect::Writes, .. })) =
            session.admit(words)
        else {
            break;
        };
        let writes = spec.effect == Effect::Writes;
        if spec.keys(words).any(|key| is_written.get(&key[..]).is_some_and(|was| *was || writes)) {
            break;
        }
        is_written.extend(spec.keys(words).map(|key| (&key[..], writes)));
        wave.push((spec, &words[1..]));
    }
    wave
}

fn first_atomic_wave<'a>(
    session: &Session,
    commands: &'a mut [Words],
) -> Vec<(&'static Command, &'a [Bytes])> {
    let admit = |words: &'a mut Words| {
        let command = match session.admit(words).ok()? {
            Admitted::Atomic(command) if command.is_script() => {
                session.port.scripts.resolve(command, words)?
            }
            Admitted::Atomic(command)
                if command.effect != redis::Effect::Blocks && command.keys != Keys::Every =>
            {
                command
            }
            _ => return None,
        };
        Some((command, &words[1..]))
    };
    commands.iter_mut().take_while(|_| session.database > 0).map_while(admit).collect()
}

/// PUBLISHes in a row are one broadcast.
async fn run_publications(
    session: &mut Session,
    commands: &[Words],
    outbox: &Outbox,
) -> io::Result<usize> {
    let (started, mut bytes) = (Instant::now(), 0);
    let is_next = |words: &&Words| {
        bytes += words.iter().map(Bytes::len).sum::<usize>();
        bytes < PUBLISHED_BYTES && session.admit(words).is_ok_and(|it| it.name() == "publish")
    };
    let publications =
        Vec::from_iter(commands.iter().take_while(is_next).filter_map(|it| Publication::of(it)));
    let (taken @ 2.., Ok(ring)) = (publications.len(), session.ring()) else { return Ok(0) };
    let (counts, mut replies) =
        (subscriptions::publish(ring, publications).await, Encoded::default());
    for place in 0..taken {
        let answer = counts.as_ref().map(|it| Reply::Integer(it[place])).map_err(Reply::clone);
        conclude(session, "publish", started.elapsed(), answer, &mut replies);
    }
    session.note("publish", started);
    outbox.send(replies).await.map(|()| taken)
}

/// Returns the last of the replies, which it has not sent.
pub async fn run_atomic<W: AsRef<[u8]>>(
    session: &mut Session,
    commands: &[(&'static Command, &[W])],
    outbox: &Outbox,
) -> io::Result<Encoded> {
    let started = Instant::now();
    let mut wave = atomic::Wave::new(session.database, session.is_resp3, commands.iter().copied());
    let (ran, time, mut replies) = (
        wave.run_for(session).await,
        started.elapsed(),
        Encoded::with_capacity(wave.result_bytes()),
    );
    for (place, (command, _)) in commands.iter().enumerate() {
        let answer = match (&ran, session.ring()) {
            (Ok(()), Ok(_)) if let Some(answer) = wave.reply_at_hand(place) => answer,
            (Ok(()), Ok(ring)) => Box::pin(wave.reply_for(ring, &session.presence, place)).await,
            (Err(failure), _) => Err(failure.clone()),
            (_, Err(failure)) => Err(failure),
        };
        conclude(session, command.name, time, answer, &mut replies);
        if replies.len() > WAVE_BYTES {
            outbox.send(std::mem::take(&mut replies)).await?;
        }
    }
    if let (Ok(ring), Some((last, _))) = (session.ring(), commands.last()) {
        wave.publish(ring).await;
        session.note(last.name, started);
    }
    Ok(replies)
}

async fn run_alone(session: &mut Session, words: &mut [Bytes], outbox: &Outbox) -> io::Result<()> {
    // A web page can make a browser send a request here, whose body would pass for commands.
    if words.first().is_some_and(|name| {
        name.eq_ignore_ascii_case(b"post") || name.eq_ignore_ascii_case(b"host:")
    }) {
        return Err(io::Error::other("it is an HTTP request"));
    }
    let (started, mut reply) = (Instant::now(), Encoded::default());
    let admitted = session.admit(words);
    let name = admitted.as_ref().map_or("other", |it| it.name());
    session.note(name, started);
    let answer = match (admitted, &mut session.block) {
        (admitted, Some(block)) if Block::queues(name) => {
            admitted.and_then(|it| block.queue(it, words)).inspect_err(|_| block.has_failed = true)
        }
        (Ok(admitted), _) => run_admitted(session, admitted, words).await,
        (Err(refusal), _) => Err(refusal),
    };
    conclude(session, name, started.elapsed(), answer, &mut reply);
    session.note(name, started);
    outbox.send(reply).await
}

async fn run_admitted(session: &mut Session, admitted: Admitted, words: &mut [Bytes]) -> Answer {
    match admitted {
        Admitted::Other(spec) if spec.effect == Effect::Session => {
            session.run(spec.name, words).await
        }
        Admitted::Other(spec) => {
            data::run(session, &Room::for_one_reply(), spec.name, &words[1..]).await
        }
        Admitted::Atomic(command) if command.effect == redis::Effect::Blocks => {
            blocking::pop(session, command, &words[1..]).await
        }
        Admitted::Atomic(command) if command.keys == Keys::Every && command.name != "scan" => {
            session.presence.admit(command.is_write()).await?;
            databases::run(session.ring()?, session.database, command.name, &words[1..]).await
        }
        Admitted::Atomic(mut command) => {
            if command.is_script() {
                command = session
                    .port
                    .scripts
                    .prepare(session.ring()?, session.may_write(), command, words)
                    .await?;
            }
            atomic::run_one(session, command, &words[1..]).await
        }
    }
}

async fn run_wave(session: &mut Session, wave: &Wave<'_>, outbox: &Outbox) -> io::Result<()> {
    let started = Instant::now();
    let answers = attempt(session, wave).await;
    let time = started.elapsed();
    let mut replies =
        Encoded::with_capacity(answers.iter().flatten().flatten().map(copied_bytes).sum());
    for (answer, (spec, args)) in answers.into_iter().zip(wave) {
        let answer = match answer {
            Some(answer) => answer,
            None => {
                outbox.send(std::mem::take(&mut replies)).await?;
                data::run(session, &Room::for_one_reply(), spec.name, args).await
            }
        };
        conclude(session, spec.name, time, answer, &mut replies);
    }
    wave.last().inspect(|(spec, _)| session.note(spec.name, started));
    outbox.send(replies).await
}

/// Runs the commands side by side. A read for which there was no room has no answer.
async fn attempt(session: &Session, wave: &Wave<'_>) -> Vec<Option<Answer>> {
    let mut answers: Vec<Option<Answer>> = wave.iter().map(|_| None).collect();
    let slots =
        wave.iter().zip(&mut answers).map(|((spec, args), answer)| Slot { spec, args, answer });
    let (mut writes, reads): (Vec<Slot>, _) =
        slots.partition(|slot| slot.spec.effect == Effect::Writes);
    if let Err(refusal) = session.presence.admit(!writes.is_empty()).await {
        writes.drain(..).for_each(|slot| *slot.answer = Some(Err(refusal.clone().into())));
    }
    let is_shared = wave.len() > 1;
    let room = &if is_shared { Room::of(WAVE_BYTES) } else { Room::for_one_reply() };
    join(write(session, room, writes), read(session, room, is_shared, reads)).await;
    answers
}

async fn write(session: &Session, room: &Room, mut writes: Vec<Slot<'_>>) {
    let sets = batches::set(session, batches::of_sets(&mut writes));
    let others = join_all(writes.into_iter().map(|Slot { spec, args, answer }| async move {
        *answer = Some(session.presence.attend(data::run(session, room, spec.name, args)).await);
    }));
    join(sets, others).await;
}

async fn read<'a>(session: &Session, room: &Room, is_shared: bool, mut reads: Vec<Slot<'a>>) {
    let is_cut_short = move || is_shared && room.is_spent();
    let each = |reads: Vec<Slot<'a>>| {
        join_all(reads.into_iter().map(|Slot { spec, args, answer }| async move {
            *answer =
                Some(data::run(session, room, spec.name, args).await).filter(|_| !is_cut_short());
        }))
    };
    let gets = batches::of_gets(&mut reads);
    let gets = async { each(batches::get(session, room, gets).await).await };
    let mut all = pin!(join(gets, each(reads)));
    poll_fn(|cx| match all.poll_unpin(cx) {
        Poll::Pending if !is_cut_short() => Poll::Pending,
        _ => Poll::Ready(()),
    })
    .await;
}

/// Counts a command in the metrics, and adds its reply to `out`.
pub fn conclude(
    session: &mut Session,
    name: &'static str,
    time: Duration,
    answer: Answer,
    out: &mut Encoded,
) {
    let (Ok(reply) | Err(reply)) = answer;
    session.meter(name).record(!reply.is_error(), time);
    reply.encode(session.is_resp3, out);
}
