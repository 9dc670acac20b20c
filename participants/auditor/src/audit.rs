//! The checks. They do no I/O.

use crate::books::{Entry, EntryKind, Money, StockRow};
use crate::{
    Accepted, Books, CURRENCY, CancelAnswer, Catalogue, Ending, Fault, Finding, Line, Order, Subject,
};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// The most findings that are printed.
const SHOWN_FINDINGS: usize = 20;

/// The result of [`audit`]. It prints as one line if it is clean, and else lists its findings.
#[derive(Debug, Default)]
pub struct Audit {
    pub findings: Vec<Finding>,
    /// How many accepted orders ended in each way.
    pub endings: BTreeMap<Ending, usize>,
    /// How many orders could be confirmed and were not cancelled by their customers.
    pub confirmable: usize,
    /// How many of those were confirmed.
    pub confirmable_confirmed: usize,
    /// The ledger's charges less its refunds, in the smallest unit of [`CURRENCY`].
    pub net_charged: i64,
    /// How many refunds the ledger has.
    pub refunds: usize,
    /// By inventory's counts.
    pub items_sold: i64,
}

/// Checks the books of a shop at rest, which was stocked with `catalogue` and then took exactly the
/// orders in `accepted`.
pub fn audit(catalogue: &Catalogue, accepted: &[Accepted], books: &Books) -> Audit {
    let mut audit = Audit {
        net_charged: books.ledger.values().map(|entries| net(entries)).sum(),
        refunds: books.ledger.values().flatten().filter(|entry| entry.kind == EntryKind::Refund).count(),
        items_sold: books.stock.values().map(|row| row.sold).sum(),
        ..Audit::default()
    };
    let mut known = BTreeSet::new();
    let mut confirmed_lines = Vec::new();
    for Accepted { order_id: id, order, cancel, .. } in accepted {
        let mut case = Case { id: *id, order, cancel: *cancel, books, findings: &mut audit.findings };
        let confirmable = order.should_end.contains(&Ending::Confirmed) && cancel.is_none();
        audit.confirmable += usize::from(confirmable);
        if !known.insert(id) {
            case.report(Fault::Lost, "is the id of two accepted orders".into());
        } else if let Some(ending) = case.check(catalogue) {
            *audit.endings.entry(ending).or_default() += 1;
            audit.confirmable_confirmed += usize::from(confirmable && ending == Ending::Confirmed);
            confirmed_lines.extend(order.items.iter().filter(|_| ending == Ending::Confirmed));
        }
    }
    audit.findings.extend(strays(&known, catalogue, books));

    let ordered = quantities(confirmed_lines);
    for (sku, article) in catalogue {
        let row = books.stock.get(sku).copied().unwrap_or_default();
        let faults = check_stock(row, article.supply, ordered.get(sku.as_str()).copied().unwrap_or(0));
        audit.findings.extend(faults.map(|(fault, detail)| Finding {
            subject: Subject::Sku(sku.clone()),
            fault,
            detail,
        }));
    }
    audit
}

/// One accepted order, and what the books say of it.
struct Case<'a> {
    id: i64,
    order: &'a Order,
    cancel: Option<CancelAnswer>,
    books: &'a Books,
    findings: &'a mut Vec<Finding>,
}

impl<'a> Case<'a> {
    /// Gives the order's ending, if it has one.
    fn check(&mut self, catalogue: &Catalogue) -> Option<Ending> {
        let Some(row) = self.books.orders.get(&self.id) else {
            self.report(Fault::Lost, "was accepted, and is not in the orders database".into());
            return None;
        };
        let status = &row.status;
        let Some(ending) = Ending::from_status(status) else {
            match status.as_str() {
                "ABANDONED" => self.report(Fault::Abandoned, "was abandoned: its effects may stand".into()),
                _ => self.report(Fault::NotEnded, format!("is still {status}")),
            }
            return None;
        };
        if !self.order.should_end.contains(&ending) {
            let right: Vec<_> = self.order.should_end.iter().map(|ending| ending.status()).collect();
            self.report(Fault::WrongEnding, format!("is {status}, and should be {}", right.join(" or ")));
        }
        let total = Money { amount: self.order.total(catalogue), currency: CURRENCY.into() };
        if row.money != total {
            self.report(Fault::WrongAmount, format!("is priced at {}, and costs {total}", row.money));
        }
        if ending == Ending::Confirmed {
            self.check_charged_once(&total);
            self.check_sold();
        } else {
            self.check_undone(status);
        }
        self.check_cancel(ending, row.cancel.as_deref() == Some("REFUSED"));
        self.check_holds();
        self.check_refunds();
        self.check_payments_match_ledger();
        Some(ending)
    }

