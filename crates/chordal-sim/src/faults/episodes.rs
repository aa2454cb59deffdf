//! The kinds of episode. Each keeps within what some promise covers: fewer lost disks than there are
//! copies, until the ring has settled.

use std::time::Duration;

use super::history::{Action, Ending, KEYS, Lifetime, Values};
use super::promise::{Finding, Promise};
use super::world::{SHORT_GRACE, World};

/// By this time both sides of a split must have closed their rings, and be taking writes.
const SPLIT_SETTLES_MS: u64 = 20_000;
/// The most nodes that leave in one episode.
const MAX_LEAVES: usize = 9;

#[derive(Clone, Copy)]
enum Step {
    Join,
    Leave,
    Failure,
}

pub(super) fn play(world: &mut World) -> Result<(), Finding> {
    harm(world)?;
    world.mend();
    world.work(0, 4000);
    world.converge()
}

/// The faults of any one episode.
pub(super) fn harm(world: &mut World) -> Result<(), Finding> {
    world.work(100, 2000);
    match world.sim.random().u8(..16) {
        0..6 => one_failure(world),
        6 => backlog(world),
        7 => rolling_losses(world),
        8..10 => blackout(world),
        10..12 => split(world)?,
        12..14 if world.settings.grace == SHORT_GRACE => long_absence(world),
        _ => storm(world),
    }
    Ok(())
}

/// One failure amid joins and leaves, which may take the ring down to one node.
fn one_failure(world: &mut World) {
    let mut leavers = world.victims();
    let (size, random) = (leavers.len() + 1, world.sim.random());
    let (joins, leaves) = match random.u8(..8) {
        0 | 1 => (0, 0),
        2 | 3 => (random.usize(..2), MAX_LEAVES),
        _ => (random.usize(..6), random.usize(..4)),
    };
    let mut steps = [vec![Step::Join; joins], vec![Step::Leave; leaves.min(size - 1)]].concat();
    let is_quiet = steps.is_empty();
    steps.push(Step::Failure);
    random.shuffle(&mut steps);
    let pace_ms = [10, 100, 1500][random.usize(..3)];
    for step in steps {
        match step {
            Step::Join => world.join(),
            Step::Leave => leavers.pop().into_iter().for_each(|host| world.leave(host)),
            Step::Failure => fail(world, is_quiet && size > 2),
        }
        world.work(0, pace_ms);
    }
    world.work(0, 5000);
    if world.one_in(3) {
        world.restart_under_late_name();
        world.work(0, 6000);
    }
    world.work(0, 3000);
}

/// Any one failure, of any node.
fn fail(world: &mut World, are_clocks_outvoted: bool) {
    let (anchor, other) = (world.anchor, world.victim());
    let victim = other.filter(|_| !world.one_in(3)).unwrap_or(anchor);
    match world.sim.random().u8(..14) {
        0..3 => world.crash(victim),
        3 => world.lose_disks(other.as_slice()),
        4..7 => {
            let length = world.between(100, 3000);
            world.pause(victim, length);
            world.work(0, length.as_millis() as u64 / 2);
        }
        7 => world.starve(victim),
        8..11 => world.trouble_disk(victim),
        11 => world.wall_off(victim),
        12 => other.into_iter().for_each(|host| world.block_link(host, anchor)),
        _ => world.jump_clock(victim, are_clocks_outvoted),
    }
}

/// One node falls behind with the writes for a moment, and just then some or all of the others leave.
fn backlog(world: &mut World) {
    world.hold_back_data(world.anchor);
    world.work(200, 700);
    let count = if world.one_in(2) { MAX_LEAVES } else { world.sim.random().usize(..MAX_LEAVES) };
    world.victims().into_iter().take(count).for_each(|host| world.leave(host));
    world.work(200, 700);
}

/// An operator takes the ring at its word: whenever it says that it is settled, a node loses its
/// disk. At the end, perhaps all but one of the copies go at once.
fn rolling_losses(world: &mut World) {
    for _ in 0..world.sim.random().u8(2..5) {
        some_joins(world);
        let Some(members) = world.await_word_of_settling() else { return };
        let spare_copies = members.min(world.settings.copies) - 1;
        let mut victims = world.victims();
        victims.truncate(spare_copies.min(if world.one_in(4) { usize::MAX } else { 1 }));
        world.lose_disks(&victims);
        if victims.len() > 1 {
            return world.end_order();
        }
        world.work(0, 1000);
        world.restart_one();
    }
}

/// Every node loses power, and perhaps one its disk. They come back one by one.
fn blackout(world: &mut World) {
    // Slow disks have more to lose.
    let usual = std::mem::replace(&mut world.sim.sync_time, Duration::from_millis(300));
    world.work(500, 1500);
    (0..8).for_each(|_| world.clients.ask_anything(&mut world.sim));
    world.work(20, 150);
    world.sim.sync_time = usual;
    let victim = world.victim_with_disk().filter(|_| world.one_in(2));
    let size = world.sim.running().len() as u64;
    world.black_out(victim);
    let longest_gap = [0, 300, 4000][world.sim.random().usize(..3)].min(30_000 / size);
    while world.restart_one().is_some() {
        world.work(0, longest_gap);
    }
}

