//! What a failed `git push` or `git fetch` has said, and what would cure it.

use crate::model::fault::Fault;
use crate::model::text::one_line;

const WRITE: &str = "the token, or git's own login, lacks the permission \"Contents: write\" for that repository";
const CURES: [(&[&str], &str); 6] = [
    (&["couldn't find remote ref"], "set `base` in `pr` to a branch of that remote, such as \"main\", or leave it out"),
    (
        &["create or update workflow", "`workflow` scope", "`workflows` permission"],
        "it changes .github/workflows, which takes the permission \"Workflows: write\" (`workflow`, for a classic token)",
    ),
    (&["gh009", "push protection", "cannot contain secrets"], "GitHub finds a secret in its commits; take that out"),
    (
        &["gh006", "gh013", "protected branch", "repository rule"],
        "that branch is protected; exempt loopd/** from the rule, or give this user the permission to bypass it",
    ),
    (&["permission to", "write access", "error: 403", "not accessible", "read only", "repository not found"], WRITE),
    (
        &["authentication failed", "could not read username", "permission denied", "host key verification"],
        "git has no login for that remote; give it a key, or set GITHUB_TOKEN to a token with \"Contents: write\"",
    ),
];
#[rustfmt::skip]
const PASSING: [&str; 11] = [
    "could not resolve", "timed out", "connection refused", "connection reset", "failed to connect", "unreachable",
    "hung up", "error: 5", "internal server error", "fetch first", "cannot lock ref",
];

/// `doing` is such as "push loopd/fix/3 to origin".
pub fn of_git(doing: &str, said: &str) -> Fault {
    let lower = said.to_lowercase();
    let has = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
    let telling = said.lines().filter(|line| !line.starts_with("To ") && !line.starts_with("hint:"));
    let fault = Fault::failed(format!("git cannot {doing}: {}", one_line(&telling.collect::<Vec<_>>().join(" "), 400)));
    match CURES.iter().find(|(signs, _)| has(signs)) {
        Some((_, cure)) => fault.fix(*cure),
        None => Fault { may_pass: has(&PASSING), ..fault },
    }
}
