//! One transaction over a step's rows, and its replies.

use crate::rows::{self, StepRow};
use crate::{Message, Metrics, Result, Transaction, Types};
use sagastream_proto::protocol::Answer;

/// Gathers the rows to write, each at most once, so that they take one statement of each kind.
pub(crate) struct Round<'a, 't> {
    pub(crate) tx: Transaction,
    types: Types,
    replies_topic: &'t str,
    new: Vec<(&'a Message, StepRow)>,
    changed: Vec<(&'a Message, StepRow)>,
    answers: Vec<Answer>,
}

impl<'a, 't> Round<'a, 't> {
    pub(crate) fn new(tx: Transaction, types: Types, replies_topic: &'t str) -> Self {
        Self { tx, types, replies_topic, new: Vec::new(), changed: Vec::new(), answers: Vec::new() }
    }

    pub(crate) fn reply(&mut self, command: &Message, answer: Answer, row: Option<&StepRow>) -> Result<()> {
        self.answers.push(answer);
        let reply = rows::reply(&self.types, command, answer, row);
        self.tx.publish(self.replies_topic.to_owned(), reply, command.trace())
    }

    pub(crate) fn insert(&mut self, command: &'a Message, row: StepRow) {
        self.new.push((command, row));
    }

    /// The row must have been locked.
    pub(crate) fn update(&mut self, command: &'a Message, row: StepRow) {
        self.changed.push((command, row));
    }

    pub(crate) async fn commit(mut self, metrics: &Metrics) -> Result<()> {
        rows::insert(&mut self.tx, self.new);
        rows::update(&mut self.tx, self.changed);
        self.tx.commit().await?;
        metrics.count_answers(&self.answers);
        Ok(())
    }
}
