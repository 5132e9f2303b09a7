//! The schema of a routine's `sandbox`.

use serde_json::Value;

use super::{like, list, table, text};

pub fn sandbox() -> Value {
    table([
        ("writable", list(text()), "More places that it may write"),
        ("readable", list(text()), "All that it may read of your home, beside its folder and its agent's state"),
        (
            "network",
            list(like(&["example.org", "*.example.org", "localhost:5432"])),
            "All the hosts that it may reach, beside its model",
        ),
    ])
}
