//! The ring's types as protobuf, in rows and on the wire. The ring itself knows no encoding.

use bytes::{Buf, BufMut};
use prost::DecodeError;
use prost::encoding::{self, DecodeContext, WireType};

/// An encoded [`chordal_ring::Id`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, prost::Message)]
pub struct Id {
    #[prost(fixed64, required, tag = "1")]
    high: u64,
    #[prost(fixed64, required, tag = "2")]
    middle: u64,
    #[prost(fixed32, required, tag = "3")]
    low: u32,
}

/// An encoded [`chordal_ring::IdArc`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, prost::Message)]
pub struct IdArc {
    #[prost(message, required, tag = "1")]
    after: Id,
    #[prost(message, required, tag = "2")]
    through: Id,
}

/// An encoded [`chordal_ring::Peer`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Peer(pub chordal_ring::Peer);

impl From<chordal_ring::Id> for Id {
    fn from(id: chordal_ring::Id) -> Id {
        let (high, middle, low) = id.to_words();
        Id { high, middle, low }
    }
}

impl From<Id> for chordal_ring::Id {
    fn from(Id { high, middle, low }: Id) -> chordal_ring::Id {
        chordal_ring::Id::from_words((high, middle, low))
    }
}

impl From<chordal_ring::IdArc> for IdArc {
    fn from(arc: chordal_ring::IdArc) -> IdArc {
        IdArc { after: arc.after.into(), through: arc.through.into() }
    }
}

impl From<IdArc> for chordal_ring::IdArc {
    fn from(arc: IdArc) -> chordal_ring::IdArc {
        chordal_ring::IdArc::new(arc.after.into(), arc.through.into())
    }
}

impl From<chordal_ring::Peer> for Peer {
    fn from(peer: chordal_ring::Peer) -> Peer {
        Peer(peer)
    }
}

impl From<Peer> for chordal_ring::Peer {
    fn from(Peer(peer): Peer) -> chordal_ring::Peer {
        peer
    }
}

impl Peer {
    /// Its fields of text, with their tags.
    fn texts(&self) -> impl Iterator<Item = (u32, &str)> {
        [(2, &*self.0.address)].into_iter().chain(self.0.zone.as_deref().map(|zone| (3, zone)))
    }
}

// Written out because the derived form would need a `String`, and peers are cloned all the time.
impl prost::Message for Peer {
    fn encode_raw(&self, buffer: &mut impl BufMut) {
        encoding::message::encode(1, &Id::from(self.0.id), buffer);
        for (tag, text) in self.texts() {
            encoding::encode_key(tag, WireType::LengthDelimited, buffer);
            encoding::encode_varint(text.len() as u64, buffer);
            buffer.put_slice(text.as_bytes());
        }
    }

    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        match tag {
            1 => {
                let mut id = Id::from(self.0.id);
                encoding::message::merge(wire_type, &mut id, buffer, context)?;
                self.0.id = id.into();
                Ok(())
            }
            2 | 3 => {
                let mut text = String::new();
                encoding::string::merge(wire_type, &mut text, buffer, context)?;
                match tag {
                    2 => self.0.address = text.into(),
                    _ => self.0.zone = Some(text.into()),
                }
                Ok(())
            }
            _ => encoding::skip_field(wire_type, tag, buffer, context),
        }
    }

    fn encoded_len(&self) -> usize {
        let texts = self.texts().map(|(tag, text)| {
            encoding::key_len(tag) + encoding::encoded_len_varint(text.len() as u64) + text.len()
        });
        encoding::message::encoded_len(1, &Id::from(self.0.id)) + texts.sum::<usize>()
    }

    fn clear(&mut self) {
        *self = Peer::default();
    }
}
