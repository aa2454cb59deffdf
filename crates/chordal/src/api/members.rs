//! Following a ring's members as they come and go.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use chordal_core::client::Operation;
use tokio::time::Instant;

use super::watch::{Follower, follow};
use crate::base::call::{call, deadline_in};
use crate::{Error, Handle, Member, Peer, Watch};

/// A node hears of changes beyond its lists only by asking.
const SURVEY_PERIOD: Duration = Duration::from_secs(10);
const POLL_TIME: Duration = Duration::from_secs(1);
/// Changes come in runs.
const PAUSE: Duration = Duration::from_millis(50);

/// What [`Handle::watch_members`] tells.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemberEvent {
    /// It is in the ring.
    Joined(Member),
    /// It has restarted with other [data](Member::data), or in another zone.
    Changed(Member),
    /// It has left, or the ring has dropped it.
    Left(Peer),
    /// The members that were there at the start have all been told, and changes follow.
    Ready,
}

struct Members {
    ring: Handle,
    known: BTreeMap<Peer, Member>,
    /// The version of the node's lists at the last survey.
    generation: Option<u64>,
    next_survey: Instant,
}

impl Handle {
    /// The ring's members, then [`Ready`](MemberEvent::Ready), and then each change: at once if that is within the
    /// node's lists, and else within 10 s. A member that comes and goes meanwhile may not show.
    ///
    /// Each change, and every 10 s, costs a [survey](Self::survey).
    pub fn watch_members(&self) -> Watch<MemberEvent> {
        follow(
            self,
            Members {
                ring: self.clone(),
                known: BTreeMap::new(),
                generation: None,
                next_survey: Instant::now(),
            },
        )
    }
}

impl Follower for Members {
    type Event = MemberEvent;

    async fn poll(&mut self, events: &mut VecDeque<MemberEvent>) -> Result<(), Error> {
        let change = Operation::AwaitMembers(self.generation.unwrap_or(0));
        let generation = call!(self.ring.caller, change, deadline_in(POLL_TIME) => Generation)?;
        if self.generation == Some(generation) && Instant::now() < self.next_survey {
            return Ok(());
        }
        tokio::time::sleep(if self.generation.is_some() { PAUSE } else { Duration::ZERO }).await;
        let ring = self.ring.survey().await?;
        if ring.members.is_empty() {
            return Err(Error::unavailable("the node is not in a ring"));
        }
        let present = BTreeMap::from_iter(ring.members.into_iter().map(|it| (it.node.clone(), it)));
        let gone = self
            .known
            .extract_if(.., |peer, _| !present.contains_key(peer) && !ring.silent.contains(peer));
        events.extend(gone.map(|(peer, _)| MemberEvent::Left(peer)));
        for (peer, member) in present {
            match self.known.insert(peer, member.clone()) {
                None => events.push_back(MemberEvent::Joined(member)),
                Some(old) if old.data != member.data || old.node.zone != member.node.zone => {
                    events.push_back(MemberEvent::Changed(member))
                }
                Some(_) => {}
            }
        }
        events.extend(self.generation.replace(generation).is_none().then_some(MemberEvent::Ready));
        self.next_survey =
            deadline_in(if ring.silent.is_empty() { SURVEY_PERIOD } else { Duration::ZERO });
        Ok(())
    }
}
