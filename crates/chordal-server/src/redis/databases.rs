//! The commands about all the keys of a database of atomic keys. They go a page at a time, so that no
//! group is held up, and so are not atomic.

use bytes::Bytes;
use chordal::Handle;
use chordal::serving::{CURSOR_BITS, KeyPages, MAX_BATCH, ask, job_for};
use chordal_commands::redis::reply::{Answer, OK, Reply, count, optional, values};
use chordal_commands::transaction::DATABASE;
use chordal_commands::{SCRIPTS, number};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::notices::Notice;
use super::room::Room;

const PAGE_KEYS: &[u8] = b"1024";

/// How many keys there are, and how many of them have a lifetime.
pub type Tally = [u64; 2];

/// KEYS, DBSIZE, RANDOMKEY or FLUSHDB.
pub async fn run(ring: &Handle, database: u8, name: &str, args: &[Bytes]) -> Answer {
    Ok(match (name, args) {
        ("dbsize", _) => count(tally(ring, database).await?[0]),
        ("randomkey", _) => optional(random_key(ring, database).await?),
        ("keys", [pattern]) => {
            let (mut pages, mut found, room) =
                (KeyPages::new(database, 0), Vec::new(), Room::for_one_reply());
            while let Some(keys) = pages.next(ring, pattern, PAGE_KEYS).await? {
                keys.iter().try_for_each(|key| room.take(key))?;
                found.extend(keys);
            }
            values(found)
        }
        _ => {
            chordal_commands::redis::check_flush(args)?;
            flush(ring, database).await.map(|()| OK)?
        }
    })
}

/// Deletes every key that is there throughout.
pub async fn flush(ring: &Handle, database: u8) -> Answer<()> {
    let mut pages = KeyPages::new(database, 0);
    while let Some(keys) = pages.next(ring, b"*", PAGE_KEYS).await? {
        let together = keys.chunks(if database == DATABASE { 1 } else { MAX_BATCH });
        let jobs = Vec::from_iter(together.map(|keys| job_for(database, "del", keys)));
        let deletes = stream::iter(jobs).map(|job| ask(ring, job)).buffer_unordered(MAX_BATCH);
        deletes.try_for_each(async |_| Ok::<_, Reply>(())).await?;
    }
    if database == SCRIPTS {
        Notice::ForgetScripts.send(ring).await?;
    }
    Ok(())
}

/// It takes one step, but in databases 0 and 1, which are read through. In 0, only values have lifetimes.
pub async fn tally(ring: &Handle, database: u8) -> Answer<Tally> {
    if database == 0 {
        return Ok([ring.keys("").try_fold(0, async |sum, _| Ok(sum + 1)).await?, 0]);
    }
    let (mut cursor, mut tally) = (Bytes::from("0"), Tally::default());
    loop {
        let mut numbers = ask(ring, job_for(database, "census", &[cursor])).await?.into_iter();
        cursor = numbers.next().unwrap_or_else(|| "0".into());
        tally.iter_mut().zip(numbers).for_each(|(sum, it)| *sum += number(&it).unwrap_or(0) as u64);
        if cursor == "0" {
            return Ok(tally);
        }
    }
}

async fn random_key(ring: &Handle, database: u8) -> Answer<Option<Bytes>> {
    for start in [fastrand::u64(..1 << CURSOR_BITS), 0] {
        let mut pages = KeyPages::new(database, start);
        while let Some(keys) = pages.next(ring, b"*", b"8").await? {
            if let Some(key) = fastrand::choice(keys) {
                return Ok(Some(key));
            }
        }
    }
    Ok(None)
}
