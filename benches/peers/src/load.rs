//! What the two load tools that are written in Rust share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

const PATIENCE: Duration = Duration::from_secs(20);

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

/// Trusts the benchmark's own certificate, and never resumes, so that each handshake is a full one.
pub fn tls_connector(protocol: &[u8]) -> TlsConnector {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file("identity.pem").unwrap()).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let builder = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots);
    let mut config = builder.with_no_client_auth();
    config.resumption = rustls::client::Resumption::disabled();
    config.alpn_protocols = vec![protocol.to_vec()];
    Arc::new(config).into()
}

/// Keeps the tool from sleeping, so that the server does not pay for waking it. It also ends a tool
/// whose replies have not come long after `span`.
pub fn stay_awake(span: Duration) {
    let deadline = Instant::now() + span + PATIENCE;
    tokio::spawn(async move {
        while Instant::now() < deadline {
            tokio::task::yield_now().await;
        }
        eprintln!("replies are missing");
        std::process::exit(1)
    });
}

pub fn cpu_time_of(pid: &str) -> Duration {
    // This is how Linux numbers the CPU clock of another process.
    crate::passes::cpu_time(!pid.parse::<i32>().unwrap() << 3 | 2)
}

pub fn report(mut latencies: Vec<Duration>, cpu: Duration) {
    latencies.sort();
    let (ops, p99) = (latencies.len(), latencies[latencies.len() * 99 / 100].as_micros());
    println!(r#"{{"ops":{ops},"cpu_ns":{},"p99_us":{p99}}}"#, cpu.as_nanos());
}
