//! Opening a port.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use tokio::net::TcpListener;

/// The host `*` is every address of the machine, of IPv6 too if it has that.
pub async fn bind(address: &str) -> io::Result<TcpListener> {
    match address.strip_prefix("*:").and_then(|port| port.parse().ok()) {
        Some(port) => {
            let either = [
                SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)),
                (Ipv4Addr::UNSPECIFIED, port).into(),
            ];
            TcpListener::bind(&either[..]).await
        }
        None => TcpListener::bind(address).await,
    }
}
