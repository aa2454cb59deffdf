//! Quick blows at the busiest groups: their leaders are cut off, crashed and paused while seals are
//! forced on them, and messages come late or twice.

use std::time::Duration;

use chordal_core::atomic::InjectedStep;

use crate::faults::atomic_clients::{TAGS, position};
use crate::faults::world::World;
use crate::{DiskState, HostId};

/// Two clocks then differ by no more than a lease allows for.
const MAX_DRIFT_PPM: i64 = 4000;

/// Picks what only atomic keys care about. Small limits make rare cases common.
pub(super) fn prepare(world: &mut World) {
    let mut random = world.sim.random().fork();
    let mut pick = |choices: [u64; 3]| choices[random.usize(..3)];
    let timing = &mut world.settings.atomic_timing;
    timing.traces = true;
    timing.settle = Duration::from_millis(pick([100, 300, 1000]));
    timing.replace_after = Duration::from_millis(pick([1000, 2000, 10_000]));
    timing.session = Duration::from_millis(pick([600, 5000, 600_000]));
    timing.page_bytes = pick([1, 100, 1 << 18]) as usize;
    timing.log_bytes = pick([0, 20_000, 1 << 26]) as usize;
    world.sim.max_drift_ppm = pick([0, 1, 1]) as i64 * MAX_DRIFT_PPM;
    world.sim.network.duplication = pick([0, 1, 5]) as f64 / 100.0;
    world.size = world.size.min(if pick([0, 0, 1]) == 1 { 12 } else { 6 });
    world.watcher = None;
    world.old_nodes_to_come = if world.one_in(8) { 2 } else { 0 };
    let count = 1 + usize::from(world.one_in(3));
    world.atomic.hot = (0..count).map(|_| world.sim.random().usize(..TAGS)).collect();
}

pub(super) fn play(world: &mut World) {
    let random = world.sim.random();
    let (blows, pace_ms) = (random.u8(6..24), [100, 400, 1200][random.usize(..3)]);
    let mut disks_to_lose = [0, 1, 1, 3][random.usize(..4)];
    let (stragglers, fragility) =
        ([0.0, 0.02, 0.1][random.usize(..3)], [0.0, 0.1, 0.4][random.usize(..3)]);
    (world.sim.network.stragglers, world.sim.fragility) = (stragglers, fragility);
    world.sim.network.loss = [0.0, 0.03, 0.15][world.sim.random().usize(..3)];
    world.note(format!(
        "turmoil, with {stragglers} of messages late, and {fragility} of votes followed by a crash"
    ));
    for _ in 0..blows {
        let tag = world.atomic.hot[world.sim.random().usize(..world.atomic.hot.len())];
        let Some((victim, other)) = aim(world, tag).zip(aim(world, tag)) else { break };
        match world.sim.random().u8(..22) {
            0..3 => {
                world.fault(format!("hosts {victim} and {other} are cut off"));
                world.sim.network.heal();
                world.sim.network.split(&[victim, other]);
            }
            3 | 4 => {
                world.fault(format!("host {victim} is cut off"));
                world.sim.network.heal();
                world.sim.network.split(&[victim]);
            }
            5 => world.block_link(victim, other),
            6 => world.wall_off(victim),
            7 | 8 => {
                world.note("the network heals".into());
                world.sim.network.heal();
                world.restart_one();
            }
            9..12 if world.has_disk(victim) => {
                world.crash(victim);
                if !world.one_in(3) {
                    world.restart_one();
                }
            }
            12 if victim != world.anchor && disks_to_lose > 0 => {
                disks_to_lose -= 1;
                world.lose_disks(&[victim]);
                world.restart_one();
            }
            13 => {
                let length = world.between(100, 1500);
                world.pause(victim, length);
            }
            14 if world.has_disk(victim) => {
                let slow = DiskState::Slow(world.between(30, 400));
                world.fault(format!("the disk of host {victim} is {slow:?}"));
                world.sim.set_disk(victim, slow);
            }
            15 => world.jump_clock(victim, false),
            blow => {
                let seal = if world.one_in(5) { InjectedStep::Split } else { InjectedStep::Move };
                let injected = if blow < 18 { InjectedStep::Stand } else { seal };
                world.fault(format!("the group of tag {tag} is told to {injected:?}"));
                world.sim.inject(position(tag), injected);
            }
        }
        world.work(0, pace_ms);
    }
    world.work(0, 1500);
    world.sim.network.stragglers = 0.0;
}

/// Any running node, but most likely the tag's leader or another that has a replica of it.
fn aim(world: &mut World, tag: usize) -> Option<HostId> {
    let weighted = world.sim.running().into_iter().flat_map(|host| {
        let replicas =
            world.sim.node(host).and_then(|it| it.atomic_status()).unwrap_or_default().replicas;
        let own = replicas.iter().filter(|it| it.group.id.span.contains(position(tag)));
        std::iter::repeat_n(host, own.map(|it| if it.is_leader { 8 } else { 3 }).max().unwrap_or(1))
    });
    let hosts = Vec::from_iter(weighted);
    world.sim.random().choice(hosts)
}
