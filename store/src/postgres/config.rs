//! Parses a `postgres://` URL into connection settings.

use std::sync::Arc;
use std::time::Duration;

use chap_core::storage::{StoreError, StoreResult};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::error::describe_error;

const DEFAULT_POOL_SIZE: usize = 16;
const NETWORK_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct ConnectionConfig {
    pub driver_config: Config,
    pub tls: MakeRustlsConnect,
    pub pool_size: usize,
    /// Identifies the database in error messages, without the password.
    label: String,
}

fn create_url_error(cause: impl std::fmt::Display) -> StoreError {
    StoreError(format!("Invalid PostgreSQL URL: {cause}"))
}

fn is_local_host(host: &Host) -> bool {
    let Host::Tcp(name) = host else { return true };
    name == "localhost"
        || name.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

impl ConnectionConfig {
    pub fn parse(url: &str) -> StoreResult<Self> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut ssl_mode, mut root_file, mut pool_size, mut driver_params) =
            (None, None, DEFAULT_POOL_SIZE, Vec::new());
        for pair in query.split('&') {
            match form_urlencoded::parse(pair.as_bytes()).next() {
                Some((name, value)) if name == "sslmode" => ssl_mode = Some(value),
                Some((name, value)) if name == "sslrootcert" => root_file = Some(value),
                Some((name, value)) if name == "pool_max_conns" => {
                    pool_size = value
                        .parse::<std::num::NonZero<_>>()
                        .map_err(|error| {
                            create_url_error(format_args!("pool_max_conns={value}: {error}"))
                        })?
                        .get()
                }
                Some(_) => driver_params.push(pair),
                None => {}
            }
        }
        let mut driver_config: Config = format!("{base}?{}", driver_params.join("&"))
            .parse()
            .map_err(|error| create_url_error(describe_error(&error)))?;
        let is_local = driver_config.get_hosts().iter().all(is_local_host)
            && driver_config.get_hostaddrs().iter().all(|address| address.is_loopback());
        // A network attacker can downgrade `sslmode=prefer`, so TLS is either verified or disabled.
        let is_plaintext = match ssl_mode.as_deref() {
            Some("disable") => true,
            Some("require" | "verify-ca" | "verify-full") => false,
            None | Some("allow" | "prefer") => is_local && root_file.is_none(),
            Some(other) => {
                return Err(create_url_error(format_args!("sslmode={other} is unknown")));
            }
        };
        driver_config.ssl_mode(if is_plaintext { SslMode::Disable } else { SslMode::Require });
        driver_config.connect_timeout(
            driver_config.get_connect_timeout().copied().unwrap_or(NETWORK_TIMEOUT),
        );
        driver_config
            .tcp_user_timeout(3 * NETWORK_TIMEOUT)
            .keepalives_idle(NETWORK_TIMEOUT)
            .keepalives_interval(NETWORK_TIMEOUT);
        if let (None, Ok(password)) = (driver_config.get_password(), std::env::var("PGPASSWORD")) {
            driver_config.password(password);
        }
        let label = format!(
            "PostgreSQL ({})",
            driver_config.get_dbname().or(driver_config.get_user()).unwrap_or_default()
        );
        Ok(Self {
            tls: MakeRustlsConnect::new(build_tls_config(is_plaintext, root_file.as_deref())?),
            driver_config,
            pool_size,
            label,
        })
    }

    pub fn create_error(&self, cause: &dyn std::fmt::Display) -> StoreError {
        StoreError(format!("{}: {cause}", self.label))
    }
}

fn build_tls_config(is_plaintext: bool, root_file: Option<&str>) -> StoreResult<ClientConfig> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(create_url_error)?;
    let mut roots = RootCertStore::empty();
    match root_file.filter(|path| *path != "system") {
        Some(path) => {
            let certificates = CertificateDer::pem_file_iter(path)
                .map_err(|error| create_url_error(format_args!("sslrootcert={path}: {error}")))?;
            roots.add_parsable_certificates(certificates.flatten());
        }
        None if is_plaintext => {}
        None => {
            return Ok(builder
                .with_platform_verifier()
                .map_err(create_url_error)?
                .with_no_client_auth());
        }
    }
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}
