//! Making a copy of a kept database as young as on the day it was written, so that what waited then still waits.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use rusqlite::Connection;
use serde_json::Value;

use super::{strings, tables};
use crate::harness::now;

/// A moment is stored as milliseconds since 1970. No count in a kept database comes near this one, of 2001.
const EARLIEST: i64 = 1_000_000_000_000;

/// Moves every moment on by the database's age, which it returns.
pub fn bring_forward(file: &Path) -> SignedDuration {
    let database = Connection::open(file).unwrap();
    let written: i64 = database.query_row("SELECT max(due_at) FROM runs", [], |row| row.get(0)).unwrap();
    let millis = now().as_millisecond() - written;
    let age = SignedDuration::from_millis(millis);
    for table in tables(&database) {
        for column in strings(&database, &format!("SELECT name FROM pragma_table_info('{table}')")) {
            let (set, it) = (format!("UPDATE {table} SET \"{column}\""), format!("\"{column}\""));
            let numbers = format!("{set} = {it} + ? WHERE typeof({it}) = 'integer' AND {it} > {EARLIEST}");
            database.execute(&numbers, [millis]).unwrap();
            for text in strings(&database, &format!("SELECT {it} FROM {table} WHERE typeof({it}) = 'text'")) {
                let Ok(old) = text.parse::<Value>() else { continue };
                let mut new = old.clone();
                move_in(&mut new, age);
                if new != old {
                    database.execute(&format!("{set} = ? WHERE {it} = ?"), [new.to_string(), text]).unwrap();
                }
            }
        }
    }
    age
}

/// Moves on each string that is a moment.
pub fn move_in(value: &mut Value, age: SignedDuration) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| move_in(field, age)),
        Value::Array(items) => items.iter_mut().for_each(|item| move_in(item, age)),
        Value::String(text) if let Ok(moment) = text.parse::<Timestamp>() => *text = (moment + age).to_string(),
        _ => {}
    }
}
