//! Spans, groups, entries, rows and sessions. Nothing here sends or stores.

pub(crate) mod answer;
pub(crate) mod entry;
pub(crate) mod group;
pub(crate) mod row;
pub(crate) mod sessions;
pub(crate) mod span;
pub(crate) mod span_map;
