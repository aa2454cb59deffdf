//! The messages and rows, generated from `proto/`.
#![allow(missing_docs, clippy::large_enum_variant)]

macro_rules! packages {
    ($($name:ident),*) => {$(
        pub mod $name {
            include!(concat!(env!("OUT_DIR"), "/chordal.", stringify!($name), ".rs"));
        }
    )*};
}
packages!(client, disk, peer, ring, routing, store);

pub use peer::Message;

/// Lets each kind of message be sent without spelling out its two envelopes.
macro_rules! messages {
    ($package:ident in $layer:ident: $($kind:ident),*) => {$(
        impl From<$package::$kind> for Message {
            fn from(message: $package::$kind) -> Self {
                let kind = Some($package::message::Kind::$kind(message));
                Self { layer: Some(peer::message::Layer::$layer($package::Message { kind })) }
            }
        }
    )*};
}
messages!(ring in Ring: Knock, Welcome, Ask, Unchanged, Neighbours, Notify, Introduce, Goodbye);
messages!(routing in Routing: Forward, Ack, Found);
messages!(store in Store: Write, Written, Read, ReadAnswer, Mend, Survey, Holdings, Compare);
messages!(store in Store: Differences, Fetch, Fetched, Offer, Taken, Refusal);

impl Message {
    /// Whether this is the store's, and so may be large. Drivers keep it out of the way of pings.
    pub fn is_bulk(&self) -> bool {
        matches!(self.layer, Some(peer::message::Layer::Store(_)))
    }
}

impl client::failure::Kind {
    /// A failed outcome of this kind.
    pub fn because(self, message: impl Into<String>) -> client::reply::Outcome {
        let failure = client::Failure { kind: self.into(), message: message.into() };
        client::reply::Outcome::Failure(failure)
    }
}
