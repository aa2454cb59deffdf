//! `chordal backup` and `chordal restore`.
//!
//! | Module | Job |
//! |---|---|
//! | `taking` | reads every database of a ring |
//! | `restoring` | fills a ring, and marks it meanwhile |
//! | `file` | the format |

mod file;
mod restoring;
mod taking;

pub use self::restoring::restore;
pub use self::taking::backup;