/// Two sides that cannot reach each other, in one direction or in both.
fn split(world: &mut World) -> Result<(), Finding> {
    world.end_order();
    let mut side = world.sim.running();
    side.retain(|_| world.sim.random().bool());
    if world.sim.random().u8(..3) == 0 {
        world.fault(format!("nothing gets out of hosts {side:?}"));
        world.sim.network.block(move |from, to, _| side.contains(&from) && !side.contains(&to));
        world.work(1000, 20_000);
        return Ok(());
    }
    world.fault(format!("hosts {side:?} are cut off"));
    world.sim.network.split(&side);
    if world.sim.random().bool() || world.settings.min_copies > 1 {
        some_joins(world);
        world.work(1000, 15_000);
        return Ok(());
    }
    world.work(SPLIT_SETTLES_MS, SPLIT_SETTLES_MS);
    every_node_takes_a_write(world)
}

fn every_node_takes_a_write(world: &mut World) -> Result<(), Finding> {
    let first = world.clients.history.requests.len();
    for host in world.sim.running() {
        let action = Action::Insert(Values(1), Lifetime::Permanent);
        world.clients.ask(&mut world.sim, host, host % KEYS, action, Duration::from_secs(15));
    }
    world.clients.wait(&mut world.sim);
    let mut writes = world.clients.history.requests[first..].iter();
    match writes.find(|it| matches!(it.end, Some((_, Ending::Undone(_) | Ending::Unknown(_))))) {
        None => Ok(()),
        Some(write) => {
            let what = format!("a side of the split takes no writes: {write}");
            Err(Finding { promise: Promise::Merged, what, key: Some(write.key) })
        }
    }
}

/// A node is off for about the grace period, or well beyond it, while values are removed.
fn long_absence(world: &mut World) {
    let Some(victim) = world.victim_with_disk() else { return };
    // A write that only it has would be set aside with it, or come back in no promised order.
    world.clients.wait(&mut world.sim);
    world.crash(victim);
    let left_at = world.sim.now();
    world.work(2000, 8000);
    world.clients.wait(&mut world.sim);
    let absence = SHORT_GRACE.mul_f64(0.7 + world.sim.random().f64());
    world.clients.history.may_retire = world.sim.now() + absence - left_at > SHORT_GRACE;
    let Some(second) = world.victim_with_disk().filter(|_| world.sim.random().bool()) else {
        return world.sim.run_for(absence);
    };

    // Another goes later, and the two meet each other before they meet the ring.
    world.end_order();
    let both_away = SHORT_GRACE.mul_f64(0.65);
    world.sim.run_for(absence - both_away);
    world.crash(second);
    world.sim.run_for(both_away);
    let ring = world.sim.running();
    world.fault(format!("hosts {ring:?} are cut off"));
    world.sim.network.split(&ring);
    while world.restart_one().is_some() {}
    world.sim.run_for(Duration::from_secs(5));
    world.clients.history.may_retire =
        world.sim.now() - left_at + Duration::from_secs(10) > SHORT_GRACE;
    // What their side acknowledged before it met the ring would be set aside with it.
    world.mend();
    world.sim.run_for(Duration::from_secs(30));
}

/// Many faults at once.
fn storm(world: &mut World) {
    world.end_order();
    // A node that leaves may see only one other, and then leaves one copy. That disk must last.
    let mut may_lose_disk = world.sim.random().bool();
    let may_leave = !may_lose_disk;
    for _ in 0..world.sim.random().u8(3..12) {
        let (Some(victim), Some(other)) = (world.victim(), world.victim()) else { break };
        match world.sim.random().u8(..15) {
            0 if world.has_disk(victim) => world.crash(victim),
            1 if world.sim.node(world.anchor).is_some() => world.crash(world.anchor),
            0 | 2 if std::mem::take(&mut may_lose_disk) => world.lose_disks(&[victim]),
            3 => world.join(),
            4 if may_leave => world.leave(victim),
            5 => {
                let length = world.between(1000, 12_000);
                world.pause(victim, length);
            }
            6 => world.trouble_disk(victim),
            7 => world.block_link(victim, other),
            8 => {
                world.fault(format!("hosts {victim} and {other} are cut off"));
                world.sim.network.split(&[victim, other]);
            }
            9 => {
                let (jitter, loss) = (world.between(50, 800), world.sim.random().f64() * 0.4);
                world.fault(format!("the network gets jitter {jitter:?}, loss {loss:.2}"));
                (world.sim.network.jitter, world.sim.network.loss) = (jitter, loss);
            }
            10 => world.jump_clock(victim, false),
            11 => world.wall_off(victim),
            12 => world.starve(victim),
            _ => _ = world.restart_one(),
        }
        world.work(0, 4000);
    }
}

fn some_joins(world: &mut World) {
    for _ in 0..world.sim.random().usize(..5).saturating_sub(1) {
        world.join();
        world.work(0, 100);
    }
}
