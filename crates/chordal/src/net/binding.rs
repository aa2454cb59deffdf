//! Opening a port.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};

use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket};

const BACKLOG: u32 = 1024;

/// The host `*` is every address of the machine, of IPv6 too if it has that.
pub async fn bind(address: &str) -> io::Result<TcpListener> {
    match address.strip_prefix("*:").and_then(|port| port.parse().ok()) {
        Some(port) => match bind_both_families(port) {
            Err(_) => TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await,
            bound => bound,
        },
        None => TcpListener::bind(address).await,
    }
}

/// Whether an IPv6 socket takes IPv4 too is otherwise up to the system's settings.
fn bind_both_families(port: u16) -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v6()?;
    SockRef::from(&socket).set_only_v6(false)?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind((Ipv6Addr::UNSPECIFIED, port).into())?;
    socket.listen(BACKLOG)
}
