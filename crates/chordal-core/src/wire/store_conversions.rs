//! The store's messages, to and from `store.proto` and `time.proto`.

use chordal_store::{
    Omission, Omitted, Page, Position, Run, Segment, data_messages as plain, time_messages,
};

use super::convert::{Encodes, numbered, structs, variants};
use super::generated::{store, time};

variants!(store::message::Kind = plain::Message {
    Write = Write, Written = Written, Read = Read, ReadAnswer = ReadAnswer, Mend = ReadRepair,
    Expedite = Expedite, Survey = HoldingsQuery, Holdings = Holdings, Offer = Offer, Taken = Taken,
    Compare = Compare, Differences = Differences, Fetch = Fetch, Fetched = Fetched,
    Subscribe = Subscribe, Subscribed = Subscribed, Notice = Notice, Refusal = Refusal,
    Writes = Writes, Reads = Reads, Answers = Answers
});
variants!(time::message::Kind = time_messages::Message {
    Recount = Gossip, AskClock = AskClock, ClockReading = ClockReading
});

structs! {
    store::Position = Position { id, key, fingerprint }
    store::Page = Page { records, next, omitted }
    store::page::Omitted = Omitted { digest, values }
    store::fetch::Run = Run { through, digest }
    store::Segment = Segment { arc, replicas }

    store::Write = plain::Write { token, set, record }
    store::Written = plain::Written { token, standing, highest, changed, is_unsynced, takes_batches }
    store::Read = plain::Read { token, set, from, through, prefix, blank, known, at_most, may_omit }
    store::ReadAnswer = plain::ReadAnswer { token, page, takes_batches }
    store::Writes = plain::Writes { token, sets, records }
    store::Reads = plain::Reads { token, sets, keys, key_lengths, known, buckets }
    store::Answers = plain::Answers { token, each, is_unsynced }
    store::answers::Brief = plain::BriefAnswer { is_apart, highest, changed }
    store::Mend = plain::ReadRepair { records }
    store::Expedite = plain::Expedite { id }
    store::Survey = plain::HoldingsQuery { token, arc, set, origin }
    store::Holdings = plain::Holdings { token, held, fellows = co_holders, origin, has_other_rows }
    store::Offer = plain::Offer { token, arc, set, held }
    store::Taken = plain::Taken { token }
    store::Terms = plain::Precondition { held, covered_in }
    store::Compare = plain::Compare { token, terms = precondition, parts }
    store::compare::Part = plain::ArcDigest { arc, digest }
    store::Differences = plain::Differences { token, arcs }
    store::Fetch = plain::Fetch { token, terms = precondition, from, through, known, runs }
    store::Fetched = plain::Fetched { token, page }
    store::Subscribe = plain::Subscribe { token, set, key }
    store::Subscribed = plain::Subscribed { token, notices }
    store::Notice = plain::Notice { record, number, prefix }
    store::Refusal = plain::Refusal { token, reason, hint, detail }

    time::Recount = time_messages::Gossip { timeline, wants_answer, era_ms = epoch_ms, vouches_for_ring }
    time::AskClock = time_messages::AskClock { sent_at_us }
    time::ClockReading = time_messages::ClockReading { sent_at_us, wall_us, is_proven }
}

numbered!(store::Standing = plain::Standing { Behind, Covering, Lost });
numbered!(store::refusal::Reason = plain::Reason { NotYet, Misplaced, Lost, Disk });
numbered!(store::read::Omission = Omission { Nothing, Tombstones, Everything });

impl Encodes<Omission> for Option<i32> {
    fn of(plain: Omission) -> Self {
        (plain != Omission::Nothing).then(|| Encodes::of(plain))
    }

    fn plain(self) -> Omission {
        self.unwrap_or_default().plain()
    }
}
