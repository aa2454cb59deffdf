//! Landmark clustering. Nodes that rank a few landmarks alike by round trip are probably near each
//! other, and that ranking gives them an id at which to meet.
//!
//! The landmarks are the owners of fixed ids, so nobody has to configure them, or replace one.

use std::time::Duration;

use crate::context::Context;
use crate::routing::round_trips::ping;
use crate::routing::table::{Errand, Tools};
use crate::{Id, Peer};

const LANDMARKS: usize = 5;

#[derive(Default)]
pub(super) struct Landmarks([Option<(Peer, Option<Duration>)>; LANDMARKS]);

impl Landmarks {
    /// Finds and measures the landmarks, and then the cluster's meeting place.
    pub fn survey(&mut self, cx: &Context, tools: &mut Tools) {
        self.0 = Default::default();
        for index in 0..LANDMARKS {
            tools.run(cx, Errand::Landmark { index }, Id::of(format!("landmark {index}")), None);
        }
    }

    pub fn found(&mut self, cx: &mut Context, tools: &mut Tools, index: usize, landmark: Peer) {
        self.0[index] = Some((landmark.clone(), None));
        if landmark == cx.me {
            self.measured(cx, tools, &landmark, Duration::ZERO);
        }
        ping(cx, &landmark, None);
    }

    pub fn measured(&mut self, cx: &Context, tools: &mut Tools, peer: &Peer, round_trip: Duration) {
        let mut is_news = false;
        for (_, measured) in self.0.iter_mut().flatten().filter(|(landmark, _)| landmark == peer) {
            is_news |= measured.replace(round_trip).is_none();
        }
        if let Some(id) = self.cluster().filter(|_| is_news) {
            tools.run(cx, Errand::Cluster { id }, id, None);
        }
    }

    /// The id that stands for this node's ranking, once all are measured.
    fn cluster(&self) -> Option<Id> {
        let mut ranking = [(Duration::ZERO, 0); LANDMARKS];
        for (index, landmark) in self.0.iter().enumerate() {
            ranking[index] = (landmark.as_ref()?.1?, index);
        }
        ranking.sort_unstable();
        Some(Id::of(format!("cluster {:?}", ranking.map(|(_, index)| index))))
    }
}
