use std::collections::BTreeSet;

use jiff::tz::TimeZone;

use super::*;
use crate::model::fault::Fault;
use crate::rules::routine::{self, tests::snapshot};

/// The keys that a reader names when it refuses one that is like none of them.
fn known(fault: Fault) -> BTreeSet<String> {
    let fix = fault.fix.as_deref().and_then(|fix| fix.strip_prefix("the keys here are "));
    fix.unwrap_or_else(|| panic!("{fault}")).split(", ").map(str::to_owned).collect()
}

/// Each table under `shape`, with the dotted key that leads to it.
fn tables(root: &Value, shape: &Value, path: &str, found: &mut Vec<(String, BTreeSet<String>)>) {
    let mut into = |shape: &Value, key: &str| tables(root, shape, &format!("{path}{key}"), found);
    shape["$ref"].as_str().iter().filter(|_| path.len() < 20).for_each(|to| into(root.pointer(&to[1..]).unwrap(), ""));
    ["anyOf", "allOf"].iter().filter_map(|key| shape[key].as_array()).flatten().for_each(|part| into(part, ""));
    Some(&shape["additionalProperties"]).iter().filter(|it| it.is_object()).for_each(|value| into(value, "name."));
    if let Some(keys) = shape["properties"].as_object() {
        keys.iter().for_each(|(key, value)| into(value, &format!("{key}.")));
        found.push((path.to_owned(), keys.keys().cloned().collect()));
    }
}

#[test]
fn each_table_has_exactly_the_keys_that_are_read() {
    let (mut of_routine, mut of_config) = (Vec::new(), Vec::new());
    tables(&routine(), &routine(), "", &mut of_routine);
    tables(&config(), &config(), "", &mut of_config);
    assert!(of_routine.len() > 15 && of_config.len() == 9);
    // A child's budget is read as any other, and then refused its wider windows.
    for (path, keys) in of_routine.into_iter().filter(|(path, _)| path != "each.budget.") {
        let judge = path.strip_suffix("agent.").filter(|it| it.contains("when.") || it.contains("until."));
        let judge = judge.map(|check| format!("{check}judge = 'j'")).unwrap_or_default();
        let text = format!(
            "prompt = 'p'\n{path}qqqq = 1\n{judge}\n{}",
            if path.contains("plan.agent") { "loop.plan.spec = 's'" } else { "" }
        );
        assert_eq!(known(routine::parse(&snapshot(&text)).unwrap_err()), keys, "{path}");
    }
    for (path, keys) in of_config {
        let text = format!("{path}qqqq = 1\ntemporal.address = 'localhost'");
        let fault = routine::config::parse("/c".as_ref(), &text, None, TimeZone::UTC).unwrap_err();
        assert_eq!(known(fault), keys, "{path}");
    }
}
