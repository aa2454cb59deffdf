//! Byte streams, over TCP or inside the process.

use std::io;
use std::net::IpAddr;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

use super::LocalNetwork;
use super::local::LocalListener;
use crate::Error;

const MAX_ADDRESS_BYTES: usize = 300;

pub(super) type Reader = Box<dyn AsyncRead + Send + Sync + Unpin>;
pub(super) type Writer = Box<dyn AsyncWrite + Send + Sync + Unpin>;

#[derive(Clone, Debug)]
pub(crate) enum Transport {
    Tcp,
    Local(LocalNetwork),
}

pub(crate) enum Listener {
    Tcp(TcpListener),
    Local(LocalListener),
}

impl Transport {
    pub fn check_address(&self, address: &str) -> Result<(), Error> {
        let is_host_and_port = || {
            address.rsplit_once(':').is_some_and(|(host, port)| {
                !host.is_empty() && !host.contains(['/', ' ']) && port.parse::<u16>().is_ok()
            })
        };
        if address.len() > MAX_ADDRESS_BYTES {
            Err(Error::refused(format!("an address is at most {MAX_ADDRESS_BYTES} bytes")))
        } else if address.contains(char::is_control)
            || (matches!(self, Transport::Tcp) && !is_host_and_port())
        {
            Err(Error::refused(format!("{address:?} is not an address: write HOST:PORT")))
        } else {
            Ok(())
        }
    }

    pub async fn listen(&self, address: &str) -> io::Result<Listener> {
        match self {
            Transport::Tcp => TcpListener::bind(address).await.map(Listener::Tcp),
            Transport::Local(network) => network.listen(address).map(Listener::Local),
        }
    }

    pub(super) async fn connect(&self, address: &str) -> io::Result<(Reader, Writer)> {
        match self {
            Transport::Tcp => split(TcpStream::connect(address).await?),
            Transport::Local(network) => network.connect(address).await,
        }
    }
}

impl Listener {
    /// The IP address and port, if it has them.
    pub fn socket(&self) -> Option<(IpAddr, u16)> {
        match self {
            Listener::Tcp(listener) => listener.local_addr().ok().map(|it| (it.ip(), it.port())),
            Listener::Local(_) => None,
        }
    }

    pub(super) async fn accept(&mut self) -> io::Result<(Reader, Writer)> {
        match self {
            Listener::Tcp(listener) => split(listener.accept().await?.0),
            Listener::Local(listener) => listener.accept().await,
        }
    }
}

fn split(stream: TcpStream) -> io::Result<(Reader, Writer)> {
    stream.set_nodelay(true)?;
    let (reader, writer) = stream.into_split();
    Ok((Box::new(reader), Box::new(writer)))
}
