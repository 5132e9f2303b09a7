//! The schema of a routine's `sandbox`.

use serde_json::Value;

use super::{list, table, text};

pub fn sandbox() -> Value {
    table([("writable", list(text()), "More places that it may write")])
}
