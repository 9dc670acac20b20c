//! One of a step's HTTP requests, and filling it in for a command.

use crate::file::Purpose;
use crate::template::{Template, Values};
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Url};

pub(crate) struct Request {
    pub(crate) purpose: Purpose,
    pub(crate) method: Method,
    pub(crate) url: Template,
    /// A later one replaces an earlier one of the same name.
    pub(crate) headers: Vec<(HeaderName, Template)>,
    pub(crate) body: Option<(&'static str, Template)>,
}

impl Request {
    pub(crate) fn fill(&self, values: &Values<'_>) -> Result<reqwest::Request, String> {
        let url = self.url.fill(values)?;
        if climbs(&url) {
            return Err("the values make `.` or `..` a part of the URL's path".into());
        }
        let url = Url::parse(&url).map_err(|error| format!("the URL is invalid: {error}"))?;
        let mut request = reqwest::Request::new(self.method.clone(), url);
        let mut headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json"))]);
        if let Some((content_type, body)) = &self.body {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
            *request.body_mut() = Some(body.fill(values)?.into());
        } else if ![Method::GET, Method::DELETE].contains(&self.method) {
            // Some servers answer 411 without it.
            headers.insert(CONTENT_LENGTH, 0.into());
        }
        for (name, value) in &self.headers {
            let mut value =
                HeaderValue::from_bytes(value.fill(values)?.as_bytes()).map_err(|error| error.to_string())?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        *request.headers_mut() = headers;
        Ok(request)
    }
}

/// Whether a URL's path has a part that would be resolved away.
pub(crate) fn climbs(url: &str) -> bool {
    let path = url.split('?').next().unwrap_or_default().to_ascii_lowercase().replace("%2e", ".");
    path.split(['/', '\\']).any(|part| matches!(part, "." | ".."))
}
