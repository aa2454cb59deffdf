//! Commands on atomic keys. Those of a pipeline that have one tag travel as one job, and so keep their
//! order. A command such as MGET, whose keys have several tags, is taken apart key by key.

use std::ops::Range;
use std::pin::pin;

use bytes::{Buf, Bytes};
use chordal::Handle;
use chordal::serving::{Job, MAX_BATCH, Presence, position_for, run_alone, run_together};
use chordal_commands::number;
use chordal_commands::redis::reply::{Answer, Reply, error};
use chordal_commands::redis::{Command, Merge, Program, Replies};
use chordal_commands::transaction::DATABASE;
use foldhash::{HashMap, HashMapExt};
use futures_util::FutureExt;

use super::notices::Publication;
use super::room::Room;
use super::session::Session;
use super::subscriptions;

/// What a command takes in a program, beyond its words.
const FRAMING_BYTES: usize = 32;

/// Commands on their way to the ring, and then their replies.
pub struct Wave<'a, W> {
    database: u8,
    is_resp3: bool,
    parts: Vec<Part<'a, W>>,
    /// The parts of each command, unless it is refused.
    commands: Vec<Answer<Range<usize>>>,
    drafts: Vec<Draft>,
    by_position: HashMap<u64, usize>,
    /// For each draft, the replies that have not been taken. There are none if it has done nothing, since it
    /// was too large, or one of several commands was a script that had to be stopped.
    results: Vec<Answer<Option<Replies>>>,
    has_scripts: bool,
    /// What those have published, each with its script's place in its job.
    publications: Vec<(usize, Vec<Bytes>)>,
}

/// A command, or that command for one of its keys.
struct Part<'a, W> {
    command: &'static Command,
    args: &'a [W],
    draft: usize,
}

struct Draft {
    position: u64,
    program: Program,
    is_write: bool,
}

impl<'a, W: AsRef<[u8]>> Wave<'a, W> {
    pub fn new(
        database: u8,
        is_resp3: bool,
        commands: impl Iterator<Item = (&'static Command, &'a [W])>,
    ) -> Self {
        let count = commands.size_hint().0;
        let mut wave = Wave {
            database,
            is_resp3,
            parts: Vec::with_capacity(count),
            commands: Vec::with_capacity(count),
            drafts: Vec::with_capacity(count),
            by_position: HashMap::with_capacity(count),
            results: Vec::new(),
            has_scripts: false,
            publications: Vec::new(),
        };
        for (command, args) in commands {
            let first = wave.parts.len();
            let added = wave.add(command, args);
            wave.commands.push(added.map(|()| first..wave.parts.len()));
        }
        wave
    }

    pub fn has_writes(&self) -> bool {
        self.drafts.iter().any(|it| it.is_write)
    }

    pub fn has_one_tag(&self) -> bool {
        self.drafts.len() <= 1
    }

    /// About what the replies that are at hand will take.
    pub fn result_bytes(&self) -> usize {
        self.results.iter().flatten().flatten().map(|it| it.0.len()).sum::<usize>().min(64 << 10)
    }

    /// Why the first command that cannot run is refused.
    pub fn refusal(&self) -> Option<Reply> {
        self.commands.iter().find_map(|it| it.clone().err())
    }

    /// Runs the jobs side by side. One whose replies would be too large waits for [`Self::reply`].
    pub async fn run(&mut self, ring: &Handle) {
        let mut jobs = std::mem::take(&mut self.drafts).into_iter().map(Draft::into_job);
        let room = Room::for_one_reply();
        while jobs.len() > 0 {
            for result in run_together(ring, jobs.by_ref().take(MAX_BATCH).collect()).await {
                let result = match result {
                    Ok(Some(replies)) => self.take(&room, replies).map(Some),
                    Ok(None) => Ok(None),
                    Err(failure) => Err(failure.into()),
                };
                let is_alone = self.parts.len() == 1;
                self.results.push(result.map(|it| it.filter(|it| is_alone || !it.is_abort())));
            }
        }
    }

