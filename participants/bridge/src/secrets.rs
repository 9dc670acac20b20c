//! Values from the environment, and keeping them out of whatever leaves the bridge.

use crate::template::Escape;
use std::cmp::Reverse;

/// A shorter value, such as a region, turns up inside other text by chance.
const TELLING_BYTES: usize = 8;

/// Each secret in every form in which it is sent, and so may be echoed. The longest come first.
#[derive(Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub(crate) fn add(&mut self, secret: &str) {
        // Of `Bearer TOKEN`, an API quotes the token alone.
        let token = secret.split_once(' ').map(|(_, token)| token.trim());
        for secret in token.filter(|token| token.len() >= TELLING_BYTES).into_iter().chain([secret]) {
            let forms = [Escape::Query, Escape::JsonText].map(|escape| escape.apply(secret));
            self.0.extend(forms.into_iter().flatten().chain([secret.to_owned()]));
        }
        self.0.sort_by_key(|form| Reverse(form.len()));
    }

    pub(crate) fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, form| text.replace(form, "***"))
    }

    pub(crate) fn are_in(&self, text: &str) -> bool {
        self.0.iter().any(|form| form == text || (form.len() >= TELLING_BYTES && text.contains(form)))
    }
}
