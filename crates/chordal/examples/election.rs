//! One of three services leads. When its machine goes, another takes over, with a higher token.

use std::time::Duration;

use chordal::atomic::Atomic;
use chordal::{Error, Node};

/// How long a leader that has died keeps the others waiting.
const LIFETIME: Duration = Duration::from_secs(1);

#[tokio::main]
async fn main() -> Result<(), Error> {
    let mut services: Vec<(&str, Node)> = Vec::new();
    for name in ["east", "west", "north"] {
        let seed = services.first().map(|(_, node)| node.address());
        services.push((name, Node::builder().listen("127.0.0.1:0").join(seed).start().await?));
    }
    let ring = services[0].1.handle().with_timeout(Duration::from_secs(60));
    ring.wait_until_settled(Some(3)).await?;
    ring.atomic().init().await?;
    ring.wait_until_settled(Some(3)).await?;
    for (name, node) in &services {
        tokio::spawn(serve(name, node.handle().atomic()));
    }

    let first = ring.atomic().next_leader("scheduler", 0).await?;
    services.retain(|(name, _)| first.value != name.as_bytes());
    let second = services[0].1.handle().atomic().next_leader("scheduler", first.token).await?;
    println!("{:?} has taken over from {:?}", second.value, first.value);
    assert_ne!(first.value, second.value);
    Ok(())
}

async fn serve(name: &'static str, atomic: Atomic) -> Result<(), Error> {
    loop {
        let lead = atomic.campaign("scheduler", name, LIFETIME).await?;
        println!("{name} leads, with token {}", lead.token());
        tokio::select! {
            () = lead.lost() => println!("{name} has lost the lead"),
            () = schedule(lead.token()) => {}
        }
    }
}

/// The leader's work. It would send the token with each order, so that a late one can be refused.
async fn schedule(_token: u64) {
    std::future::pending().await
}

#[test]
fn it_runs() -> Result<(), chordal::Error> {
    main()
}
