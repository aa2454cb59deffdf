//! Mutual TLS 1.3 from a shared secret.
//!
//! A secret seeds an Ed25519 certificate authority, so whoever has it can sign a certificate for a
//! key of their own, and rustls's stock verifiers do the rest. A dialler names the authority that
//! it wants as the server's name, so two parties get on if they have any secret in common.

use std::fmt;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use aws_lc_rs::hkdf;
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, PKCS_ED25519};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::{
    Acceptor, NoServerSessionStorage, ResolvesServerCertUsingSni, WebPkiClientVerifier,
};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::time_provider::TimeProvider;
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::{LazyConfigAcceptor, TlsConnector};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::stream::{Reader, Writer, halves};
use crate::base::secret::Key;
use crate::{Error, Secret};

/// What comes before the 32-byte seed in an Ed25519 private key, by RFC 8410.
const PKCS8_ED25519: [u8; 16] = [
    0x30, 0x2e, 0x02, 0x01, 0x00, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x04, 0x22, 0x04, 0x20,
];

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// The secrets that are trusted at present, in the order to try them.
pub(crate) struct Tls(Mutex<Vec<Arc<Trusted>>>);

// No panic can leave a secret half added.
impl std::panic::UnwindSafe for Tls {}
impl std::panic::RefUnwindSafe for Tls {}

/// Both sides of TLS under one secret.
pub(super) struct Trusted {
    name: ServerName<'static>,
    server: Arc<ServerConfig>,
    connector: TlsConnector,
    revoked: CancellationToken,
}

/// Fails once the secret that its connection was made with is no longer trusted.
struct Revocable {
    reader: Reader,
    revoked: Pin<Box<WaitForCancellationFutureOwned>>,
}

/// A certificate proves the secret and nothing else, so it is judged at a fixed time, in 2001.
#[derive(Debug)]
struct StoppedClock;

/// One secret's authority, and our certificate under it.
struct Identity {
    name: String,
    authority: CertificateDer<'static>,
    own: CertifiedKey,
}

impl Tls {
    pub fn new(secret: &Secret) -> Result<Tls, Error> {
        let tls = Tls(Mutex::default());
        tls.trust_only(secret).map(|()| tls)
    }

    /// Connections that were made with a secret that stays are left alone.
    pub fn trust_only(&self, secret: &Secret) -> Result<(), Error> {
        let fresh: Fallible<Vec<_>> = secret.0.iter().map(Trusted::new).collect();
        let fresh = fresh.map_err(|error| Error::refused(format!("cannot set up TLS: {error}")))?;
        let mut trusted = self.0.lock();
        for old in trusted.iter().filter(|old| fresh.iter().all(|it| it.name != old.name)) {
            old.revoked.cancel();
        }
        let old_or_fresh = |fresh: Trusted| {
            let old = trusted.iter().find(|old| old.name == fresh.name);
            old.cloned().unwrap_or_else(|| Arc::new(fresh))
        };
        *trusted = fresh.into_iter().map(old_or_fresh).collect();
        Ok(())
    }

    pub(super) fn trusted(&self) -> Vec<Arc<Trusted>> {
        self.0.lock().clone()
    }

    pub(super) async fn accept(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Sync + Unpin + 'static,
    ) -> io::Result<(Reader, Writer)> {
        let start = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
        let trusted = self.trusted();
        let is_named =
            |it: &&Arc<Trusted>| start.client_hello().server_name() == Some(&it.name.to_str());
        // Any of them answers an unknown name with the alert that has a dialler try its next secret.
        let chosen = trusted.iter().find(is_named).or(trusted.first());
        let chosen = chosen.ok_or(io::ErrorKind::PermissionDenied)?;
        Ok(chosen.revocable(halves(start.into_stream(chosen.server.clone()).await?)))
    }
}

impl Trusted {
    fn new(key: &Key) -> Fallible<Trusted> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let Identity { name, authority, own } = Identity::new(key, &provider)?;
        let (mut root, mut by_name) = (RootCertStore::empty(), ResolvesServerCertUsingSni::new());
        root.add(authority)?;
        by_name.add(&name, own.clone())?;
        let client = ClientConfig::builder_with_details(provider.clone(), Arc::new(StoppedClock))
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(root.clone())
            .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own)));
        let verifier = WebPkiClientVerifier::builder_with_provider(root.into(), provider.clone());
        let mut server = ServerConfig::builder_with_details(provider, Arc::new(StoppedClock))
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier.build()?)
            .with_cert_resolver(Arc::new(by_name));
        // Every connection proves the secret afresh.
        (server.session_storage, server.send_tls13_tickets) =
            (Arc::new(NoServerSessionStorage {}), 0);
        Ok(Trusted {
            name: name.try_into()?,
            server: Arc::new(server),
            connector: Arc::new(client).into(),
            revoked: CancellationToken::new(),
        })
    }

    /// It returns before the server has accepted our certificate: only its hello tells that.
    pub async fn connect(
        &self,
        (reader, writer): (Reader, Writer),
    ) -> io::Result<(Reader, Writer)> {
        let stream = self.connector.connect(self.name.clone(), tokio::io::join(reader, writer));
        Ok(self.revocable(halves(stream.await?)))
    }

    fn revocable(&self, (reader, writer): (Reader, Writer)) -> (Reader, Writer) {
        let revoked = Box::pin(self.revoked.clone().cancelled_owned());
        (Box::new(Revocable { reader, revoked }), writer)
    }
}

