//! Messages from peers: which the store listens to, and which of its parts each is for.

use chordal_ring::{Id, Neighbourhood, Peer};

use super::Store;
use crate::anti_entropy::source;
use crate::quorum::batch_answers::{Answering, Questions};
use crate::quorum::replica_side::{self, Question};
use crate::rebalance::{founding, holdings, offers};
use crate::time_messages::EpochTag;
use crate::{Fallible, Message, data_messages, time_messages};

impl Store {
    /// A message has come, from a sender that it [admits](Self::admits).
    pub fn receive(
        &mut self,
        around: Option<&Neighbourhood>,
        from: &Peer,
        message: Message,
    ) -> Fallible {
        use time_messages::Message::{AskClock, ClockReading, Gossip};
        let Store { env, out, replica, .. } = self;
        match message {
            Message::Data(message) => {
                let message = self.read_ahead.hold(env, &mut replica.rows, from, message);
                return message.map_or(Ok(()), |message| self.receive_data(from, message));
            }
            Message::Time(AskClock(ask)) => self.wall_clock.asked(env, out, from, ask),
            Message::Time(ClockReading(reading)) => self.wall_clock.answered(env, from, reading),
            Message::Time(Gossip(gossip)) => {
                self.epochs.gossip_came(env, out, &mut replica.rows.disk, around, from, gossip);
                self.follow_timeline();
            }
        }
        Ok(())
    }

    pub(super) fn receive_data(
        &mut self,
        from: &Peer,
        message: data_messages::Message,
    ) -> Fallible {
        use data_messages::Message::*;
        let Store {
            env, out, replica, syncs, acquisitions, handoff, coordinator, prefetch, ..
        } = self;
        match message {
            Write(write) => {
                let question = Question::Write(Id::of(&write.record.key), write);
                prefetch.ask(env, out, replica, from, question)?;
            }
            Written(written) => coordinator.written(env, out, from, written),
            Read(read) => prefetch.ask(env, out, replica, from, Question::Read(read))?,
            ReadAnswer(answer) => coordinator.read_answered(env, out, from, answer),
            ReadRepair(repair) => replica_side::read_repair(env, out, replica, &repair.records)?,
            Expedite(it) => acquisitions.expedite(env, out, replica, syncs, it.id)?,

            Writes(it) => self.batch_answers.answer(
                Answering::new(env, out, replica, prefetch),
                from,
                Questions::Writes(it),
            )?,
            Reads(it) => self.batch_answers.answer(
                Answering::new(env, out, replica, prefetch),
                from,
                Questions::Reads(it),
            )?,
            Answers(answers) => coordinator.batch_answered(env, out, from, answers),

            HoldingsQuery(query) => {
                if founding::yield_to(replica, query.origin) {
                    acquisitions.start_afresh(env, replica, syncs);
                }
                holdings::answer(env, out, replica, from, query);
            }
            Holdings(answer) => acquisitions.query_answered(env, replica, from, answer),
            Offer(offer) => offers::receive(env, out, replica, acquisitions, syncs, from, offer)?,
            Taken(taken) => handoff.taken(env, replica, from, taken.token),

            Compare(compare) => source::compare(out, replica, from, compare)?,
            Differences(differences) => syncs.compared(env, out, &mut replica.rows, differences)?,
            Fetch(fetch) => source::fetch(out, replica, from, fetch)?,
            Fetched(fetched) => syncs.fetched(env, out, replica, fetched)?,

            Subscribe(subscribe) => replica_side::subscribe(env, out, replica, from, subscribe),
            Subscribed(answer) => coordinator.subscribed(env, out, from, answer),
            Notice(notice) if notice.prefix.is_some() => {
                self.prefix_feeds.noticed(env, out, from, notice)
            }
            Notice(notice) => self.feeds.noticed(env, out, from, notice),

            // Tokens are unique, so at most one of these knows it.
            Refusal(refusal) => {
                coordinator.refused(env, out, from, &refusal);
                acquisitions.query_refused(refusal.token, from);
                syncs.refused(refusal.token);
                handoff.refused(env, from, &refusal);
            }
        }
        Ok(())
    }

    /// What this node's messages are to show.
    pub fn epoch_tag(&self) -> EpochTag {
        self.tag
    }

    /// Whether to listen to a message of any layer that shows this tag. If not, it asks the sender
    /// for its timeline, and may [know the tag](Self::knows) once that has come.
    pub fn admits(&mut self, from: &Peer, tag: EpochTag) -> bool {
        let is_known = self.knows(tag);
        if !is_known || tag.id.is_some_and(|id| self.epochs.is_far_behind(id)) {
            self.epochs.exchange_with(&self.env, &mut self.out, from);
        }
        is_known
    }

    /// Whether the timeline has the tag's epoch, which has not lapsed, and its extensions.
    pub fn knows(&self, tag: EpochTag) -> bool {
        // Old rows must not travel ahead of the extension that says how old they are. Whoever had
        // them without it could bring them to a ring that has collected their tombstones.
        tag.extensions.is_none_or(|it| Some(it) == self.tag.extensions)
            && tag.id.is_none_or(|id| self.epochs.timeline().find(id).is_some())
    }
}
