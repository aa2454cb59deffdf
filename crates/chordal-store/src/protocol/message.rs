//! Any message of the store.

use super::{data_messages, time_messages};
use crate::Omission;

/// What one node's store says to another's.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// About keys and values.
    Data(data_messages::Message),
    /// About epochs and clocks.
    Time(time_messages::Message),
}

impl Message {
    /// Whether it is a page that would pass for a whole one, if a node of release 0.1.0 carried it.
    pub fn omits_entries(&self) -> bool {
        matches!(self, Message::Data(data_messages::Message::ReadAnswer(answer))
            if answer.page.as_ref().is_some_and(|it| it.omitted.is_some()))
    }

    /// If it is a read, has it answered with a page that leaves nothing out.
    pub fn forbid_omissions(&mut self) {
        if let Message::Data(data_messages::Message::Read(read)) = self {
            read.may_omit = Omission::Nothing;
        }
    }
}

/// Lets each kind be sent without spelling out its two envelopes.
macro_rules! sendable {
    ($variant:ident, $module:ident: $($kind:ident),*) => {$(
        impl From<$module::$kind> for Message {
            fn from(message: $module::$kind) -> Message {
                Message::$variant($module::Message::$kind(message))
            }
        }
    )*};
}
sendable!(Data, data_messages: Write, Written, Read, ReadAnswer, ReadRepair, Expedite, Refusal);
sendable!(Data, data_messages: Writes, Reads, Answers);
sendable!(Data, data_messages: HoldingsQuery, Holdings, Offer, Taken);
sendable!(Data, data_messages: Compare, Differences, Fetch, Fetched, Subscribe, Subscribed, Notice);
sendable!(Time, time_messages: Gossip, AskClock, ClockReading);
