//! The receiving end of a hand-off. The node fetches the arc by a range sync, and says
//! [`Taken`] once that is on its disk.

use chordal_ring::{Peer, Token};

use super::acquisitions::Acquisitions;
use crate::Fallible;
use crate::anti_entropy::range_sync::{Purpose, RangeSyncs, SyncTask};
use crate::data_messages::{Offer, Precondition, Reason, Refusal, Taken};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::replica::Replica;

/// With this many syncs under way, further offers wait their turn.
const MAX_SYNCS: usize = 32;

/// Syncs the arc that a former holder offers, but only once this node covers every part that the
/// sender holds. Until then the sender is needed as a source, and must not erase it.
pub(crate) fn receive(
    env: &Env,
    out: &mut Outbox,
    replica: &mut Replica,
    acquisitions: &mut Acquisitions,
    syncs: &mut RangeSyncs,
    from: &Peer,
    Offer { token, arc, set, held }: Offer,
) -> Fallible {
    if !replica.placement.accepts(arc, set) {
        out.send(from, Refusal::new(token, Reason::Misplaced));
        return Ok(());
    }
    // Even an offer that is accepted gets `NotYet`, so that its sender knows that this node is alive.
    // `Taken` follows from `confirm`.
    let disk = replica.disk();
    let trouble = disk.failure().or(disk.stall()).or(syncs.lack_of_space(disk));
    let refusal = trouble.map(|why| Refusal::for_disk(token, Reason::Disk, why));
    out.send(from, refusal.unwrap_or(Refusal::new(token, Reason::NotYet)));
    let purpose = Purpose::Offer(token);
    if !held.iter().all(|part| replica.coverage.covers(*part)) {
        acquisitions.add_candidate(env, arc, from);
    } else if !syncs.has_one_for(purpose) && syncs.count() < MAX_SYNCS {
        let precondition = Precondition::default();
        let task = SyncTask { source: from.clone(), arc, precondition, purpose };
        syncs.start(env, out, &mut replica.rows, task)?;
    }
    Ok(())
}

/// The range sync for an offer has brought everything. Says so once that is on disk.
pub(crate) fn confirm(
    env: &Env,
    out: &mut Outbox,
    replica: &mut Replica,
    source: &Peer,
    token: Token,
) {
    replica.demand_sync(env);
    out.send_after_sync(replica.disk(), source, Taken { token });
}
