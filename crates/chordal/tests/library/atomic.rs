//! Atomic keys, locks and elections.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use chordal::atomic::{Atomic, Transaction};
use chordal::{ErrorKind, LocalNetwork, MAX_KEY_BYTES, MAX_VALUE_BYTES, Node};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::time::Instant;

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

/// With a remote client of each node.
async fn founded(size: usize) -> (Vec<Node>, Vec<Atomic>) {
    let network = LocalNetwork::new();
    let nodes = ring(&network, size).await;
    nodes[0].handle().atomic().init().await.unwrap();
    settle(&nodes[0], size).await;
    let clients = nodes.iter().map(|node| network.client([node.address()]).atomic()).collect();
    (nodes, clients)
}

#[tokio::test]
async fn a_ring_without_them_names_the_command_and_init_changes_nothing_the_second_time() {
    let network = LocalNetwork::new();
    let nodes = ring(&network, 2).await;
    let [one, other] = [0, 1].map(|node| nodes[node].handle().atomic());
    for refusal in [one.get("k").await.unwrap_err(), one.groups().await.unwrap_err()] {
        assert!(
            refusal.kind() == ErrorKind::Refused
                && refusal.to_string().contains("chordal atomic init")
        );
    }
    assert_eq!(tokio::join!(one.init(), other.init()), (Ok(()), Ok(())));
    one.put("k", "v").await.unwrap();
    other.init().await.unwrap();
    assert_eq!(other.get("k").await.unwrap().value.unwrap(), "v");
    assert_eq!(nodes[0].handle().get("k").await, Ok(vec![]));
    let only = other.groups().await.unwrap()[0].space;
    assert_eq!(only.to_string().parse(), Ok(only));
    assert_eq!(other.forget(only).await.unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(other.force().await, Ok(vec![]));
}

#[tokio::test]
async fn conditions_hold_or_fail_and_revisions_grow_across_deletion() {
    let (_nodes, clients) = founded(3).await;
    let atomic = &clients[0];
    assert!(!atomic.put("k", "a").if_present().await.unwrap().applied);
    let first = atomic.put("k", "a").if_absent().await.unwrap();
    let refused = clients[1].put("k", "b").if_absent().await.unwrap();
    assert_eq!(
        (refused.applied, refused.revision, refused.value.unwrap()),
        (false, first.revision, "a".into())
    );
    let second = atomic.put("k", "b").if_revision(first.revision).await.unwrap();
    assert!(!atomic.delete("k").if_revision(first.revision).await.unwrap().applied);
    let deleted = atomic.delete("k").if_revision(second.revision).await.unwrap();
    let again = atomic.put("k", "c").if_absent().await.unwrap();
    assert!(
        [first, second, deleted, again].is_sorted_by(|a, b| a.applied && a.revision < b.revision)
    );
}

#[tokio::test]
async fn a_transaction_is_all_or_nothing_on_one_tag() {
    let (_nodes, clients) = founded(1).await;
    let atomic = &clients[0];
    let outcome = atomic
        .transact(Transaction::new().put("{t}a", "x").add("{t}n", 2).get("{t}a"))
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(outcome.states.into_iter().map(|it| it.value.unwrap())),
        ["x", "2", "x"]
    );
    let half = Transaction::new().add("{t}n", 1).add("{t}a", 1);
    assert_eq!(atomic.transact(half).await.unwrap_err().kind(), ErrorKind::WrongType);
    assert_eq!(atomic.add("{t}n", i64::MAX).await.unwrap_err().kind(), ErrorKind::WrongType);
    let large = vec![7; MAX_VALUE_BYTES];
    for bad in [
        Transaction::new(),
        Transaction::new().add("{t}n", 1).get("other"),
        Transaction::new().get(vec![0; MAX_KEY_BYTES + 1]),
        Transaction::new().put("k", vec![0; MAX_VALUE_BYTES + 1]),
        Transaction::new().add("{t}n", 1).put("{t}1", &large).put("{t}2", &large),
    ] {
        assert_eq!(atomic.transact(bad).await.unwrap_err().kind(), ErrorKind::Refused);
    }
    assert_eq!(atomic.add("{t}n", 0).await, Ok(2));
}

#[tokio::test]
async fn many_transactions_share_a_call_however_large_their_results() {
    let (_nodes, clients) = founded(2).await;
    let value = |n: usize| vec![n as u8; if n % 300 == 7 { MAX_VALUE_BYTES } else { n }];
    let puts = (0..700).map(|n| Transaction::new().put(n.to_string(), value(n)));
    assert!(clients[0].transact_many(puts).await.iter().all(Result::is_ok));
    let gets = (0..700).map(|n| Transaction::new().get(n.to_string()));
    let mut outcomes = clients[1].transact_many([Transaction::new()].into_iter().chain(gets)).await;
    assert!(outcomes.remove(0).is_err());
    assert!(
        outcomes
            .into_iter()
            .enumerate()
            .all(|(n, it)| it.unwrap().states[0].value == Some(value(n).into()))
    );
}

