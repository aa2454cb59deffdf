//! What the layers above share: errors, bounds, tasks, and the queue from a handle to a node.

pub(crate) mod batch_call;
pub(crate) mod budget;
pub(crate) mod call;
pub(crate) mod clock;
pub(crate) mod error;
pub(crate) mod hot_keys;
pub(crate) mod last_visit;
pub(crate) mod listeners;
pub(crate) mod open_files;
pub(crate) mod request;
pub(crate) mod secret;
pub(crate) mod shared_core;
pub(crate) mod tasks;
