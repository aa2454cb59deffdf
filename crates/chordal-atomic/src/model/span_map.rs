//! A value for every position, kept by spans.

use std::collections::BTreeMap;

use super::span::{Position, Span};

/// Its spans never overlap, and leave no gap.
pub(crate) struct SpanMap<T>(BTreeMap<Position, (Span, T)>);

impl<T: Default> Default for SpanMap<T> {
    fn default() -> Self {
        SpanMap(BTreeMap::from([(Position::MAX, (Span::WHOLE, T::default()))]))
    }
}

impl<T: Clone> SpanMap<T> {
    pub fn at(&mut self, position: Position) -> Option<(Span, &mut T)> {
        self.0.range_mut(position..).next().map(|(_, (span, value))| (*span, value))
    }

    pub fn within(&self, span: Span) -> impl Iterator<Item = (Span, &T)> {
        let onward = self.0.range(span.first()..).map(|(_, (span, value))| (*span, value));
        onward.take_while(move |(piece, _)| piece.overlaps(span))
    }

    pub fn within_mut(&mut self, span: Span) -> impl Iterator<Item = (Span, &mut T)> {
        let onward = self.0.range_mut(span.first()..).map(|(_, (span, value))| (*span, value));
        onward.take_while(move |(piece, _)| piece.overlaps(span))
    }

    /// Halves whatever is wider than `span`, until nothing is. Each half gets a copy of its value.
    pub fn cut_out(&mut self, span: Span) {
        while let Some((wider, value)) = self.at(span.first())
            && let Some(halves) = wider.halves().filter(|_| !span.encloses(wider))
        {
            let value = value.clone();
            self.0.extend(halves.map(|half| (half.last(), (half, value.clone()))));
        }
    }

    /// Gives all of `span` one value.
    pub fn insert(&mut self, span: Span, value: T) {
        self.cut_out(span);
        self.0.extract_if(span.first()..=span.last(), |_, _| true).for_each(drop);
        self.0.insert(span.last(), (span, value));
    }
}
