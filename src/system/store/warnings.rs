//! What the owner has been warned of, so that each thing is said once.

use jiff::civil::Date;
use rusqlite::params;

use super::sql::Db;
use crate::model::agent::LoginKey;
use crate::model::fault::Result;
use crate::model::id::{Revision, RoutineName};
use crate::model::limit::{Limit, Scope};
use crate::model::quota::{Ceiling, QuotaWindow};
use crate::rules::budget;
use crate::rules::quota::{Bar, Reached};

/// Goes up with each release that reads some checklists in another way.
const READING: i64 = 2;

#[derive(Clone, Copy)]
pub enum Once<'a> {
    /// A limit is nearly spent on this day: once in each of its windows. One that has been changed is a new one.
    NearlySpent(&'a RoutineName, Limit, Date),
    /// This model is counted at an assumed price.
    AssumedPrice(&'a str),
    /// A tool was denied, and this would allow it: once for each revision.
    Denial(&'a RoutineName, Revision, &'a str),
    /// A login has reached a quota. A fixed share of the week, and overage, are told again in each later window.
    Quota(&'a LoginKey, Bar),
    /// How this version reads a routine's checklist. `check` and `add` tell that of a new routine.
    Reading(&'a RoutineName),
}

impl Db<'_> {
    /// Takes note of it too.
    pub fn is_first_telling(self, what: Once<'_>) -> Result<bool> {
        let (routine, key, since, amount) = match what {
            Once::NearlySpent(routine, limit, today) => (
                Some(routine).filter(|_| limit.scope != Scope::All),
                limit.unit.key(limit.window),
                budget::days(limit.window, today).map(|days| days.start().to_string()).unwrap_or_default(),
                limit.amount.count().cast_signed(),
            ),
            Once::Reading(routine) => (Some(routine), "reading".to_owned(), String::new(), READING),
            Once::AssumedPrice(model) => (None, format!("price {model}"), String::new(), 0),
            Once::Quota(login, Bar { limit, until }) => {
                let day = until.strftime("%F").to_string();
                let (what, since) = match limit {
                    Reached::Overage => ("overage".to_owned(), day),
                    Reached::Share(QuotaWindow::Week, Ceiling::At(share), _) => (format!("week {share}"), day),
                    Reached::Share(window, ceiling, _) => (format!("{window} {ceiling}"), String::new()),
                };
                (None, format!("quota {} {what}", login.0), since, 0)
            }
            Once::Denial(routine, revision, remedy) => {
                (Some(routine), format!("denied {remedy}"), String::new(), revision.0.into())
            }
        };
        let sql = "INSERT INTO warned (routine, key, since, amount) VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE \
                   SET since = excluded.since, amount = excluded.amount \
                   WHERE since <> excluded.since OR amount <> excluded.amount";
        Ok(self.change(sql, params![routine.map_or("", RoutineName::as_str), key, since, amount])? > 0)
    }
}
