//! The budget of allocations for one Redis request, on all three nodes together. It has a process
//! to itself, since it counts those of every thread.
#![allow(clippy::unwrap_used)]

use std::alloc::System;

use chordal::Node;
use chordal_server::Server;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const PIPELINE: usize = 64;
const ROUNDS: usize = 101;

/// The median of many rounds, since the ring's upkeep allocates too.
async fn allocations_each(
    client: &mut TcpStream,
    command: impl Fn(usize) -> String,
    reply: &str,
) -> f64 {
    let (commands, expected) =
        (String::from_iter((0..PIPELINE).map(command)), reply.repeat(PIPELINE));
    let (mut replies, mut counts) = (vec![0; expected.len()], [0; ROUNDS]);
    for count in &mut counts {
        let region = Region::new(ALLOCATOR);
        client.write_all(commands.as_bytes()).await.unwrap();
        client.read_exact(&mut replies).await.unwrap();
        *count = region.change().allocations + region.change().reallocations;
        assert_eq!(replies, expected.as_bytes());
    }
    *counts.select_nth_unstable(ROUNDS / 2).1 as f64 / PIPELINE as f64
}

#[tokio::test]
async fn a_pipelined_set_and_get_keep_to_their_budgets() {
    let (directory, mut nodes) = (tempfile::tempdir().unwrap(), Vec::<Node>::new());
    for name in ["a", "b", "c"] {
        let seeds = nodes.iter().map(|node| node.peer().address.to_string());
        let builder =
            Node::builder().listen("127.0.0.1:0").data(directory.path().join(name)).join(seeds);
        nodes.push(builder.start().await.unwrap());
    }
    nodes[0].handle().wait_until_settled(Some(3)).await.unwrap();
    let server = Server::builder().redis("127.0.0.1:0").start().await.unwrap();
    server.attach(nodes[0].handle());
    let mut client = TcpStream::connect(server.redis_address().unwrap()).await.unwrap();

    let value = format!("$100\r\n{}\r\n", "v".repeat(100));
    let set = |key| format!("*3\r\n$3\r\nSET\r\n$4\r\n{key:04}\r\n{value}");
    let get = |key| format!("*2\r\n$3\r\nGET\r\n$4\r\n{key:04}\r\n");
    let set = allocations_each(&mut client, set, "+OK\r\n").await;
    let get = allocations_each(&mut client, get, &value).await;
    println!("{set:.1} allocations for a SET, and {get:.1} for a GET");
    assert!(set < 6.0 && get < 3.5);
}