    fn check_charged_once(&mut self, total: &Money) {
        let of_kind = |kind| self.ledger().iter().filter(move |entry| entry.kind == kind);
        let charges: Vec<&Money> = of_kind(EntryKind::Charge).map(|entry| &entry.money).collect();
        let refunded = of_kind(EntryKind::Refund).next().is_some();
        match charges[..] {
            [] => self.report(Fault::NotCharged, "is CONFIRMED, and was never charged".into()),
            [_] if refunded => self.report(Fault::NotCharged, "is CONFIRMED, and was refunded".into()),
            [charge] if charge == total => {}
            [charge] => self.report(Fault::WrongAmount, format!("was charged {charge}, and costs {total}")),
            _ => self.report(Fault::ChargedTwice, format!("was charged {} times", charges.len())),
        }
    }

    fn check_sold(&mut self) {
        let ordered = quantities(&self.order.items);
        let problem = match self.books.reservations.get(&self.id) {
            None => "no stock was reserved".into(),
            Some(found) if found.state != "sold" => format!("its stock is {}", found.state),
            Some(found) if quantities(&found.items) == ordered => return,
            Some(found) => format!("was sold {:?} in place of {ordered:?}", quantities(&found.items)),
        };
        self.report(Fault::StockNotSold, format!("is CONFIRMED, and {problem}"));
    }

    fn check_undone(&mut self, status: &str) {
        let net = net(self.ledger());
        if net != 0 {
            self.report(Fault::MoneyNotReturned, format!("is {status}, with a net charge of {net}"));
        }
        if let Some(found) = self.books.reservations.get(&self.id).filter(|found| found.state != "released") {
            self.report(Fault::StockNotReleased, format!("is {status}, and its stock is {}", found.state));
        }
    }

    fn check_cancel(&mut self, ending: Ending, shown_refused: bool) {
        let problem = match (self.cancel, ending == Ending::Confirmed, shown_refused) {
            (Some(CancelAnswer::Taken), true, false) => "its cancel was taken and never refused",
            (Some(CancelAnswer::TooLate), false, _) | (_, false, true) => "its cancel was refused",
            _ => return,
        };
        self.report(Fault::CancelMisanswered, format!("is {}, and {problem}", ending.status()));
    }

    fn check_holds(&mut self) {
        let mut standing = BTreeMap::new();
        for Entry { kind, key, hold, money, .. } in self.ledger() {
            match (kind, hold) {
                (EntryKind::Hold, _) => standing.insert(key, money),
                (EntryKind::Release, _) => standing.remove(key),
                (EntryKind::Charge, Some(hold)) => standing.remove(hold),
                _ => None,
            };
        }
        for (key, money) in standing {
            self.report(Fault::FundsStillHeld, format!("has ended, and {money} is held under {key}"));
        }
    }

    /// A sum of zero is not enough: one charge may stand while another is returned twice.
    fn check_refunds(&mut self) {
        let mut standing = BTreeMap::new();
        for Entry { kind, key, money, .. } in self.ledger() {
            match kind {
                EntryKind::Charge => drop(standing.insert(key, money)),
                EntryKind::Refund if standing.remove(key) != Some(money) => {
                    let detail = format!("was refunded {money}, and no such charge stood under {key}");
                    self.report(Fault::WrongRefund, detail);
                }
                _ => {}
            }
        }
    }

