//! TLS to Postgres, by `sslmode` and `sslrootcert` as libpq reads them.

use crate::{Error, Result};
use native_tls::{Certificate, Protocol, TlsConnector};
use percent_encoding::percent_decode_str;
use postgres_native_tls::MakeTlsConnector;
use std::path::PathBuf;
use std::{env, fs};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

/// The value of `sslrootcert` that names the system's authorities.
const SYSTEM: &str = "system";

/// What a database's URL says, and the connector that checks the server as it asks.
pub(crate) fn configure(url: &str) -> Result<(Config, MakeTlsConnector)> {
    let (url, mode, root) = split(url.trim())?;
    let mut config: Config = url.parse().map_err(Error::failed)?;
    if let (None, Some(password)) = (config.get_password(), from_env("PGPASSWORD")) {
        config.password(password);
    }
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
    // Postgres never offers TLS on a Unix socket, and libpq doesn't ask for it there.
    let local = config.get_hostaddrs().is_empty()
        && config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)));
    if local {
        config.ssl_mode(SslMode::Disable);
    }
    Ok((config, MakeTlsConnector::new(connector(if local { "disable" } else { mode }, root)?)))
}

fn from_env(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn in_home(file: &str) -> Option<PathBuf> {
    env::home_dir().map(|home| home.join(".postgresql").join(file)).filter(|path| path.exists())
}

fn connector(mode: &str, root: Option<String>) -> Result<TlsConnector> {
    let mut builder = TlsConnector::builder();
    builder.danger_accept_invalid_hostnames(mode != "verify-full");
    builder.min_protocol_version(Some(Protocol::Tlsv12));
    match (mode, root.map(PathBuf::from).or_else(|| in_home("root.crt"))) {
        ("disable", _) => {}
        ("verify-full", Some(root)) if root.as_os_str() == SYSTEM => {}
        (_, Some(root)) if root.as_os_str() == SYSTEM => {
            // Anyone can have a public authority sign some name.
            return Err(Error::failed("`sslrootcert=system` needs `sslmode=verify-full`"));
        }
        (_, Some(root)) => {
            refuse_revocation_lists()?;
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

/// libpq would check the server against one, and to pass it over would accept a revoked certificate.
fn refuse_revocation_lists() -> Result<()> {
    let named = ["PGSSLCRL", "PGSSLCRLDIR"].into_iter().find_map(from_env).map(PathBuf::from);
    named.or_else(|| in_home("root.crl")).map_or(Ok(()), |list| {
        Err(Error::failed(format!("cannot check the server against the revocation list {}", list.display())))
    })
}

/// Takes `sslmode` and `sslrootcert` out of a URL, since the driver knows neither in full.
fn split(url: &str) -> Result<(String, Option<String>, Option<String>)> {
    let Some(("postgres" | "postgresql", rest)) = url.split_once("://") else {
        return Err(Error::failed("name the database with a URL such as postgres://USER@HOST:5432/NAME"));
    };
    let (credentials, rest) = split_credentials(rest);
    let (base, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (mut others, mut mode, mut root) = (Vec::new(), None, None);
    for parameter in query.split('&').filter(|it| !it.is_empty()) {
        match percent_decode_str(parameter).decode_utf8_lossy().split_once('=') {
            Some(("sslmode", value)) => mode = Some(value.to_owned()),
            Some(("ssl", "true")) => mode = Some("require".to_owned()),
            Some(("sslrootcert", value)) => root = Some(value.to_owned()),
            _ => others.push(parameter),
        }
    }
    // The driver takes whatever follows the first `@` for the host, even if that is half a password.
    let escape = |text: &str| text.replace('@', "%40");
    let credentials = credentials.map(|credentials| escape(credentials) + "@").unwrap_or_default();
    Ok((format!("postgres://{credentials}{}?{}", escape(base), escape(&others.join("&"))), mode, root))
}

/// Parts `USER:PASSWORD` from the host and what follows. A password may hold `@` and `?`, and so may a
/// parameter.
fn split_credentials(url: &str) -> (Option<&str>, &str) {
    let in_parameters = |before: &str| {
        before.split_once('?').is_some_and(|(base, query)| base.contains('/') && query.contains('='))
    };
    let Some(first) = url.find('@').filter(|&at| !in_parameters(&url[..at])) else { return (None, url) };
    let host_ends = url[first..].find(['/', '?']).map_or(url.len(), |at| first + at);
    let last = url[..host_ends].rfind('@').unwrap_or(first);
    (Some(&url[..last]), &url[last + 1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_at_sign_in_a_password_or_a_parameter_is_not_taken_for_the_hosts() {
        for (url, user, password) in [
            ("postgres://me:p@ss@db:5433/app?sslmode=require", "me", "p@ss"),
            ("postgres://me:p?s=s@db:5433/app?ssl=true", "me", "p?s=s"),
            ("postgres://me:p/ss@db:5433/app?sslmode=require&application_name=a@b", "me", "p/ss"),
            ("postgresql://db:5433/app?sslmode=require&user=me@corp&password=p@ss", "me@corp", "p@ss"),
        ] {
            let config = configure(url).unwrap().0;
            assert_eq!(config.get_hosts(), [Host::Tcp("db".into())], "{url}");
            assert_eq!((config.get_user(), config.get_password()), (Some(user), Some(password.as_bytes())));
            assert_eq!((config.get_ports(), config.get_dbname()), (&[5433][..], Some("app")));
            assert_eq!(config.get_ssl_mode(), SslMode::Require, "{url}");
        }
    }

    #[test]
    fn a_unix_socket_needs_no_tls() {
        let config = configure("postgres://me@/app?host=/run/postgresql&sslmode=verify-full").unwrap().0;
        assert_eq!(config.get_ssl_mode(), SslMode::Disable);
    }
}
