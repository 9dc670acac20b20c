//! The address that an instance gives the others.

use reqwest::Url;
use std::net::SocketAddr;

/// It never repeats the URL, which may hold a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadAdvertise {
    #[error(
        "--advertise must be a URL such as http://10.0.0.5:7400, with no user, password, query or fragment"
    )]
    Malformed,
    #[error(
        "0.0.0.0 and [::] are no address that other instances can reach this one at: give --advertise one, \
         such as http://10.0.0.5:7400"
    )]
    Unspecified,
}

/// The URL that was `given`, or else that of `listen`, with no slash at its end.
pub fn advertised_url(given: Option<&str>, listen: SocketAddr) -> Result<String, BadAdvertise> {
    let url =
        Url::parse(given.unwrap_or(&format!("http://{listen}"))).map_err(|_| BadAdvertise::Malformed)?;
    let has_extras =
        !url.username().is_empty() || url.password().or(url.query()).or(url.fragment()).is_some();
    if has_extras || !matches!(url.scheme(), "http" | "https") {
        return Err(BadAdvertise::Malformed);
    }
    if matches!(url.host_str(), Some("0.0.0.0" | "[::]")) {
        return Err(BadAdvertise::Unspecified);
    }
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(given: Option<&str>, listen: &str) -> Result<String, BadAdvertise> {
        advertised_url(given, listen.parse().unwrap())
    }

    #[test]
    fn the_listen_address_is_the_default_unless_it_is_unspecified() {
        assert_eq!(url(None, "[::1]:7400").unwrap(), "http://[::1]:7400");
        assert_eq!(url(None, "0.0.0.0:7400"), Err(BadAdvertise::Unspecified));
        assert_eq!(url(None, "[::]:7400"), Err(BadAdvertise::Unspecified));
        assert_eq!(url(Some("https://a.test/one/"), "0.0.0.0:7400").unwrap(), "https://a.test/one");
    }

    #[test]
    fn only_a_plain_http_url_is_advertised() {
        for given in ["", "a.test:7400", "ftp://a.test", "http://me:secret@a.test", "http://a.test/?x"] {
            assert_eq!(url(Some(given), "127.0.0.1:7400"), Err(BadAdvertise::Malformed), "{given}");
        }
    }
}
