//! Balanced ids: where should a joiner go, so that every node holds about as much? The paper hashes
//! a node's address, which leaves the longest arc about log N times the mean.
//!
//! A joiner's request travels round the ring and gathers the ids. The owner of id 0 answers all
//! requests, and counts the ids that it has just given out, so joiners that come at once spread out too.

use std::time::Duration;

use crate::membership_messages::{IdRequest, Message};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::{Id, IdArc, Neighbourhood, Peer, Rng, Time};

/// In a larger ring, the best place among this many nodes will do.
const MAX_IDS: usize = 512;
const MAX_HOPS: u32 = 128;
const MAX_RESERVATIONS: usize = 1024;
/// How long a joiner has to take its place.
const RESERVATION_TIME: Duration = Duration::from_secs(30);
/// Halving leaves arcs of just two lengths, one twice the other. This cut keeps them closer.
const CUT: f64 = 0.42;

pub(super) struct IdAllocator {
    reservations: Vec<Reservation>,
    /// The places that an earlier allocator gave out show in the lists by this time.
    begins_at: Time,
}

/// An id that has been given out, and may not show in the lists yet.
struct Reservation {
    joiner: Peer,
    id: Id,
    until: Time,
}

/// A founder's id. It is next to 0, so that no joiner takes over as allocator.
pub fn founder_id(random: &mut Rng) -> Id {
    with_random_low_bits(Id::ZERO, random)
}

impl IdAllocator {
    pub fn new(begins_at: Time) -> IdAllocator {
        IdAllocator { reservations: Vec::new(), begins_at }
    }

    /// Adds this node's successors to the request, and then answers it or passes it on.
    pub fn requested(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        around: &Neighbourhood,
        mut request: Box<IdRequest>,
    ) {
        // A node that has lost its data takes its old place, if the ring still has that.
        if let Some(former_self) =
            around.others().find(|peer| peer.address == request.joiner.address)
        {
            return out.send(&request.joiner, Message::IdAllocated(former_self.id));
        }
        let successors = &around.successors;
        let start = *request.start.get_or_insert(env.me.id);
        let farthest = successors.peers.last().unwrap_or(&around.node);
        request.is_complete |=
            successors.whole || IdArc::new(env.me.id, farthest.id).contains(start);
        request.hops = request.hops.saturating_add(1);
        successors
            .peers
            .iter()
            .chain([&around.node])
            .for_each(|peer| note(&mut request, peer, peer.id));

        let has_seen_enough = request.ids.len() > MAX_IDS || request.hops >= MAX_HOPS;
        if !(has_seen_enough || (request.is_complete && around.owns_zero())) {
            let owner_of_zero = successors.peers.iter().find(|peer| peer.id < env.me.id);
            out.send(owner_of_zero.unwrap_or(farthest), Message::AllocateId(request));
        } else if self.begins_at <= env.now {
            let joiner = request.joiner.clone();
            let id = self.reserve(env, random, *request);
            out.send(&joiner, Message::IdAllocated(id));
        }
    }

    fn reserve(&mut self, env: &Env, random: &mut Rng, mut request: IdRequest) -> Id {
        let (joiner, ids) = (request.joiner.clone(), &request.ids);
        for taken in self.reservations.iter_mut().filter(|it| ids.binary_search(&it.id).is_ok()) {
            taken.until = taken.until.min(env.now + env.config.timing.stabilize);
        }
        self.reservations.retain(|reserved| env.now < reserved.until);
        if let Some(reserved) = self.reservations.iter().find(|it| it.joiner == joiner) {
            return reserved.id;
        }
        self.reservations.iter().for_each(|it| note(&mut request, &it.joiner, it.id));
        let id = with_random_low_bits(best_place(&request, env.config.copies), random);
        if self.reservations.len() < MAX_RESERVATIONS {
            self.reservations.push(Reservation { joiner, id, until: env.now + RESERVATION_TIME });
        }
        id
    }
}

/// Adds `id`, which is or will be that of `peer`, to what the request has seen.
fn note(request: &mut IdRequest, peer: &Peer, id: Id) {
    if let Err(index) = request.ids.binary_search(&id) {
        request.ids.insert(index, id);
        if peer.zone.is_some() && peer.zone == request.joiner.zone {
            request.in_zone.push(id);
        }
    }
}

/// The cut that evens the loads most. A node's load is the `copies` arcs that end with its own.
/// In a zone it follows from the gaps between that zone's nodes, so the cut is far from those.
fn best_place(request: &IdRequest, copies: usize) -> Id {
    // The arc that ends there may have any number of nodes in it.
    let (ids, unseen) = (&request.ids, request.start.filter(|_| !request.is_complete));
    let count = ids.len();
    let before = |index: usize| ids[(index + count - 1) % count];
    let length = |index: usize| match ids[index % count] {
        end if Some(end) == unseen => 0.0,
        end => (end - before(index % count) - Id::ONE).share(),
    };
    let lengths: Vec<f64> = (0..count).map(length).collect();
    let reach = copies.min(count) - 1;
    let squares = |arcs: &[f64]| -> f64 {
        arcs.windows(reach + 1).map(|load| load.iter().sum::<f64>().powi(2)).sum()
    };
    let gain = |index: usize| {
        let mut nearby: Vec<f64> =
            (0..=2 * reach).map(|step| lengths[(index + count + step - reach) % count]).collect();
        let uneven = squares(&nearby);
        nearby.splice(reach..=reach, [lengths[index] * CUT, lengths[index] * (1.0 - CUT)]);
        uneven - squares(&nearby)
    };
    let place = |index: usize| {
        before(index) + Id::from_number((lengths[index] * CUT * u64::MAX as f64) as u64, 64)
    };
    let room_in_zone = |index: usize| {
        let (place, others) = (place(index), || request.in_zone.iter());
        let behind = others().map(|id| place - *id).min()?;
        Some(behind.share() * others().map(|id| *id - place).min()?.share())
    };
    let longest = lengths.iter().copied().fold(0.0, f64::max);
    let long = (0..count).filter(|index| lengths[*index] >= longest * 0.6);
    let scored = long.map(|index| (room_in_zone(index).unwrap_or_else(|| gain(index)), index));
    place(scored.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, index)| index))
}

/// Two allocators may choose one place, but never one id.
fn with_random_low_bits(place: Id, random: &mut Rng) -> Id {
    let mut bytes = place.to_bytes();
    random.fill(&mut bytes[4..]);
    Id::from_bytes(bytes)
}
