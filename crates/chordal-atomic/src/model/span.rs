//! The arcs that groups serve. They are made only by halving, so of two that overlap, one encloses the other.

use chordal_ring::{Id, IdArc};

/// A place on the ring: the first 64 bits of an id.
pub type Position = u64;

/// All the positions that begin with some bits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Span {
    /// Those bits, then a one, then zeros. That is the first position of its second half.
    #[prost(fixed64, required, tag = "1")]
    middle: u64,
}

impl Span {
    /// The whole ring.
    pub const WHOLE: Span = Span { middle: 1 << 63 };

    /// The one that has `position`, and is the result of `depth` halvings.
    pub(crate) fn around(position: Position, depth: u32) -> Span {
        let marker = 1 << (63 - depth.min(63));
        Span { middle: position & !(marker - 1) | marker }
    }

    /// Its lowest position.
    pub fn first(self) -> Position {
        self.middle & self.middle.wrapping_sub(1)
    }

    /// Its highest.
    pub fn last(self) -> Position {
        self.middle | self.middle.wrapping_sub(1)
    }

    /// The ids in it.
    pub fn arc(self) -> IdArc {
        IdArc::starting_at(Id::from_number(self.first(), 64), id_of(self.last()))
    }

    /// Whether `position` is in it.
    pub fn contains(self, position: Position) -> bool {
        (self.first()..=self.last()).contains(&position)
    }

    /// Whether some position is in both.
    pub fn overlaps(self, other: Span) -> bool {
        self.encloses(other) || other.encloses(self)
    }

    pub(crate) fn encloses(self, other: Span) -> bool {
        self.first() <= other.first() && other.last() <= self.last()
    }

    /// Its share of the ring.
    pub fn share(self) -> f64 {
        (self.last() - self.first()) as f64 / u64::MAX as f64
    }

    /// How many spans of its length come before it.
    pub(crate) fn number(self) -> u64 {
        self.middle.unbounded_shr(self.middle.trailing_zeros() + 1)
    }

    pub(crate) fn halves(self) -> Option<[Span; 2]> {
        let quarter = (self.middle & self.middle.wrapping_neg()) / 2;
        (quarter > 0)
            .then(|| [self.middle - quarter, self.middle + quarter].map(|middle| Span { middle }))
    }

    /// The wider spans that it was cut from.
    pub(crate) fn ancestors(self) -> impl Iterator<Item = Span> {
        (0..63u32.saturating_sub(self.middle.trailing_zeros()))
            .map(move |depth| Span::around(self.middle, depth))
    }

    /// It and all that can be cut from it sort between these two, and no other span does.
    pub(crate) fn bounds_of_descendants(self) -> (Span, Span) {
        (Span { middle: self.first() + 1 }, Span { middle: self.last() })
    }

    /// What is left of it without `parts`.
    pub(crate) fn without(self, parts: &[Span]) -> Vec<Span> {
        if !parts.iter().any(|part| part.overlaps(self)) {
            return vec![self];
        }
        let halves = self.halves().filter(|_| !parts.iter().any(|part| part.encloses(self)));
        halves.into_iter().flatten().flat_map(|half| half.without(parts)).collect()
    }

    pub(crate) fn is_valid(self) -> bool {
        self.middle != 0
    }

    pub(crate) fn to_bytes(self) -> [u8; 8] {
        self.middle.to_be_bytes()
    }
}

/// The highest id with this position.
pub(crate) fn id_of(position: Position) -> Id {
    Id::from_words((position, u64::MAX, u32::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_share_out_their_span_down_to_two_positions() {
        let mut span = Span::WHOLE;
        assert!(span.arc().is_whole());
        for depth in 1..64 {
            let [low, high] = span.halves().unwrap();
            assert_eq!(
                (low.first(), low.last() + 1, high.last()),
                (span.first(), high.first(), span.last())
            );
            assert_eq!(span.without(&[low]), [high]);
            span = if depth % 3 == 0 { low } else { high };
            assert_eq!(Span::around(span.first(), depth), span);
            assert_eq!(Span::around(span.last(), depth), span);
        }
        assert_eq!((span.halves(), Span::WHOLE.without(&[span]).len()), (None, 63));
    }
}
