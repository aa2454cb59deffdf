//! The sizes of the databases, for INFO. Many clients send that as they connect, so it must be quick,
//! even if a group is down, or a database can only be counted by reading through it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chordal::Handle;
use futures_util::future::join_all;
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

use super::databases::{self, Tally};
use crate::front::DATABASES;

/// How long INFO waits for a new count, before it gives the last.
const PATIENCE: Duration = Duration::from_millis(100);
/// After a count that took longer than that, there is none for this many times as long.
const RESTS: u32 = 10;

#[derive(Default)]
pub struct Censuses([Arc<Census>; DATABASES as usize]);

#[derive(Default)]
struct Census {
    last: watch::Sender<Tally>,
    /// It is locked during a count.
    rests_until: Arc<Mutex<Option<Instant>>>,
}

impl Censuses {
    /// Those of the first `databases`.
    pub async fn tallies(&self, ring: &Handle, databases: u8) -> Vec<Tally> {
        join_all((0..databases).zip(&self.0).map(|(database, it)| it.tally(ring, database))).await
    }
}

impl Census {
    async fn tally(self: &Arc<Self>, ring: &Handle, database: u8) -> Tally {
        let counting = async {
            let mut rests_until = self.rests_until.clone().lock_owned().await;
            if rests_until.is_some_and(|it| it > Instant::now()) {
                return;
            }
            let (census, ring, began) = (self.clone(), ring.clone(), Instant::now());
            _ = tokio::spawn(async move {
                if let Ok(tally) = databases::tally(&ring, database).await {
                    census.last.send_replace(tally);
                    let time = Some(began.elapsed()).filter(|it| *it > PATIENCE && database < 2);
                    *rests_until = time.map(|it| Instant::now() + it * RESTS);
                }
            })
            .await;
        };
        _ = timeout(PATIENCE, counting).await;
        *self.last.borrow()
    }
}