#[tokio::test]
async fn a_waiter_sees_a_put_and_then_an_expiry_that_is_not_early() {
    let (_nodes, clients) = founded(3).await;
    let before = clients[0].put("k", "old").await.unwrap().revision;
    let (asked, put) = (Instant::now(), clients[1].put("k", "new").expires_in(SECOND));
    let (changed, _) = tokio::join!(clients[0].changed("k", before), put);
    let changed = changed.unwrap();
    assert!(changed.value.is_none_or(|it| it == "new"));
    if changed.time_to_live.is_some() {
        assert_eq!(clients[2].changed("k", changed.revision).await.unwrap().value, None);
    }
    assert!(asked.elapsed() >= SECOND);
}

#[tokio::test]
async fn more_waiters_than_a_connection_has_requests_each_hold_the_lock_alone_with_rising_tokens() {
    let (_nodes, clients) = founded(3).await;
    let (holder, last_token) = (Arc::new(AtomicU64::new(0)), AtomicU64::new(0));
    let take = async |n: usize| {
        let lock = clients[n % 8 / 7].lock("lock", LONG).await.unwrap();
        assert_eq!(holder.swap(lock.token(), SeqCst), 0);
        assert!(last_token.swap(lock.token(), SeqCst) < lock.token());
        tokio::task::yield_now().await;
        holder.store(0, SeqCst);
        assert_eq!(lock.release().await, Ok(true));
    };
    join_all((0..700).map(take)).await;
}

#[tokio::test]
async fn a_lock_outlasts_its_lifetime_and_reports_its_loss() {
    let (mut nodes, clients) = founded(3).await;
    let lock = clients[2].lock("lock", 2 * SECOND).await.unwrap();
    let timer = clients[0].put("timer", "").expires_in(3 * SECOND).await.unwrap();
    clients[0].changed("timer", timer.revision).await.unwrap();
    assert!(lock.is_held() && clients[0].try_lock("lock", SECOND).await.unwrap().is_none());
    clients[0].delete("lock").await.unwrap();
    lock.lost().await;
    assert_eq!((lock.is_held(), lock.release().await), (false, Ok(false)));

    let cut_off = clients[2].lock("lock", SECOND).await.unwrap();
    nodes.pop().unwrap().stop().await.unwrap();
    let next = clients[0].lock("lock", SECOND).await.unwrap();
    assert!(!cut_off.is_held() && next.token() > cut_off.token());
    cut_off.lost().await;
}

#[tokio::test]
async fn a_lock_that_is_dropped_counts_as_lost_before_the_ring_has_answered() {
    let (mut nodes, clients) = founded(3).await;
    let lock = clients[0].lock("lock", 60 * SECOND).await.unwrap();
    for node in nodes.split_off(1) {
        node.stop().await.unwrap();
    }
    let (lost, mut release) = (lock.lost(), Box::pin(lock.release()));
    tokio::select! {
        biased;
        released = &mut release => panic!("{released:?}"),
        () = lost => {}
    }
}

#[tokio::test]
async fn a_waiter_that_gives_up_does_not_keep_the_lock() {
    let (_nodes, clients) = founded(1).await;
    let year = 365 * 24 * 3600 * SECOND;
    let lock = clients[0].lock("lock", year).await.unwrap();
    assert!(clients[0].lock("lock", year).now_or_never().is_none());
    clients[0].get("lock").await.unwrap();
    drop(lock);
    tokio::time::timeout(LONG, clients[0].lock("lock", SECOND)).await.unwrap().map(drop).unwrap();
}

#[tokio::test]
async fn an_observer_follows_an_election() {
    let (_nodes, clients) = founded(3).await;
    assert_eq!(clients[2].leader("boss").await, Ok(None));
    let lead = clients[0].campaign("boss", "east", LONG).await.unwrap();
    let first = clients[2].next_leader("boss", 0).await.unwrap();
    assert_eq!((&first.value[..], first.token), (&b"east"[..], lead.token()));
    let (west, second, _) = tokio::join!(
        clients[1].campaign("boss", "west", LONG),
        clients[2].next_leader("boss", first.token),
        lead.release()
    );
    assert_eq!(second.as_ref().unwrap().token, west.as_ref().unwrap().token());
    assert_eq!(clients[0].leader("boss").await.unwrap(), second.ok());
}

#[test]
fn threads_take_turns_under_a_blocking_lock() {
    let node = named(&LocalNetwork::new(), "n0").start_blocking().unwrap();
    let atomic = node.handle().atomic();
    atomic.init().unwrap();
    let append = || {
        let _lock = atomic.lock("lock", LONG).unwrap();
        let old = atomic.get("log").unwrap().value.unwrap_or_default();
        atomic.put("log", [&old[..], b"x"].concat()).wait().unwrap();
    };
    std::thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(|| (0..10).for_each(|_| append())))
    });
    assert_eq!(atomic.get("log").unwrap().value.unwrap().len(), 40);
    assert_eq!(atomic.leader("lock"), Ok(None));
}
