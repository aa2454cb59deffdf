//! Requests to a key's owner, broadcasts, and the members.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use chordal::{ErrorKind, LocalNetwork, MAX_MESSAGE_BYTES, MemberEvent, Node, TimeToLive};
use futures_util::future::join_all;
use tokio::sync::{Semaphore, mpsc};

use crate::support::*;

/// It replies with its name, and counts what it has handled.
async fn worker(network: &LocalNetwork, n: usize, handled: &Arc<AtomicUsize>) -> Node {
    let (name, handled) = (format!("n{n}"), handled.clone());
    let builder = named(network, &name).join(["n0"]).member_data(n.to_string());
    let builder = builder.handler(move |_| {
        handled.fetch_add(1, SeqCst);
        std::future::ready(name.clone())
    });
    builder.start().await.unwrap()
}

#[tokio::test]
async fn each_request_is_handled_once_by_its_owner_while_nodes_join_and_leave() {
    let (network, handled, mut nodes) = (LocalNetwork::new(), Arc::default(), Vec::new());
    nodes.push(worker(&network, 0, &handled).await);
    let (client, mut asked) = (network.client(["n0"]).with_timeout(LONG), 0);
    let changes = async {
        for n in 1..6 {
            nodes.push(worker(&network, n, &handled).await);
            settle(&nodes[0], n + 1).await;
        }
        for size in [5, 4] {
            nodes.pop().unwrap().handle().with_timeout(LONG).leave().await.unwrap();
            settle(&nodes[0], size).await;
        }
    };
    let mut changes = Box::pin(changes);
    let mut is_over = false;
    while !is_over {
        let (asking, over) = (client.ask(asked.to_string(), ""), async {
            is_over = futures_util::poll!(&mut changes).is_ready()
        });
        tokio::join!(asking, over).0.unwrap();
        asked += 1;
    }
    drop(changes);
    assert_eq!(handled.load(SeqCst), asked);
    for key in (0..50).map(|n| n.to_string()) {
        let owner = nodes.iter().find(|it| it.ownership().owns(&key)).unwrap();
        assert_eq!(nodes[1].handle().ask(&key, "").await.unwrap(), owner.address());
    }
    assert_eq!(client.broadcast("all").await, Ok(4));
}

#[tokio::test]
async fn an_error_says_whether_a_handler_has_seen_the_request() {
    let (network, (seen, mut has_seen)) = (LocalNetwork::new(), mpsc::unbounded_channel());
    let plain = named(&network, "n0").start().await.unwrap();
    let builder = named(&network, "n1").join(["n0"]).handler(move |request| {
        seen.send(()).unwrap();
        async move {
            match &request.payload[..] {
                b"hang" => std::future::pending().await,
                size => vec![0; str::from_utf8(size).unwrap().parse().unwrap()],
            }
        }
    });
    let serving = builder.start().await.unwrap();
    settle(&plain, 2).await;
    let key_of = |node: &Node| {
        (0..).map(|n: u32| n.to_string()).find(|it| node.ownership().owns(it)).unwrap()
    };
    let (ring, key) = (plain.handle(), key_of(&serving));
    assert_eq!(ring.ask(key_of(&plain), "").await.unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(
        ring.ask(&key, vec![0; MAX_MESSAGE_BYTES + 1]).await.unwrap_err().kind(),
        ErrorKind::Refused
    );
    assert!(has_seen.is_empty());
    assert_eq!(ring.ask(&key, "1048576").await.unwrap().len(), MAX_MESSAGE_BYTES);
    assert_eq!(ring.ask(&key, "1048577").await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    let stop = async {
        for _ in 0..3 {
            has_seen.recv().await;
        }
        serving.stop().await.unwrap();
    };
    assert_eq!(
        tokio::join!(ring.ask(&key, "hang"), stop).0.unwrap_err().kind(),
        ErrorKind::OutcomeUnknown
    );
}

#[test]
fn a_handler_may_block() {
    let builder = named(&LocalNetwork::new(), "n0")
        .blocking_handler(|request| request.payload.to_ascii_uppercase());
    assert_eq!(builder.start_blocking().unwrap().handle().ask("k", "shout").unwrap(), "SHOUT");
}

#[tokio::test]
async fn members_are_told_with_their_data_as_they_come_and_go() {
    let (network, handled) = (LocalNetwork::new(), Arc::default());
    let _first = worker(&network, 0, &handled).await;
    let mut members = network.client(["n0"]).watch_members();
    let mut next = async || members.next().await.unwrap().unwrap();
    assert!(matches!(next().await, MemberEvent::Joined(it) if it.data == "0"));
    assert_eq!(next().await, MemberEvent::Ready);
    let second = worker(&network, 1, &handled).await;
    assert!(
        matches!(next().await, MemberEvent::Joined(it) if it.data == "1" && it.node == second.peer())
    );
    let peer = second.peer();
    second.stop().await.unwrap();
    assert_eq!(next().await, MemberEvent::Left(peer));
    assert!(named(&network, "n2").member_data([0; 257]).start().await.is_err());
}

#[tokio::test]
async fn each_value_has_a_lifetime_of_its_own() {
    let nodes = ring(&LocalNetwork::new(), 2).await;
    let (ring, hour) = (nodes[0].handle(), Duration::from_secs(3600));
    ring.insert_all("k", (0..3000).map(|n| n.to_string())).await.unwrap();
    ring.insert("k", "brief").expires_in(hour).await.unwrap();
    ring.remove("k", "8").await.unwrap();
    assert!(
        matches!(ring.time_to_live_of("k", "brief").await, Ok(TimeToLive::Limited(it)) if it > hour / 2 && it <= hour)
    );
    assert_eq!(ring.time_to_live_of("k", "7").await, Ok(TimeToLive::Permanent));
    for value in ["8", "never"] {
        assert_eq!(ring.time_to_live_of("k", value).await, Ok(TimeToLive::Absent));
    }
}

#[tokio::test]
async fn askers_wait_for_a_busy_handler_of_their_own_node_and_hear_of_its_panic() {
    let (gate, begun) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
    let handler = {
        let (gate, begun) = (gate.clone(), begun.clone());
        move |request: chordal::Request| {
            assert_ne!(request.payload, "panic");
            begun.add_permits(1);
            let gate = gate.clone();
            async move { gate.acquire().await.map(|_| "done").unwrap() }
        }
    };
    let node = named(&LocalNetwork::new(), "n0").handler(handler).start().await.unwrap();
    let ring = node.handle().with_timeout(LONG);
    let asks = join_all((0..1100).map(|n| ring.ask(n.to_string(), "")));
    let open = async {
        drop(begun.acquire_many(1024).await);
        ring.status().await.unwrap();
        gate.add_permits(1);
    };
    assert!(tokio::join!(asks, open).0.into_iter().all(|it| it.unwrap() == "done"));
    assert!(ring.ask("k", "panic").await.unwrap_err().to_string().contains("panicked"));
}
