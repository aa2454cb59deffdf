//! What the sorted ids dictate, and checks of the nodes against it. No node can see any of this.

mod groups;
mod ring;

pub use self::groups::{Groups, groups};
pub use self::ring::{
    Truth, Verdict, check_copies, check_fingers, check_lists, eventually, heads, settle,
    settle_with_collection,
};