    fn check_payments_match_ledger(&mut self) {
        let refunds = self.ledger().iter().filter(|entry| entry.kind == EntryKind::Refund);
        let refunded = refunds.map(|entry| entry.money.amount).sum();
        for (state, entered) in [("captured", net(self.ledger())), ("refunded", refunded)] {
            let payments = self.books.payments.get(&self.id).into_iter().flatten();
            let recorded: i64 = payments.filter(|it| it.state == state).map(|it| it.money.amount).sum();
            if recorded != entered {
                let detail =
                    format!("has {recorded} {state} in the payment database, and {entered} in the ledger");
                self.report(Fault::PaymentsDisagree, detail);
            }
        }
    }

    fn ledger(&self) -> &'a [Entry] {
        self.books.ledger.get(&self.id).map_or(&[], Vec::as_slice)
    }

    fn report(&mut self, fault: Fault, detail: String) {
        self.findings.push(Finding { subject: Subject::Order(self.id), fault, detail });
    }
}

fn check_stock(row: StockRow, supply: i64, confirmed: i64) -> impl Iterator<Item = (Fault, String)> {
    let StockRow { on_hand, held, sold } = row;
    let checks = [
        (on_hand.min(held).min(sold) >= 0, Fault::StockNegative, "none may be negative".into()),
        (held <= 0, Fault::StockNotReleased, "none should be held".into()),
        (on_hand + held + sold == supply, Fault::StockDoesNotAddUp, format!("{supply} were supplied")),
        (sold == confirmed, Fault::StockDoesNotAddUp, format!("confirmed orders took {confirmed}")),
    ];
    let failed = checks.into_iter().filter(|(holds, ..)| !holds);
    failed.map(move |(_, fault, but)| {
        (fault, format!("has {on_hand} on hand, {held} held and {sold} sold, but {but}"))
    })
}

fn strays(known: &BTreeSet<&i64>, catalogue: &Catalogue, books: &Books) -> Vec<Finding> {
    let ids = (books.orders.keys().map(|id| (id, "orders database")))
        .chain(books.reservations.keys().map(|id| (id, "inventory database")))
        .chain(books.payments.keys().map(|id| (id, "payment database")))
        .chain(books.ledger.keys().map(|id| (id, "ledger")))
        .filter(|(id, _)| !known.contains(id))
        .map(|(id, book)| (Subject::Order(*id), format!("is in the {book}, and was never accepted")));
    let skus = books.stock.keys().filter(|sku| !catalogue.contains_key(*sku));
    let skus = skus.map(|sku| (Subject::Sku(sku.clone()), "is stocked, and was never supplied".into()));
    ids.chain(skus).map(|(subject, detail)| Finding { subject, fault: Fault::Stray, detail }).collect()
}

fn net(entries: &[Entry]) -> i64 {
    let signed = |entry: &Entry| match entry.kind {
        EntryKind::Charge => entry.money.amount,
        EntryKind::Refund => -entry.money.amount,
        EntryKind::Decline | EntryKind::Pending | EntryKind::Void | EntryKind::Hold | EntryKind::Release => 0,
    };
    entries.iter().map(signed).sum()
}

fn quantities<'a>(lines: impl IntoIterator<Item = &'a Line>) -> BTreeMap<&'a str, i64> {
    let mut sums = BTreeMap::new();
    lines.into_iter().for_each(|line| *sums.entry(line.sku.as_str()).or_default() += line.qty);
    sums
}

impl Audit {
    pub fn is_clean(&self) -> bool {
        self.findings.is_empty()
    }

    /// How many accepted orders ended so.
    pub fn ended(&self, ending: Ending) -> usize {
        self.endings.get(&ending).copied().unwrap_or(0)
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [confirmed, rejected, cancelled] = Ending::ALL.map(|ending| self.ended(ending));
        let verdict = if self.is_clean() { "is clean" } else { "FAILED" };
        write!(
            out,
            "The audit {verdict}: {confirmed} confirmed, {rejected} rejected, {cancelled} cancelled."
        )?;
        for finding in self.findings.iter().take(SHOWN_FINDINGS) {
            write!(out, "\n  {finding}")?;
        }
        match self.findings.len().saturating_sub(SHOWN_FINDINGS) {
            0 => Ok(()),
            more => write!(out, "\n  and {more} more"),
        }
    }
}

impl fmt::Display for Money {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.amount, self.currency)
    }
}
