//! TLS to Postgres, by `sslmode` and `sslrootcert` as libpq reads them.

use crate::{Error, Result};
use native_tls::{Certificate, TlsConnector};
use percent_encoding::percent_decode_str;
use postgres_native_tls::MakeTlsConnector;
use std::path::PathBuf;
use std::{env, fs};
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;

/// The value of `sslrootcert` that names the system's authorities.
const SYSTEM: &str = "system";

/// What a database's URL says, and the connector that checks the server as it asks.
pub(crate) fn configure(url: &str) -> Result<(Config, MakeTlsConnector)> {
    let (url, mode, root) = split(url.trim())?;
    let mut config: Config = url.parse().map_err(Error::failed)?;
    let from_env = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let root = root.or_else(|| from_env("PGSSLROOTCERT"));
    let mode = mode.or_else(|| from_env("PGSSLMODE"));
    let mode = mode.as_deref().unwrap_or(match root.as_deref() {
        Some(SYSTEM) => "verify-full",
        // libpq would go on in the clear, and so skip the check, if the server offered no TLS.
        Some(_) => "require",
        None => "prefer",
    });
    config.ssl_mode(match mode {
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => {
            let known = "disable, allow, prefer, require, verify-ca or verify-full";
            return Err(Error::failed(format!("{mode:?} is not an `sslmode`: use {known}")));
        }
    });
    Ok((config, MakeTlsConnector::new(connector(mode, root)?)))
}

fn connector(mode: &str, root: Option<String>) -> Result<TlsConnector> {
    let mut builder = TlsConnector::builder();
    builder.danger_accept_invalid_hostnames(mode != "verify-full");
    let in_home = || env::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|it| it.exists());
    match (mode, root.map(PathBuf::from).or_else(in_home)) {
        ("disable", _) => {}
        ("verify-full", Some(root)) if root.as_os_str() == SYSTEM => {}
        (_, Some(root)) if root.as_os_str() == SYSTEM => {
            // Anyone can have a public authority sign some name.
            return Err(Error::failed("`sslrootcert=system` needs `sslmode=verify-full`"));
        }
        (_, Some(root)) => {
            let unusable = |why: String| Error::failed(format!("`sslrootcert` {}: {why}", root.display()));
            let pem = fs::read(&root).map_err(|error| unusable(error.to_string()))?;
            let authorities =
                Certificate::stack_from_pem(&pem).map_err(|error| unusable(error.to_string()))?;
            if authorities.is_empty() {
                return Err(unusable("it holds no PEM certificate".into()));
            }
            builder.disable_built_in_roots(true);
            for authority in authorities {
                builder.add_root_certificate(authority);
            }
        }
        ("verify-ca" | "verify-full", None) => {
            let advice = "set `sslrootcert` to the authority's PEM file, or to `system`";
            return Err(Error::failed(format!("`sslmode={mode}` has nothing to verify against: {advice}")));
        }
        (_, None) => drop(builder.danger_accept_invalid_certs(true)),
    }
    builder.build().map_err(Error::failed)
}

/// Takes `sslmode` and `sslrootcert` out of a URL, since the driver knows neither in full.
fn split(url: &str) -> Result<(String, Option<String>, Option<String>)> {
    if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
        return Err(Error::failed("name the database with a URL such as postgres://USER@HOST:5432/NAME"));
    }
    // As for the driver, a `?` in the password doesn't begin the parameters.
    let host = url.find('@').unwrap_or(0);
    let (base, query) = url.split_at(url[host..].find('?').map_or(url.len(), |at| host + at));
    let (mut others, mut mode, mut root) = (Vec::new(), None, None);
    for parameter in query.trim_start_matches('?').split('&').filter(|it| !it.is_empty()) {
        match percent_decode_str(parameter).decode_utf8_lossy().split_once('=') {
            Some(("sslmode", value)) => mode = Some(value.to_owned()),
            Some(("sslrootcert", value)) => root = Some(value.to_owned()),
            _ => others.push(parameter),
        }
    }
    Ok((format!("{base}?{}", others.join("&")), mode, root))
}
