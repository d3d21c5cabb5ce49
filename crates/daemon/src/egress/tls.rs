//! TLS on both sides of a tunnel that the proxy serves itself.
//!
//! Towards the jail, the proxy is the host: it signs a certificate with a CA that only jails trust. The CA's key is made
//! when it is first needed, and never leaves the daemon's memory. Towards the host, it checks as any client would.

use std::{
    io::{self, ErrorKind},
    sync::{Arc, LazyLock},
};

use anvil_policy::HostName;
use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName},
};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_stream::StreamExt;
use tokio_util::io::{ReaderStream, StreamReader};

use super::{BoxError, Transport};

const PEM_LINE_BYTES: usize = 48;

pub struct Tls {
    provider: Arc<CryptoProvider>,
    authority: CertifiedIssuer<'static, KeyPair>,
    connector: TlsConnector,
    certificates: String,
}

impl Tls {
    pub fn shared() -> Result<&'static Self, &'static BoxError> {
        static SHARED: LazyLock<Result<Tls, BoxError>> = LazyLock::new(Tls::new);
        SHARED.as_ref()
    }

    fn new() -> Result<Self, BoxError> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Anvil's egress proxy");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        // A root that cannot be read is only missing, and the connection that needs it says so.
        let host_roots = rustls_native_certs::load_native_certs().certs;
        let certificates = host_roots.iter().chain([authority.der()]).map(to_pem).collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(host_roots);
        #[allow(deprecated, reason = "it lacks post-quantum key exchange, but builds far sooner than aws-lc")]
        let provider = Arc::new(ring::default_provider());
        let client = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let connector = Arc::new(client.with_root_certificates(roots).with_no_client_auth()).into();
        Ok(Self { provider, authority, connector, certificates })
    }

    /// The host's roots and the proxy's own CA, in PEM format.
    pub fn certificates(&self) -> &str {
        &self.certificates
    }

    /// Answers the jail's handshake as `host`.
    pub async fn accept(&self, jail: Box<dyn Transport>, host: &HostName) -> Result<Box<dyn Transport>, BoxError> {
        let mut params = CertificateParams::new([server_name(host)?.to_str().into_owned()])?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python demands this since 3.13.
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &self.authority)?.der().clone()];
        let server =
            ServerConfig::builder_with_provider(self.provider.clone()).with_safe_default_protocol_versions()?;
        let server = server.with_no_client_auth().with_single_cert(chain, PrivatePkcs8KeyDer::from(key).into())?;
        Ok(Box::new(TlsAcceptor::from(Arc::new(server)).accept(jail).await?))
    }

    pub async fn connect(&self, stream: Box<dyn Transport>, host: &HostName) -> Result<Box<dyn Transport>, BoxError> {
        let (reader, writer) = tokio::io::split(self.connector.connect(server_name(host)?, stream).await?);
        // Many servers close without ending TLS first. HTTP's own framing still shows if a body was cut short.
        let is_open = |piece: &io::Result<_>| !piece.as_ref().is_err_and(|it| it.kind() == ErrorKind::UnexpectedEof);
        Ok(Box::new(tokio::io::join(StreamReader::new(ReaderStream::new(reader).take_while(is_open)), writer)))
    }
}

fn server_name(host: &HostName) -> Result<ServerName<'static>, BoxError> {
    Ok(match host {
        HostName::Address(address) => (*address).into(),
        HostName::Name(name) => name.clone().try_into()?,
    })
}

fn to_pem(certificate: &CertificateDer) -> String {
    let lines = String::from_iter(certificate.chunks(PEM_LINE_BYTES).map(|line| BASE64_STANDARD.encode(line) + "\n"));
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}
