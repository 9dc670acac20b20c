//! Turning a request's keys into templates, with the environment's values put in.

use crate::field::Field;
use crate::file::{Flaw, Purpose, RequestTable, Texts, flaw};
use crate::request::{Request, climbs};
use crate::secrets::Secrets;
use crate::template::{Escape, Piece, Placeholder, Source, Template, Token, tokens};
use percent_encoding::percent_decode_str;
use reqwest::header::HeaderName;
use reqwest::{Method, Url};
use std::ops::Range;
use toml::Spanned;

const METHODS: [Method; 5] = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
const OWN_HEADERS: [&str; 4] = ["idempotency-key", "host", "content-length", "transfer-encoding"];

/// Reads requests, and takes their `${env.NAME}` from the environment.
pub(crate) struct Reader<'a> {
    pub(crate) environment: &'a dyn Fn(&str) -> Option<String>,
    pub(crate) secrets: &'a mut Secrets,
    pub(crate) shared_headers: &'a Texts,
    /// The steps whose results the request may use.
    pub(crate) results: Vec<String>,
    /// The names that `${kept.NAME}` may have.
    pub(crate) kept: Vec<String>,
}

impl Reader<'_> {
    pub(crate) fn request(&mut self, purpose: Purpose, table: &RequestTable) -> Result<Request, Flaw> {
        table.check_keys(purpose)?;
        let method = METHODS.into_iter().find(|it| it.as_str().eq_ignore_ascii_case(table.method.get_ref()));
        let method = method.ok_or_else(|| {
            flaw(table.method.span(), "unknown method", "use GET, POST, PUT, PATCH or DELETE")
        })?;
        let headers = self.shared_headers.iter().chain(&table.headers);
        let headers = headers.map(|(name, value)| self.header(name, value)).collect::<Result<_, _>>()?;
        Ok(Request { purpose, method, url: self.url(&table.url)?, headers, body: self.body(table)? })
    }

    fn url(&mut self, url: &Spanned<String>) -> Result<Template, Flaw> {
        let (at, mut text, mut start) = (url.span(), url.get_ref().trim(), String::new());
        if let Some((name, rest)) = text.strip_prefix("${env.").and_then(|rest| rest.split_once('}')) {
            (start, text) = (self.variable(name.trim(), &at)?, rest);
            self.guard_url(&start);
            if rest.starts_with('/') {
                start.truncate(start.trim_end_matches('/').len());
            }
        }
        let (path, query) = split_query(text);
        let mut template = Template::default();
        template.push(&start);
        self.append(
            &mut template,
            path,
            if start.contains('?') { Escape::Query } else { Escape::Path },
            &at,
        )?;
        self.append(&mut template, query, Escape::Query, &at)?;

        let fixed = template.0.iter().map_while(|piece| match piece {
            Piece::Fixed(text) => Some(text.as_str()),
            Piece::Open(_) => None,
        });
        let fixed: Vec<_> = fixed.collect();
        let (whole, fixed) = (fixed.len() == template.0.len(), fixed.concat());
        let after_scheme = ["http://", "https://"].iter().find_map(|scheme| fixed.strip_prefix(scheme));
        if after_scheme
            .is_some_and(|rest| !whole && !rest.trim_start_matches(['/', '\\']).contains(['/', '?']))
        {
            return Err(flaw(
                at,
                "a command's value could change this URL's host",
                "put a `/` after the host",
            ));
        }
        if after_scheme.is_none() || Url::parse(&fixed).is_err() {
            let remedy = "start it, or the variable that it starts with, with https:// or http:// and a host";
            return Err(flaw(at, "this is not an HTTP URL", remedy));
        }
        if text.contains('#') || start.contains('#') || climbs(&fixed) {
            return Err(flaw(at, "this URL has a `#`, or `.` or `..` as a part of its path", "remove that"));
        }
        Ok(template)
    }

    /// A URL's host is no secret, and an API's answers often name it. The rest may be, as a webhook's is.
    fn guard_url(&mut self, text: &str) {
        let Ok(url) = Url::parse(text) else { return };
        let is_token = |part: &&str| part.len() >= 16;
        let parts = url.path().split('/').chain(url.query().unwrap_or_default().split(['&', '=']));
        let parts = parts.chain([url.username()]).filter(is_token).chain(url.password());
        for part in parts {
            self.secrets.add(part);
            self.secrets.add(&percent_decode_str(part).decode_utf8_lossy());
        }
    }

    fn header(&mut self, name: &str, value: &Spanned<String>) -> Result<(HeaderName, Template), Flaw> {
        let at = value.span();
        let name = HeaderName::try_from(name).map_err(|_| {
            flaw(at.clone(), format!("{name:?} is no header's name"), "use letters, digits and `-`")
        })?;
        if OWN_HEADERS.contains(&name.as_str()) {
            return Err(flaw(at, format!("the bridge sets `{name}` itself"), "remove it"));
        }
        if value.get_ref().contains(char::is_control) {
            return Err(flaw(at, "a header cannot have a line break", "write it on one line"));
        }
        let mut template = Template::default();
        self.append(&mut template, value.get_ref(), Escape::Header, &at)?;
        Ok((name, template))
    }

    fn body(&mut self, table: &RequestTable) -> Result<Option<(&'static str, Template)>, Flaw> {
        let mut body = Template::default();
        let content_type = match (&table.json, &table.form) {
            (None, None) => return Ok(None),
            (Some(_), Some(form)) => {
                return Err(flaw(form.span(), "a request has one body", "remove `json` or `form`"));
            }
            (Some(json), None) => {
                self.json(&mut body, json.get_ref(), &json.span())?;
                "application/json"
            }
            (None, Some(form)) => {
                for (index, (name, value)) in form.get_ref().iter().enumerate() {
                    body.push(if index == 0 { "" } else { "&" });
                    self.append(&mut body, name, Escape::Form, &form.span())?;
                    body.push("=");
                    self.append(&mut body, value, Escape::Form, &form.span())?;
                }
                "application/x-www-form-urlencoded"
            }
        };
        Ok(Some((content_type, body)))
    }

    fn json(&mut self, out: &mut Template, value: &toml::Value, at: &Range<usize>) -> Result<(), Flaw> {
        let comma = |index| if index == 0 { "" } else { "," };
        match value {
            toml::Value::String(text) => {
                if let [Token::Name(name)] = tokens_at(text, at)?[..] {
                    out.0.push(self.placeholder(name, Escape::JsonValue, at)?);
                } else {
                    out.push("\"");
                    self.append(out, text, Escape::JsonText, at)?;
                    out.push("\"");
                }
            }
            toml::Value::Array(items) => {
                out.push("[");
                for (index, item) in items.iter().enumerate() {
                    out.push(comma(index));
                    self.json(out, item, at)?;
                }
                out.push("]");
            }
            toml::Value::Table(fields) => {
                out.push("{");
                for (index, (name, field)) in fields.iter().enumerate() {
                    out.push(format!("{}{}:", comma(index), serde_json::json!(name)));
                    self.json(out, field, at)?;
                }
                out.push("}");
            }
            toml::Value::Datetime(time) => out.push(format!("\"{time}\"")),
            scalar => out.push(serde_json::json!(scalar).to_string()),
        }
        Ok(())
    }

    fn append(
        &mut self,
        out: &mut Template,
        text: &str,
        escape: Escape,
        at: &Range<usize>,
    ) -> Result<(), Flaw> {
        for token in tokens_at(text, at)? {
            match token {
                Token::Text(text) if matches!(escape, Escape::Form | Escape::JsonText) => {
                    out.push(escape.apply(text).expect("a body can hold any text"));
                }
                // A URL and a header are written as they are sent.
                Token::Text(text) => out.push(text),
                Token::Name(name) => out.0.push(self.placeholder(name, escape, at)?),
            }
        }
        Ok(())
    }

    fn placeholder(&mut self, written: &str, escape: Escape, at: &Range<usize>) -> Result<Piece, Flaw> {
        let wrong =
            |problem: &str, remedy: &str| flaw(at.clone(), format!("${{{written}}} {problem}"), remedy);
        let name = written.strip_suffix('?').unwrap_or(written);
        let source = match split_name(name) {
            ("env", variable) => {
                let value = self.variable(variable, at)?;
                self.secrets.add(&value);
                return escape
                    .apply(&value)
                    .map(Piece::Fixed)
                    .map_err(|why| wrong(why, "correct the variable"));
            }
            ("saga_id", "") => Source::SagaId,
            ("key", "") => Source::Key,
            ("payload", field) => Source::Payload(Field(field.into())),
            ("results", rest) => {
                let (step, field) = split_name(rest);
                if !self.results.iter().any(|carried| carried == step) {
                    let remedy = format!("add {step:?} to the step's `results` in the saga's file");
                    return Err(wrong("is not in this step's commands", &remedy));
                }
                Source::Result { step: step.into(), field: Field(field.into()) }
            }
            ("kept", field) if self.kept.iter().any(|name| name == split_name(field).0) => {
                Source::Kept(Field(field.into()))
            }
            ("kept", _) => {
                return Err(wrong(
                    "is not known here",
                    "name it in the `do`'s `keep`, and use it only in the `undo`",
                ));
            }
            _ => {
                let remedy = "use payload.FIELD, results.STEP.FIELD, kept.NAME, env.NAME, saga_id or key";
                return Err(wrong("is no placeholder", remedy));
            }
        };
        Ok(Piece::Open(Placeholder { written: written.into(), source, optional: name != written, escape }))
    }

    /// A secret that was read from a file often ends in a line break.
    fn variable(&self, name: &str, at: &Range<usize>) -> Result<String, Flaw> {
        let value = (self.environment)(name).map(|value| value.trim().to_owned());
        value.filter(|value| !value.is_empty()).ok_or_else(|| {
            let problem = format!("the environment variable {name} is not set, or is empty");
            flaw(at.clone(), problem, "set it before the bridge starts")
        })
    }
}

fn tokens_at<'a>(text: &'a str, at: &Range<usize>) -> Result<Vec<Token<'a>>, Flaw> {
    tokens(text).map_err(|problem| flaw(at.clone(), problem, "add `}`, or write `$${` for those characters"))
}

fn split_name(name: &str) -> (&str, &str) {
    name.split_once('.').unwrap_or((name, ""))
}

/// Splits before the first `?` that doesn't end an optional placeholder.
fn split_query(url: &str) -> (&str, &str) {
    let mut marks = url.match_indices('?').map(|(at, _)| at);
    url.split_at(marks.find(|&at| !url[at + 1..].trim_start().starts_with('}')).unwrap_or(url.len()))
}
