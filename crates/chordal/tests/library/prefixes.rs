//! Watching a prefix.

use std::collections::BTreeSet;
use std::time::Duration;

use chordal::serving::{WatchMemory, watch_prefix_within};
use chordal::{Bytes, ErrorKind, Event, KeyEvent, LocalNetwork, Watch};

use crate::support::*;

async fn next(watch: &mut Watch<KeyEvent>) -> (Option<Bytes>, Event) {
    let event = tokio::time::timeout(LONG, watch.next()).await.unwrap().unwrap().unwrap();
    (event.key, event.event)
}

#[tokio::test]
async fn it_tells_each_change_to_its_keys_once_and_none_to_others() {
    let network = LocalNetwork::new();
    let nodes = ring(&network, 5).await;
    let ring = nodes[1].handle();
    ring.insert("s/old", "v").await.unwrap();
    let mut watch = network.client(["n0"]).watch_prefix("s/");
    assert_eq!(next(&mut watch).await, (Some("s/old".into()), Event::Added("v".into())));
    assert_eq!(next(&mut watch).await, (None, Event::Ready));
    for key in (0..20).map(|n| Bytes::from(format!("s/{n}"))) {
        ring.insert("other", &key).await.unwrap();
        ring.set(&key, "v").await.unwrap();
        assert_eq!(next(&mut watch).await, (Some(key.clone()), Event::Added("v".into())));
        ring.delete(&key).await.unwrap();
        assert_eq!(next(&mut watch).await, (Some(key), Event::Removed("v".into())));
    }
    ring.insert("s/brief", "v").expires_in(Duration::from_secs(1)).await.unwrap();
    assert_eq!(next(&mut watch).await.1, Event::Added("v".into()));
    assert_eq!(next(&mut watch).await, (Some("s/brief".into()), Event::Expired("v".into())));
}

#[tokio::test]
async fn its_events_add_up_to_the_keys_though_every_other_node_is_replaced() {
    let network = LocalNetwork::new();
    let mut nodes = ring(&network, 5).await;
    let ring = nodes[0].handle().with_timeout(LONG);
    let (mut watch, mut shown, mut expected) =
        (ring.watch_prefix("s/"), BTreeSet::new(), BTreeSet::new());
    assert_eq!(next(&mut watch).await.1, Event::Ready);
    for round in 0..4 {
        nodes.remove(1).stop().await.unwrap();
        nodes.push(named(&network, &format!("new{round}")).join(["n0"]).start().await.unwrap());
        for key in (0..100).map(|n| Bytes::from(format!("s/{}", n * (round + 1) % 150))) {
            match expected.insert(key.clone()) || !expected.remove(&key) {
                true => ring.set(&key, "v").await.unwrap(),
                false => ring.delete(&key).await.unwrap(),
            };
        }
        settle(&nodes[0], 5).await;
        while round % 2 == 1 && shown != expected {
            match next(&mut watch).await {
                (Some(key), Event::Added(_)) => assert!(shown.insert(key)),
                (Some(key), _) => assert!(shown.remove(&key)),
                (None, event) => assert_eq!(event, Event::Gap),
            }
        }
    }
}

#[tokio::test]
async fn a_watcher_that_is_cut_off_does_not_see_a_lease_expire() {
    let network = LocalNetwork::new();
    let nodes = ring(&network, 3).await;
    let _lease =
        nodes[1].handle().lease("s/lease", "v", Duration::from_millis(1500)).await.unwrap();
    let mut watch = nodes[0].handle().watch_prefix("s/");
    while next(&mut watch).await.1 != Event::Ready {}
    network.split(["n0"]);
    let told = tokio::time::timeout(Duration::from_millis(2500), next(&mut watch)).await;
    assert!(told.is_err(), "{told:?}");
}

#[tokio::test]
async fn a_watch_whose_copy_passes_its_bound_is_refused_and_gives_its_room_back() {
    let nodes = ring(&LocalNetwork::new(), 1).await;
    let (ring, memory) = (nodes[0].handle(), WatchMemory::new(1 << 20));
    for key in ["a/1", "b/1", "b/2"] {
        ring.set(key, vec![0; 600 << 10]).await.unwrap();
    }
    let mut large = watch_prefix_within(&ring, b"b/", &memory);
    assert_eq!(large.next().await.unwrap().unwrap_err().kind(), ErrorKind::Refused);
    let mut small = watch_prefix_within(&ring, b"a/", &memory);
    assert_eq!(next(&mut small).await.0.unwrap(), "a/1");
}

#[tokio::test]
async fn one_busy_key_brings_no_gap() {
    let nodes = ring(&LocalNetwork::new(), 1).await;
    let (ring, mut watch) = (nodes[0].handle(), nodes[0].handle().watch_prefix(""));
    assert_eq!(next(&mut watch).await, (None, Event::Ready));
    for round in 0..50 {
        ring.insert_all("k", (0..100).map(|n| format!("{round}/{n}"))).await.unwrap();
        for _ in 0..100 {
            assert!(matches!(next(&mut watch).await.1, Event::Added(_)));
        }
    }
}
