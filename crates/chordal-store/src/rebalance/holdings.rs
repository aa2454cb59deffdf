//! Answering a holdings query: what does this node hold of an arc that another is acquiring?

use chordal_ring::Peer;

use crate::data_messages::{Holdings, HoldingsQuery, Reason, Refusal};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::replica::Replica;

/// Says what there is to sync, but only once no write can land here without the asker's set.
pub(crate) fn answer(
    env: &Env,
    out: &mut Outbox,
    replica: &mut Replica,
    from: &Peer,
    query: HoldingsQuery,
) {
    let HoldingsQuery { token, arc, set, .. } = query;
    let held = replica.coverage.held_parts(arc);
    let has_other_rows = !replica.coverage.holds(arc) && replica.rows.may_have_keys(arc);
    // A node that is still joining takes no writes, and need not be waited for if it is empty.
    let is_bystander = held.is_empty() && !has_other_rows && !replica.placement.is_known();
    if !(is_bystander || replica.placement.accepts_only(arc, set)) {
        return out.send(from, Refusal::new(token, Reason::NotYet));
    }
    replica.coverage.add_co_holder(arc, from);
    replica.demand_sync(env);
    replica.save_coverage();
    let (co_holders, origin) = (replica.coverage.co_holders(arc), replica.coverage.origin);
    let holdings = Holdings { token, held, co_holders, origin, has_other_rows };
    if replica.disk().is_synced() || out.is_stuck_on(replica.disk()) {
        return out.send(from, holdings);
    }
    // The asker may soon have writes that nobody else has, so a crash must not forget it.
    // Meanwhile it must not take a slow disk for a dead node.
    out.send(from, Refusal::new(token, Reason::NotYet));
    out.send_after_sync(replica.disk(), from, holdings);
}
