//! A network that is made to fail.

use std::time::Duration;

use chordal::LocalNetwork;
use tokio::time::Instant;

use crate::support::*;

#[tokio::test]
async fn both_sides_of_a_split_go_on_and_merge_once_it_is_healed() {
    let network = LocalNetwork::new();
    let nodes = ring(&network, 4).await;
    network.split(["n0", "n1"]);
    for (node, value) in [(0, "left"), (3, "right")] {
        settle(&nodes[node], 2).await;
        nodes[node].handle().insert("k", value).await.unwrap();
    }
    assert_eq!(network.client(["n1"]).get("k").await.unwrap(), ["left"]);
    network.heal();
    settle(&nodes[0], 4).await;
    assert_eq!(nodes[2].handle().get("k").await.unwrap(), ["left", "right"]);
}

#[tokio::test]
async fn what_is_delayed_comes_late_and_whole_and_what_is_lost_does_not_come() {
    let (network, delay) = (LocalNetwork::new(), Duration::from_millis(40));
    let nodes = ring(&network, 3).await;
    let (ring, large, began) =
        (nodes[0].handle().with_timeout(LONG), vec![7; 1 << 20], Instant::now());
    network.set_delay(delay);
    ring.set("k", &large).await.unwrap();
    assert!(began.elapsed() >= 2 * delay);
    assert!(network.client(["n1"]).get("k").await.unwrap() == [large]);
    network.set_delay(LONG * 10);
    let heal = async {
        tokio::time::sleep(delay).await;
        network.heal();
    };
    tokio::join!(ring.get("k"), heal).0.unwrap();
    network.set_loss(1.0);
    assert!(ring.with_timeout(Duration::from_millis(300)).get("k").await.is_err());
    network.set_loss(0.2);
    ring.set("k", "v").await.unwrap();
}
