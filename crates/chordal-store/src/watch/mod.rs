//! Watching a key. Three parties take part:
//!
//! | Party | Keeps | In |
//! |---|---|---|
//! | each replica | who has subscribed, and sends them every change that it merges | `replica/subscribers.rs` |
//! | the watcher's node | a *feed* of the latest changes, and renews the subscriptions | `feeds.rs` |
//! | the watcher | a copy of the key, into which it merges the feed | `mirror.rs` |
//!
//! Every replica sends, and merging twice does no harm, so losing one delays nothing. Whenever
//! something may have been missed, the watcher is told to read the key again.
//!
//! The keys with some prefix are on every node. So each node has a feed of the changes to its own copies
//! of them, and the watcher polls all the nodes.

pub(crate) mod feeds;
pub(crate) mod mirror;