    /// The same, unless they write and their client has given up.
    ///
    /// A write is synced even if it changes nothing, and clients that poll send many such. So one that
    /// has just changed nothing is first tried as a read, which fails if it would.
    pub async fn run_for(&mut self, session: &Session) -> Answer<()> {
        let (ring, has_writes) = (session.ring()?, self.has_writes());
        session.presence.admit(has_writes).await?;
        if !has_writes {
            return self.run(ring).map(Ok).await;
        }
        let lone = self.parts.first().filter(|_| self.parts.len() == 1).map(|it| it.command.name);
        let running = pin!(async {
            if lone.is_some() && lone == *session.idle_write.lock() {
                self.drafts[0].is_write = false;
                self.run(ring).await;
                if self.results.pop_if(|it| matches!(it, Ok(None))).is_some() {
                    let mut draft = self.draft_for(self.parts[0].command, self.parts[0].args);
                    draft.push(&self.parts[0]);
                    self.drafts.push(draft);
                }
            }
            self.run(ring).await;
            let is_idle = matches!(&self.results[..], [Ok(Some(it))] if it.begins_idly());
            *session.idle_write.lock() = lone.filter(|_| is_idle && !self.has_scripts);
            Ok(())
        });
        session.presence.attend(running).await
    }

    /// Like [`Self::run`], but each tag's commands take effect together or not at all. Returns the one
    /// reply for all, if they have been aborted.
    pub async fn run_whole(&mut self, ring: &Handle) -> Answer<Option<Reply>> {
        let may_be_partial = self.has_writes() && !self.has_one_tag();
        let (jobs, room) =
            (Vec::from_iter(self.drafts.drain(..).map(Draft::into_job)), Room::for_one_reply());
        let running = async {
            for jobs in jobs.chunks(MAX_BATCH) {
                for (result, job) in run_together(ring, jobs.to_vec()).await.into_iter().zip(jobs) {
                    let mut replies = match result? {
                        Some(replies) => self.take(&room, replies)?,
                        None => self.take(&room, run_alone(ring, job.clone()).await?)?,
                    };
                    if replies.is_abort() {
                        return next_reply(&mut replies).map(Some);
                    }
                    self.results.push(Ok(Some(replies)));
                }
            }
            Ok(None)
        };
        running.await.map_err(|failure| if may_be_partial { partly_done(failure) } else { failure })
    }

    /// Sends what its scripts have published so far. Like any message, those may be lost.
    pub async fn publish(&mut self, ring: &Handle) {
        self.publish_before(ring, usize::MAX).await
    }

    /// The same for the scripts before this place, if it has one tag.
    pub async fn publish_before(&mut self, ring: &Handle, place: usize) {
        let all = Vec::from_iter(self.publications.extract_if(.., |(of, _)| *of < place));
        if !all.is_empty() {
            let all = all.iter().filter_map(|(_, words)| Publication::of(words)).collect();
            _ = Box::pin(subscriptions::publish(ring, all)).await;
        }
    }

    /// The reply to the command in this place, if it is at hand. They must be taken in order.
    pub fn reply_at_hand(&mut self, place: usize) -> Option<Answer> {
        match &self.commands[place] {
            Ok(parts) if parts.len() == 1 => match &mut self.results[self.parts[parts.start].draft]
            {
                Ok(replies) => replies.as_mut().map(next_reply),
                Err(failure) => Some(Err(failure.clone())),
            },
            Ok(_) => None,
            Err(refusal) => Some(Err(refusal.clone())),
        }
    }

    /// The same for any command. If its job has done nothing for lack of room, it now runs alone.
    pub async fn reply(&mut self, ring: &Handle, place: usize) -> Answer {
        let (places, room) = (self.commands[place].clone()?, Room::for_one_reply());
        let mut retries = HashMap::<usize, Draft>::new();
        for part in self.parts[places.clone()]
            .iter()
            .filter(|it| matches!(self.results[it.draft], Ok(None)))
        {
            retries
                .entry(part.draft)
                .or_insert_with(|| self.draft_for(part.command, part.args))
                .push(part);
        }
        let mut retried = HashMap::new();
        for (index, draft) in retries {
            if room.is_spent() {
                break;
            }
            let replies = run_alone(ring, draft.into_job()).await.map_err(Reply::from);
            retried.insert(index, replies.and_then(|it| self.take(&room, it).map(Some)));
        }
        let parts = &self.parts[places];
        let replies = parts.iter().map(|part| {
            match retried.get_mut(&part.draft).unwrap_or(&mut self.results[part.draft]) {
                Ok(replies) => next_reply(replies.get_or_insert_default()),
                Err(failure) => Err(failure.clone()),
            }
        });
        merge(parts[0].command, replies.collect())
    }

    /// The same, but a write of which nothing has run is not begun for a client that has given up.
    pub async fn reply_for(&mut self, ring: &Handle, presence: &Presence, place: usize) -> Answer {
        let parts = &self.parts[self.commands[place].clone()?];
        if parts
            .iter()
            .all(|it| it.command.is_write() && matches!(self.results[it.draft], Ok(None)))
        {
            presence.admit_more().await?;
        }
        self.reply(ring, place).await
    }

