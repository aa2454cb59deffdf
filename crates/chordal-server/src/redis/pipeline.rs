//! Pipelined commands run side by side unless one writes a key that another uses, and are answered
//! in order. So a pipeline gives the same replies as its commands one at a time.

use std::io;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use bytes::Bytes;
use chordal_commands::redis::Command;
use chordal_commands::redis::reply::Answer;
use foldhash::{HashMap, HashMapExt};
use futures_util::FutureExt;
use futures_util::future::{join, join_all, poll_fn};

use super::batches::{self, Slot};
use super::encoded::{Encoded, copied_bytes};
use super::outbox::Outbox;
use super::room::Room;
use super::session::Session;
use super::table::{Effect, Spec};
use super::{atomic, data};

const MAX_WAVE: usize = 256;
/// Once the replies of a wave come to this, its unfinished reads are given up, and done one by one.
const WAVE_BYTES: usize = 8 << 20;

type Words = Vec<Bytes>;
/// Commands that can all run at once.
type Wave<'a> = Vec<(&'static Spec, &'a [Bytes])>;

pub async fn run(session: &mut Session, mut commands: &[Words], outbox: &Outbox) -> io::Result<()> {
    while let Some(words) = commands.first().filter(|_| !session.has_quit) {
        let atomic = first_atomic_wave(session, commands);
        if !atomic.is_empty() {
            commands = &commands[atomic.len()..];
            outbox.send(run_atomic(session, &atomic, outbox).await?).await?;
            continue;
        }
        let wave = first_wave(session, commands);
        commands = &commands[wave.len().max(1)..];
        if wave.is_empty() {
            Box::pin(run_alone(session, words, outbox)).await?;
        } else {
            run_wave(session, &wave, outbox).await?;
        }
    }
    Ok(())
}

fn first_wave<'a>(session: &Session, commands: &'a [Words]) -> Wave<'a> {
    let commands = &commands[..commands.len().min(MAX_WAVE)];
    let mut wave = Wave::with_capacity(commands.len());
    let mut is_written = HashMap::<&[u8], bool>::with_capacity(commands.len());
    for words in commands {
        let Ok(spec @ Spec { effect: Effect::Reads | Effect::Writes, .. }) = session.admit(words)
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
    commands: &'a [Words],
) -> Vec<(&'static Command, &'a [Bytes])> {
    let admit = |words: &'a Words| Some((session.admit_atomic(words)?.ok()?, &words[1..]));
    commands
        .iter()
        .take(if session.block.is_some() { 0 } else { MAX_WAVE })
        .map_while(admit)
        .collect()
}

/// Returns the last of the replies, which it has not sent.
pub async fn run_atomic<W: AsRef<[u8]>>(
    session: &mut Session,
    commands: &[(&'static Command, &[W])],
    outbox: &Outbox,
) -> io::Result<Encoded> {
    let started = Instant::now();
    let mut wave = atomic::Wave::new(session.database, session.is_resp3, commands.iter().copied());
    let running = async {
        session.presence.admit(wave.has_writes()).await?;
        let (has_writes, running) = (wave.has_writes(), pin!(wave.run(session.ring()?)));
        if has_writes { session.presence.attend(running).await } else { running.await }
    };
    let (ran, time, mut replies) =
        (running.await, started.elapsed(), Encoded::with_capacity(wave.result_bytes()));
    for (place, (command, _)) in commands.iter().enumerate() {
        let answer = match (&ran, session.ring()) {
            (Ok(()), Ok(_)) if let Some(answer) = wave.reply_at_hand(place) => answer,
            (Ok(()), Ok(ring)) => Box::pin(wave.reply(ring, place)).await,
            (Err(failure), _) => Err(failure.clone()),
            (_, Err(failure)) => Err(failure),
        };
        conclude(session, command.name, time, answer, &mut replies);
        if replies.len() > WAVE_BYTES {
            outbox.send(std::mem::take(&mut replies)).await?;
        }
    }
    Ok(replies)
}

async fn run_alone(session: &mut Session, words: &[Bytes], outbox: &Outbox) -> io::Result<()> {
    // A web page can make a browser send a request here, whose body would pass for commands.
    if words.first().is_some_and(|name| {
        name.eq_ignore_ascii_case(b"post") || name.eq_ignore_ascii_case(b"host:")
    }) {
        return Err(io::Error::other("it is an HTTP request"));
    }
    let (started, mut reply) = (Instant::now(), Encoded::default());
    let (name, answer) = match (session.admit_atomic(words), &mut session.block) {
        (Some(Ok(command)), Some(block)) => (command.name, block.queue(command, &words[1..])),
        (Some(Err(refusal)), _) => ("other", Err(refusal)),
        _ => run_other(session, words).await,
    };
    if let (Some(block), Err(_)) = (&mut session.block, &answer) {
        block.has_failed |= !words[0].eq_ignore_ascii_case(b"multi");
    }
    conclude(session, name, started.elapsed(), answer, &mut reply);
    outbox.send(reply).await
}

/// Returns the command's name too.
async fn run_other(session: &mut Session, words: &[Bytes]) -> (&'static str, Answer) {
    let spec = match session.admit(words) {
        Ok(spec) => spec,
        Err(refusal) => return ("other", Err(refusal)),
    };
    let answer = match session.block.take_if(|_| spec.name == "exec" && session.database > 0) {
        Some(block) => {
            async {
                block
                    .run(session.ring()?, &session.presence, session.database, session.is_resp3)
                    .await
            }
            .await
        }
        None if spec.effect == Effect::Session => session.run(spec.name, &words[1..]).await,
        None => data::run(session, &Room::for_one_reply(), spec.name, &words[1..]).await,
    };
    (spec.name, answer)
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
