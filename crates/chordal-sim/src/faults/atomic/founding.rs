//! Seeds that found their atomic keys by themselves, while they restart, are cut off, and all but one lose
//! their disks again and again. There must never be two key spaces, and without faults there must be one.

use std::collections::BTreeSet;
use std::time::Duration;

use chordal_core::Time;
use chordal_core::atomic::Trace;

use super::convergence::check_no_node_failed;
use crate::faults::atomic_clients::report::{Tally, Violation};
use crate::{Sim, oracle};

pub(super) fn run(seed: u64) -> Result<Tally, Violation> {
    let mut sim = Sim::new(seed);
    let random = sim.random();
    let (count, blows) = ([3, 3, 5][random.usize(..3)], random.u64(..24));
    let (lucky, pace_ms) = (random.usize(..count), [30, 200, 1000][random.usize(..3)]);
    (sim.network.stragglers, sim.network.duplication) = (0.2, 0.1);
    for _ in 0..count {
        sim.start(|config| {
            config.seeds = (0..count).map(Sim::address).collect();
            config.atomic_timing.traces = true;
        });
    }
    let mut trace = vec![format!("{count} seeds, of which host {lucky} keeps its disk")];
    for _ in 0..blows {
        let pause = Duration::from_millis(sim.random().u64(..pace_ms));
        sim.run_for(pause);
        let host = if sim.random().bool() { 0 } else { sim.random().usize(..count) };
        let what = match sim.random().u8(..8) {
            0..3 if host != lucky => {
                sim.wipe(host);
                sim.restart(host, |_| {});
                "loses its disk"
            }
            0..5 => {
                sim.restart(host, |_| {});
                "restarts"
            }
            5 => {
                sim.network.split(&[host]);
                "is cut off"
            }
            _ => {
                sim.network.heal();
                "sees the network heal"
            }
        };
        trace.push(format!("{:8.3}  host {host} {what}", (sim.now() - Time::ZERO).as_secs_f64()));
    }
    sim.network.heal();
    sim.network.stragglers = 0.0;
    sim.run_for(Duration::from_secs(5));
    let settled = match blows {
        0 => oracle::eventually(&mut sim, |sim| oracle::groups(sim).check(sim)),
        _ => Ok(()),
    };
    let founded = |(_, trace)| if let Trace::Founded(space) = trace { Some(space) } else { None };
    let spaces = BTreeSet::from_iter(sim.take_traces().into_iter().filter_map(founded));
    match settled {
        _ if let Err(what) = check_no_node_failed(&sim) => Err(Violation { what, trace }),
        _ if spaces.len() > 1 => {
            Err(Violation { what: "two key spaces were founded".into(), trace })
        }
        Err(why) => {
            Err(Violation { what: format!("the seeds found nothing that settles: {why}"), trace })
        }
        Ok(()) => Ok(Tally { faults: blows, foundings: spaces.len() as u64, ..Tally::default() }),
    }
}
