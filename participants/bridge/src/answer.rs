//! What a response says about a step.

use crate::client::Response;
use crate::field::{Absent, Field, text_of};
use crate::file::{Flaw, Purpose, RequestTable, flaw, given};
use crate::secrets::Secrets;
use sagastream_kit::{Error, Found, Outcome, Result};
use std::collections::BTreeMap;
use toml::Spanned;

const DEFAULT_REFUSALS: [u16; 3] = [400, 402, 422];
const MAX_REASON_BYTES: usize = 500;

/// A saga holds its steps' results, and has little room for them.
const MAX_KEPT_BYTES: usize = 8_000;

/// Whether a status says "not now", and so never says what became of a step.
pub(crate) fn is_passing(status: u16) -> bool {
    matches!(status, 401 | 403 | 407 | 408 | 409 | 423 | 425 | 429 | 500..)
}

/// How to read the responses to one request.
pub(crate) struct Reading {
    success: Vec<u16>,
    refusal: Vec<u16>,
    reason: Option<Field>,
    pub(crate) keep: BTreeMap<String, Field>,
    state: Option<States>,
}

/// The field that tells an effect's state, and what its values mean.
struct States {
    field: Field,
    applied: Vec<String>,
    refused: Vec<String>,
    barred: Vec<String>,
}

impl Reading {
    /// `kept` is the `do`'s `keep`, which a look-up and a void must supply too.
    pub(crate) fn new(
        purpose: Purpose,
        table: &Spanned<RequestTable>,
        kept: &BTreeMap<String, Field>,
    ) -> std::result::Result<Self, Flaw> {
        let (at, table) = (table.span(), table.get_ref());
        let is_success = |status| {
            (200..300).contains(&status) || (purpose == Purpose::Undo && matches!(status, 404 | 410))
        };
        check_statuses(&table.success, is_success, "a success", "list only 2xx, and for an undo 404 or 410")?;
        let is_refusal = |status| (400..500).contains(&status) && !is_passing(status);
        check_statuses(
            &table.refusal,
            is_refusal,
            "a refusal",
            "remove it: it does not say that the API will never act",
        )?;
        let keep = given(&table.keep).unwrap_or_else(|| kept.clone());
        if purpose != Purpose::Do && !keep.keys().eq(kept.keys()) {
            return Err(flaw(at, "this `keep` has other names than the `do`'s", "give both the same names"));
        }
        let [applied, refused, barred] =
            [&table.applied, &table.refused, &table.barred].map(|values| given(values).unwrap_or_default());
        let values: Vec<_> = applied.iter().chain(&refused).chain(&barred).collect();
        if table.state.is_some() == values.is_empty()
            || (table.state.is_some() && purpose == Purpose::LookUp && applied.is_empty())
        {
            return Err(flaw(
                at,
                "`state` and its values go together",
                r#"write both, as in state = "status" and applied = ["open"]"#,
            ));
        }
        if let Some((_, twice)) =
            values.iter().enumerate().find(|&(index, value)| values[..index].contains(value))
        {
            return Err(flaw(at, format!("the state {twice:?} is listed twice"), "give it one meaning"));
        }
        if purpose == Purpose::LookUp && table.state.is_none() && keep.is_empty() {
            let remedy = "add `state` and `applied`, or `keep` the effect's id";
            return Err(flaw(at, "this look-up cannot tell an empty answer from a find", remedy));
        }
        Ok(Self {
            // 202 is only a promise to try.
            success: given(&table.success).unwrap_or_else(|| (200..300).filter(|&it| it != 202).collect()),
            refusal: given(&table.refusal).unwrap_or_else(|| DEFAULT_REFUSALS.into()),
            reason: given(&table.reason),
            keep,
            state: given(&table.state).map(|field| States { field, applied, refused, barred }),
        })
    }

    pub(crate) fn of_do(&self, response: &Response, secrets: &Secrets) -> Result<Outcome> {
        if self.refusal.contains(&response.status) {
            return Ok(self.refused(format!("the API answered {}", response.status), response, secrets));
        }
        self.expect_success(response)?;
        self.applied(response, secrets)
    }

