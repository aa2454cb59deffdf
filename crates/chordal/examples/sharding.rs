//! A service that is sharded by key, and needs no transport of its own: each worker counts the
//! visits to the pages that its node owns.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use chordal::{Bytes, Error, Node};

const PAGES: [&str; 6] = ["home", "search", "cart", "help", "news", "about"];

async fn start_worker(name: &'static str, seed: Option<&str>) -> Result<Node, Error> {
    let visits = Arc::new(Mutex::new(HashMap::<Bytes, u32>::new()));
    let counted = visits.clone();
    let builder = Node::builder().listen("127.0.0.1:0").join(seed).handler(move |request| {
        let mut visits = counted.lock().unwrap_or_else(PoisonError::into_inner);
        let reply = match request.key {
            Some(page) => format!(
                "{name} has counted {}",
                visits.entry(page).and_modify(|it| *it += 1).or_insert(1)
            ),
            // Our only broadcast says to start again.
            None => {
                visits.clear();
                String::new()
            }
        };
        async { reply }
    });
    let node = builder.start().await?;

    // What a worker keeps in memory does not move with a key. What must last belongs in the ring.
    let mut changes = node.ownership_changes();
    tokio::spawn(async move {
        while let Some(ownership) = changes.next().await {
            visits
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .retain(|page, _| ownership.owns(page));
        }
    });
    Ok(node)
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let ada = start_worker("ada", None).await?;
    let ben = start_worker("ben", Some(ada.address())).await?;
    let _cy = start_worker("cy", Some(ada.address())).await?;
    let ring = ada.handle().with_timeout(Duration::from_secs(60));
    ring.wait_until_settled(Some(3)).await?;

    for page in PAGES {
        ben.handle().ask(page, "visit").await?;
        let reply = ring.ask(page, "visit").await?;
        println!("{page}: {}", reply.escape_ascii());
        assert!(reply.ends_with(b" 2"), "both visits have gone to one worker");
    }

    ben.handle().leave().await?;
    for page in PAGES {
        let reply = ring.ask(page, "visit").await?;
        println!("{page}: {}", reply.escape_ascii());
        assert!(!reply.starts_with(b"ben"));
    }
    println!("{} workers start again", ring.broadcast("reset").await?);
    Ok(())
}

#[test]
fn it_runs() -> Result<(), chordal::Error> {
    main()
}
