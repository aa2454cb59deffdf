//! Reading, writing, and the life of a node.

use std::time::{Duration, SystemTime};

use chordal::{
    Consistency, ErrorKind, Handle, Id, LocalNetwork, MAX_KEY_BYTES, MAX_VALUE_BYTES, Routing,
    SyncPolicy, TableKind,
};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::support::*;

async fn exercise(handle: Handle) {
    assert_eq!(handle.insert_all("k", ["b", "a", "b"]).await.unwrap().changed, 2);
    assert_eq!(handle.get("k").await.unwrap(), ["a", "b"]);
    assert_eq!(handle.remove("k", "a").await.unwrap().changed, 1);
    for (value, is_there) in [("a", false), ("b", true), ("c", false)] {
        assert_eq!(handle.contains("k", value).await.unwrap(), is_there);
    }
    let chordal::Page { entries, next, .. } = handle.page_of_values("k", 0).await.unwrap();
    assert_eq!((entries.len(), &entries[0].value[..], next), (1, &b"b"[..], None));
    assert_eq!(handle.page_of_values("k", u64::MAX).await.unwrap_err().kind(), ErrorKind::Refused);
    handle.set("k", [0xff, 0]).await.unwrap();
    assert_eq!(handle.get("k").await.unwrap(), [&[0xff, 0][..]]);

    let expiry = SystemTime::UNIX_EPOCH + Duration::from_secs(10_000_000_000);
    handle.insert("lease", "held").expires_at(expiry).await.unwrap();
    handle.insert("lease", "lapsed").expires_at(SystemTime::UNIX_EPOCH).await.unwrap();
    let leases: Vec<_> =
        handle.values("lease").map_ok(|it| (it.value, it.expires_at)).try_collect().await.unwrap();
    assert_eq!(leases, [("held".into(), Some(expiry))]);
    assert_eq!(handle.keys("le").try_collect::<Vec<_>>().await.unwrap(), ["lease"]);

    let route = handle.lookup("k").await.unwrap();
    assert_eq!(route.id, Id::of("k"));
    assert_eq!(route.path.first(), Some(&handle.status().await.unwrap().node));
    assert_eq!(
        (route.path.last(), route.replicas.first()),
        (Some(&route.owner), Some(&route.owner))
    );

    handle.delete("k").await.unwrap();
    assert!(handle.ring().await.unwrap().is_settled());
    assert!(handle.with_consistency(Consistency::One).get("k").await.unwrap().is_empty());
    assert_eq!(handle.entries().count().await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_embedded_and_a_remote_handle_do_the_same_on_rings_of_any_size() {
    for size in [1, 2, 3, 24] {
        let network = LocalNetwork::new();
        let nodes = ring(&network, size).await;
        exercise(nodes[size - 1].handle()).await;
        exercise(network.client(["nobody", "n0"])).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn large_values_and_large_sets_travel_whole() {
    let network = LocalNetwork::new();
    let _nodes = ring(&network, 3).await;
    let client = network.client(["n1"]).with_timeout(LONG);
    let key = vec![b'k'; MAX_KEY_BYTES];
    let mut values = vec![vec![1; MAX_VALUE_BYTES], vec![2; MAX_VALUE_BYTES]];
    values.extend((0..3000).map(|n| format!("{n:04}").into_bytes()));
    assert_eq!(client.insert_all(&key, &values).await.unwrap().changed, 3002);
    assert!(client.get(&key).await.unwrap() == values);

    let too_long = vec![0; MAX_VALUE_BYTES + 1];
    let error = client.insert_all("other", [&b"fits"[..], &too_long]).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused);
    assert!(client.get("other").await.unwrap().is_empty());
    assert_eq!(client.get(&too_long).await.unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(
        client.insert("k", "v").expires_in(Duration::MAX).await.unwrap_err().kind(),
        ErrorKind::Refused
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_ring_settles_under_writes_and_none_fails_through_a_join_a_leave_and_a_stop() {
    let network = LocalNetwork::new();
    let mut nodes = ring(&network, 4).await;
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let handle = nodes[0].handle().with_timeout(LONG);
    let writes = stream::iter(0..200_000)
        .take_until(stopped)
        .map(move |n| handle.insert(format!("key-{n}"), "v").into_future());
    let writer = tokio::spawn(writes.buffer_unordered(4).map(Result::unwrap).count());

    nodes.push(named(&network, "n4").join(["n1"]).start().await.unwrap());
    settle(&nodes[0], 5).await;
    nodes[1].handle().with_timeout(LONG).leave().await.unwrap();
    nodes[1].stopped().await.unwrap();
    settle(&nodes[0], 4).await;
    nodes.remove(2).stop().await.unwrap();
    settle(&nodes[0], 3).await;

    drop(stop);
    let written = writer.await.unwrap() as u64;
    assert!(settle(&nodes[0], 3).await.members.iter().all(|member| member.keys == written));
}

#[tokio::test]
async fn a_stopped_node_frees_its_port_and_directory_and_comes_back_with_its_data() {
    for policy in [SyncPolicy::Always, SyncPolicy::Every(Duration::from_millis(1))] {
        let (network, directory) = (LocalNetwork::new(), tempfile::tempdir().unwrap());
        let start = |name| named(&network, name).data(directory.path()).sync(policy).start();
        let node = start("first").await.unwrap();
        let (handle, client, id) = (node.handle(), network.client(["first"]), node.peer().id);
        assert_eq!(client.insert("k", "v").await.unwrap().copies, 1);
        node.stop().await.unwrap();
        assert_eq!(handle.get("k").await.unwrap_err().kind(), ErrorKind::Unavailable);
        assert_eq!(client.get("k").await.unwrap_err().kind(), ErrorKind::Unavailable);

        let node = start("first").await.unwrap();
        assert_eq!(client.get("k").await.unwrap(), ["v"]);
        node.stop().await.unwrap();
        assert_eq!(start("elsewhere").await.unwrap().peer().id, id);
    }
}

#[tokio::test]
async fn a_refused_join_is_an_error_and_leaves_the_directory_usable() {
    let (network, directory) = (LocalNetwork::new(), tempfile::tempdir().unwrap());
    let nodes = ring(&network, 1).await;
    let joiner = || named(&network, "joiner").join(["n0"]).data(directory.path());
    for wrong in [joiner().ring("other"), joiner().copies(2), joiner().id(nodes[0].peer().id)] {
        assert_eq!(
            wrong.start().await.unwrap().joined().await.unwrap_err().kind(),
            ErrorKind::Refused
        );
    }
    joiner().start().await.unwrap().joined().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn real_nodes_fill_their_tables_and_repeat_a_lookup_from_a_cache() {
    for (routing, kind, most_hops) in
        [(Routing::Improved, TableKind::Neighbour, 2), (Routing::Fast, TableKind::Near, 1)]
    {
        let (network, mut nodes) = (LocalNetwork::new(), Vec::new());
        for n in 0..60 {
            nodes.push(
                named(&network, &format!("n{n}"))
                    .routing(routing)
                    .join(["n0"])
                    .start()
                    .await
                    .unwrap(),
            );
        }
        settle(&nodes[0], 60).await;
        let handle = nodes[0].handle();
        let until_cached = async {
            for n in 0.. {
                let key = n.to_string();
                let (first, second) =
                    (handle.lookup(&key).await.unwrap(), handle.lookup(&key).await.unwrap());
                let is_filled =
                    handle.status().await.unwrap().table.iter().any(|entry| entry.kind == kind);
                if is_filled && second.reasons.last().is_some_and(|it| it == "owner, by the cache")
                {
                    return assert!(
                        first.owner == second.owner && second.reasons.len() <= most_hops
                    );
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(LONG, until_cached).await.unwrap();
    }
}

#[test]
fn a_runtime_that_is_dropped_under_a_node_frees_its_directory_although_a_handle_lives_on() {
    let (network, directory) = (LocalNetwork::new(), tempfile::tempdir().unwrap());
    let start = || named(&network, "node").data(directory.path()).start();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let node = runtime.block_on(start()).unwrap();
    runtime.block_on(node.handle().insert("k", "v").into_future()).unwrap();
    drop(runtime);

    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let stale = node.handle().with_consistency(chordal::Consistency::One).get("k").await;
        assert_eq!(stale.unwrap_err().kind(), ErrorKind::Unavailable);
        assert_eq!(start().await.unwrap().handle().get("k").await.unwrap(), ["v"]);
    });
}

// Programs written for release 0.1.0 may take these into `catch_unwind`.
const _: () = {
    const fn check<T: std::panic::UnwindSafe + std::panic::RefUnwindSafe>() {}
    check::<(Handle, chordal::Node, LocalNetwork)>()
};