    fn take(&mut self, room: &Room, result: Bytes) -> Answer<Replies> {
        let replies = Replies(result);
        if self.has_scripts {
            self.publications.extend(replies.publications());
        }
        room.take(&replies.0).map(|()| replies)
    }

    fn add(&mut self, command: &'static Command, args: &'a [W]) -> Answer<()> {
        command.check_keys(args)?;
        self.has_scripts |= command.is_script();
        let mut tags = command.keys.of(args).map(|key| chordal_commands::tag_of(key.as_ref()));
        let first = tags.next();
        if self.database != DATABASE || tags.all(|tag| Some(tag) == first) {
            self.add_part(command, args);
        } else if command.merge.is_some() {
            args.chunks(command.keys.step()).for_each(|args| self.add_part(command, args));
        } else {
            return Err(across_tags());
        }
        Ok(())
    }

    fn add_part(&mut self, command: &'static Command, args: &'a [W]) {
        let draft = match self.drafts.len() {
            1 if self.database != DATABASE => 0,
            next => {
                let draft = self.draft_for(command, args);
                *self.by_position.entry(draft.position).or_insert_with(|| {
                    self.drafts.push(draft);
                    next
                })
            }
        };
        let part = Part { command, args, draft };
        self.drafts[draft].push(&part);
        self.parts.push(part);
    }

    fn draft_for(&self, command: &Command, args: &[W]) -> Draft {
        let bytes = FRAMING_BYTES
            + command.name.len()
            + args.iter().map(|it| it.as_ref().len()).sum::<usize>();
        Draft {
            position: position_for(self.database, command, args),
            program: Program::new(self.database, self.is_resp3, bytes),
            is_write: false,
        }
    }
}

impl Draft {
    fn push(&mut self, part: &Part<impl AsRef<[u8]>>) {
        self.program.push(part.command.name, part.args);
        self.is_write |= part.command.is_write();
    }

    fn into_job(self) -> Job {
        Job::new(self.position, self.program.into_bytes(), self.is_write)
    }
}

/// Runs a command by itself.
pub async fn run_one(session: &Session, command: &'static Command, args: &[Bytes]) -> Answer {
    let ring = session.ring()?;
    let mut wave = Wave::new(session.database, session.is_resp3, [(command, args)].into_iter());
    wave.run_for(session).await?;
    let reply = wave.reply(ring, 0).await;
    wave.publish(ring).await;
    reply
}

pub fn across_tags() -> Reply {
    Reply::Error("CROSSSLOT Keys in request don't have one {tag}; give them one, or use database 2; nothing was done".into())
}

fn next_reply(replies: &mut Replies) -> Answer {
    replies
        .next()
        .map(Reply::Encoded)
        .ok_or_else(|| error("the key's leader has answered another question"))
}

/// The reply to a command, from those to its parts.
fn merge(command: &Command, mut replies: Vec<Answer>) -> Answer {
    let has_failed = |answer: &Answer| answer.as_ref().map_or(true, Reply::is_error);
    if let Some(place) = replies.iter().position(has_failed) {
        let is_partly_done = command.is_write() && replies.len() > 1;
        let (Ok(failure) | Err(failure)) = replies.swap_remove(place);
        return Err(if is_partly_done { partly_done(failure) } else { failure });
    }
    let is_whole = replies.len() == 1;
    let mut encoded = replies
        .into_iter()
        .flatten()
        .filter_map(|it| if let Reply::Encoded(bytes) = it { Some(bytes) } else { None });
    Ok(match command.merge.filter(|_| !is_whole) {
        Some(Merge::Join) => {
            Reply::Array(encoded.map(|it| Reply::Encoded(without_first_line(it))).collect())
        }
        Some(Merge::Sum) => {
            Reply::Integer(encoded.filter_map(|it| number(it.get(1..)?.trim_ascii_end())).sum())
        }
        Some(Merge::Same) | None => encoded.next().map_or(Reply::Nil, Reply::Encoded),
    })
}

/// UNAVAILABLE would promise that nothing was done.
fn partly_done(failure: Reply) -> Reply {
    match failure {
        Reply::Error(text) => {
            let cause = text
                .split_once(' ')
                .map_or("", |(_, cause)| cause.trim_end_matches("; nothing was done"));
            Reply::Error(format!("UNKNOWN {cause}; the keys of other tags may have been written"))
        }
        other => other,
    }
}

fn without_first_line(mut reply: Bytes) -> Bytes {
    reply.advance(reply.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
    reply
}