impl AsyncRead for Revocable {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.revoked.as_mut().poll(cx).is_ready() {
            return Poll::Ready(Err(io::Error::other("its secret is no longer trusted")));
        }
        Pin::new(&mut self.reader).poll_read(cx, buffer)
    }
}

impl TimeProvider for StoppedClock {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(Duration::from_secs(1_000_000_000)))
    }
}

impl Identity {
    fn new(key: &Key, provider: &CryptoProvider) -> Fallible<Identity> {
        let name = format!("r{}.chordal.invalid", hex::encode(&derive(key, "name")?[..8]));
        let pkcs8 =
            PrivatePkcs8KeyDer::from([&PKCS8_ED25519[..], &derive(key, "authority")?].concat());
        let authority_key = KeyPair::from_pkcs8_der_and_sign_algo(&pkcs8, &PKCS_ED25519)?;
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, &name);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let authority = params.self_signed(&authority_key)?.der().clone();

        let own_key = KeyPair::generate_for(&PKCS_ED25519)?;
        let issuer = Issuer::new(params, authority_key);
        let mut params = CertificateParams::new([name.clone()])?;
        // Release 0.1.0 judges it by its own clock, which may never have been set.
        params.not_before = rcgen::date_time_ymd(1970, 1, 1);
        let certificate = params.signed_by(&own_key, &issuer)?;
        let own_key = PrivatePkcs8KeyDer::from(own_key.serialize_der()).into();
        let own = CertifiedKey::from_der(vec![certificate.into()], own_key, provider)?;
        Ok(Identity { name, authority, own })
    }
}

/// HKDF-SHA-256. Nothing that it gives for one purpose tells anything of another, or of the key.
fn derive(key: &Key, purpose: &str) -> Fallible<Key> {
    let mut derived = Key::default();
    let master = hkdf::Salt::new(hkdf::HKDF_SHA256, b"chordal").extract(key);
    let filled = master
        .expand(&[purpose.as_bytes()], hkdf::HKDF_SHA256)
        .and_then(|it| it.fill(&mut derived));
    filled.map(|()| derived).map_err(|_| "key derivation failed".into())
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    /// Whether `server` admits a dialler that trusts it, and shows `own`.
    async fn admits(server: &Secret, own: Option<&Secret>) -> bool {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let Identity { authority, .. } = Identity::new(&server.0[0], &provider).unwrap();
        let mut root = RootCertStore::empty();
        root.add(authority).unwrap();
        let config = ClientConfig::builder_with_provider(provider.clone());
        let config = config.with_protocol_versions(&[&TLS13]).unwrap().with_root_certificates(root);
        let config = match own.map(|it| Identity::new(&it.0[0], &provider).unwrap().own) {
            Some(own) => config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own))),
            None => config.with_no_client_auth(),
        };
        let dialler =
            Trusted { connector: Arc::new(config).into(), ..Trusted::new(&server.0[0]).unwrap() };
        let (near, far) = tokio::io::duplex(1 << 16);
        let dial = async { dialler.connect(halves(near)).await.unwrap().0.read_u8().await };
        let accept = async { Tls::new(server).unwrap().accept(far).await.is_ok() };
        tokio::join!(dial, accept).1
    }

    /// Nodes of different releases must get the same authority from one secret.
    #[test]
    fn what_a_secret_gives_never_changes() {
        let derived =
            ["name", "authority"].map(|it| hex::encode(&derive(&[7; 32], it).unwrap()[..8]));
        assert_eq!(derived, ["63a36845ba0c7142", "cdfcd5de7efc20e8"]);
    }

    #[test]
    fn no_clock_is_asked_and_a_peer_that_asks_one_in_1970_accepts_our_certificate() {
        let trusted = Trusted::new(&[7; 32]).unwrap();
        for clock in [&trusted.server.time_provider, &trusted.connector.config().time_provider] {
            assert_eq!(clock.current_time(), StoppedClock.current_time());
        }
        let provider = trusted.server.crypto_provider().clone();
        let Identity { authority, own, .. } = Identity::new(&[7; 32], &provider).unwrap();
        let mut root = RootCertStore::empty();
        root.add(authority).unwrap();
        let verifier = WebPkiClientVerifier::builder_with_provider(root.into(), provider);
        let epoch = UnixTime::since_unix_epoch(Duration::ZERO);
        assert!(verifier.build().unwrap().verify_client_cert(&own.cert[0], &[], epoch).is_ok());
    }

    #[tokio::test]
    async fn knowing_the_public_half_is_not_enough() {
        let (ours, theirs) = (Secret::generate().unwrap(), Secret::generate().unwrap());
        assert!(admits(&ours, Some(&ours)).await);
        assert!(!admits(&ours, Some(&theirs)).await);
        assert!(!admits(&ours, None).await);
    }
}
