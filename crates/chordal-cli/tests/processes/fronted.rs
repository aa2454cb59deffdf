//! A ring with atomic keys, whose nodes all have a Redis port that stays the same through restarts.

use super::support::*;

pub struct Fronted {
    pub nodes: Cluster,
    first_port: u16,
}

impl Fronted {
    pub fn settled(size: usize) -> Fronted {
        let mut ring = Fronted { nodes: Cluster::empty(), first_port: free_ports() };
        (0..size).for_each(|node| ring.start(node));
        ring.nodes.wait();
        ring.nodes.run(0, &["atomic", "init"]);
        ring.nodes.wait();
        ring
    }

    pub fn start(&mut self, node: usize) {
        let mut command = self.nodes.node_command(node);
        command.args(["--redis", &self.address(node)]);
        command.args(
            self.nodes
                .running()
                .first()
                .map(|seed| format!("--join={}", self.nodes.address(*seed))),
        );
        self.nodes.spawn(node, command);
    }

    pub fn port(&self, node: usize) -> String {
        (self.first_port + node as u16).to_string()
    }

    pub fn address(&self, node: usize) -> String {
        format!("127.0.0.1:{}", self.port(node))
    }

    pub fn url(&self, node: usize, database: u8) -> String {
        format!("redis://{}/{database}", self.address(node))
    }

    pub fn redis(&self, node: usize, database: u8) -> ::redis::Connection {
        ::redis::Client::open(self.url(node, database)).unwrap().get_connection().unwrap()
    }
}

/// Sends words that are parted by spaces.
#[track_caller]
pub fn send<T: ::redis::FromRedisValue>(connection: &mut ::redis::Connection, words: &str) -> T {
    try_send(connection, &Vec::from_iter(words.split(' '))).unwrap()
}

pub fn try_send<T: ::redis::FromRedisValue>(
    connection: &mut ::redis::Connection,
    words: &[&str],
) -> Result<T, String> {
    ::redis::cmd(words[0]).arg(&words[1..]).query(connection).map_err(|it| it.to_string())
}