    pub(crate) fn of_look_up(&self, response: &Response, secrets: &Secrets) -> Result<Found> {
        if response.status == 404 {
            return Ok(Found::Nothing);
        }
        self.expect_success(response)?;
        let body = response.body()?;
        let mut telling = self.state.iter().map(|states| &states.field).chain(self.keep.values());
        if telling.next().is_some_and(|field| field.find(body).err() == Some(Absent::EmptyList)) {
            return Ok(Found::Nothing);
        }
        let Some(States { field, applied, refused, barred }) = &self.state else {
            return self.applied(response, secrets).map(Found::Outcome);
        };
        let state = field.find(body).ok().and_then(text_of).ok_or_else(|| lacks(field))?;
        if applied.contains(&state) {
            self.applied(response, secrets).map(Found::Outcome)
        } else if refused.contains(&state) {
            Ok(Found::Outcome(self.refused(format!("the API has it as {state}"), response, secrets)))
        } else if barred.contains(&state) {
            Ok(Found::Barred)
        } else {
            let state = shortened(secrets.hide(&state));
            Err(Error::unavailable(format!(
                "the state {state:?} is not under `applied`, `refused` or `barred`"
            )))
        }
    }

    pub(crate) fn of_void(&self, response: &Response, secrets: &Secrets) -> Result<Found> {
        if self.state.is_none() && self.success.contains(&response.status) {
            return Ok(Found::Barred);
        }
        self.of_look_up(response, secrets)
    }

    pub(crate) fn expect_success(&self, &Response { status, .. }: &Response) -> Result<()> {
        let answered = |advice| format!("the API answered {status}{advice}");
        match status {
            _ if self.success.contains(&status) => Ok(()),
            202 => Err(Error::unavailable(answered(", so it has not finished"))),
            401 | 403 | 407 => Err(Error::unavailable(answered("; check the credentials"))),
            _ if is_passing(status) => Err(Error::unavailable(answered(""))),
            300..=399 => Err(Error::failed(answered(", and redirects are not followed; correct the URL"))),
            _ => Err(Error::failed(answered(", which is under neither `success` nor `refusal`"))),
        }
    }

    fn applied(&self, response: &Response, secrets: &Secrets) -> Result<Outcome> {
        let mut kept = BTreeMap::new();
        for (name, field) in &self.keep {
            let value = field.find(response.body()?).ok().filter(|value| value.get() != "null");
            let value = value.ok_or_else(|| lacks(field))?;
            // Written again, it has none of the API's own escapes to hide a secret behind.
            let plain =
                text_of(value).or_else(|| Some(value.get().parse::<serde_json::Value>().ok()?.to_string()));
            if plain.is_none_or(|plain| secrets.are_in(&plain)) {
                return Err(Error::failed(format!(
                    "the response's {field} holds a secret; do not `keep` it"
                )));
            }
            kept.insert(name, value);
        }
        let kept = serde_json::to_vec(&kept).map_err(Error::failed)?;
        if kept.len() > MAX_KEPT_BYTES {
            return Err(Error::failed(format!(
                "`keep` takes over {MAX_KEPT_BYTES} bytes of the response; keep less"
            )));
        }
        Ok(Outcome::Applied(kept))
    }

    fn refused(&self, summary: String, response: &Response, secrets: &Secrets) -> Outcome {
        let said = self.reason.as_ref().and_then(|field| text_of(field.find(response.body().ok()?).ok()?));
        Outcome::Refused(match said {
            Some(said) => format!("{summary}: {}", shortened(secrets.hide(&said))),
            None => summary,
        })
    }
}

fn check_statuses(
    statuses: &Option<Spanned<Vec<u16>>>,
    allowed: impl Fn(u16) -> bool,
    meaning: &str,
    remedy: &str,
) -> std::result::Result<(), Flaw> {
    let Some(statuses) = statuses else { return Ok(()) };
    match statuses.get_ref().iter().find(|&&status| !allowed(status)) {
        Some(status) => Err(flaw(statuses.span(), format!("{status} cannot be {meaning}"), remedy)),
        None => Ok(()),
    }
}

fn lacks(field: &Field) -> Error {
    Error::failed(format!("the response is not JSON with a value at {field}"))
}

fn shortened(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_REASON_BYTES));
    text
}
