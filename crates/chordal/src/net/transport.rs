//! Dialling and listening, over TCP or inside the process.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};

use super::local::LocalListener;
use super::stream::{Reader, Writer, halves, tune};
use super::tls::Tls;
use super::{LocalNetwork, Presence, Reception};
use crate::{Error, Secret};

const MAX_ADDRESS_BYTES: usize = 300;
/// How long sent bytes may go unacknowledged. After a split, a fresh connection gets through much
/// sooner than one that has been backing off.
#[cfg(target_os = "linux")]
const STALL_TIME: std::time::Duration = std::time::Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(crate) enum Transport {
    Tcp,
    Tls(Arc<Tls>),
    Local(LocalNetwork),
}

pub(crate) enum Listener {
    Tcp(TcpListener),
    Local(LocalListener),
}

impl Transport {
    pub fn secured(secret: &Secret) -> Result<Transport, Error> {
        Ok(Transport::Tls(Arc::new(Tls::new(secret)?)))
    }

    pub fn tls(&self) -> Option<&Tls> {
        match self {
            Transport::Tls(tls) => Some(tls),
            Transport::Tcp | Transport::Local(_) => None,
        }
    }

    pub fn check_address(&self, address: &str) -> Result<(), Error> {
        let is_host_and_port = || {
            address.rsplit_once(':').is_some_and(|(host, port)| {
                !host.is_empty()
                    && !host.contains(['/', ' '])
                    && (!host.contains([':', '[']) || address.parse::<SocketAddr>().is_ok())
                    && port.parse::<u16>().is_ok()
            })
        };
        if address.len() > MAX_ADDRESS_BYTES {
            Err(Error::refused(format!("an address is at most {MAX_ADDRESS_BYTES} bytes")))
        } else if address.contains(char::is_control)
            || (!matches!(self, Transport::Local(_)) && !is_host_and_port())
        {
            Err(Error::refused(format!(
                "{address:?} is not an address: write HOST:PORT, with an IPv6 host in brackets"
            )))
        } else {
            Ok(())
        }
    }

    pub async fn listen(&self, address: &str) -> io::Result<Listener> {
        match self {
            Transport::Tcp | Transport::Tls(_) => {
                super::binding::bind(address).await.map(Listener::Tcp)
            }
            Transport::Local(network) => network.listen(address).map(Listener::Local),
        }
    }

    /// A plain stream. TLS is for `opening` to start.
    pub(super) async fn connect(&self, address: &str) -> io::Result<(Reader, Writer)> {
        match self {
            Transport::Tcp | Transport::Tls(_) => {
                // A name may stand for many nodes, and the first may be dead, or this very one.
                let mut sockets: Vec<_> = tokio::net::lookup_host(address).await?.collect();
                fastrand::shuffle(&mut sockets);
                let stream = TcpStream::connect(&sockets[..]).await?;
                #[cfg(target_os = "linux")]
                socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(STALL_TIME))?;
                tune(&stream)?;
                let (reader, writer) = stream.into_split();
                Ok((Box::new(reader), Box::new(writer)))
            }
            Transport::Local(network) => network.connect(address).await,
        }
    }
}

impl Listener {
    /// The IP address and port, if it has them.
    pub fn socket(&self) -> Option<SocketAddr> {
        match self {
            Listener::Tcp(listener) => listener.local_addr().ok(),
            Listener::Local(_) => None,
        }
    }

    pub(super) async fn accept(
        &mut self,
        reception: &Reception,
    ) -> io::Result<((Reader, Writer), Option<Presence>)> {
        match self {
            Listener::Tcp(listener) => {
                let (stream, presence) = reception.receive(listener.accept().await?.0)?;
                Ok((halves(stream), Some(presence)))
            }
            Listener::Local(listener) => Ok((listener.accept().await?, None)),
        }
    }
}
