//! Which repository a git remote's address names.

use crate::model::proposal::Hosted;
use crate::model::pull::GITHUB;

/// A path on this machine has no host. It is taken for a mirror of GitHub's `owner/repo` of the same name.
pub fn hosted(address: &str) -> Option<Hosted> {
    let address = address.trim().to_lowercase();
    let (authority, path) = match (address.split_once("://"), address.split_once(':')) {
        (Some((_, rest)), _) => rest.split_once('/')?,
        (None, Some((authority, path))) if !authority.contains('/') => (authority, path),
        _ => ("", &*address),
    };
    let host = authority.rsplit('@').next()?.split(':').next()?;
    let mut parts = path.trim_end_matches('/').trim_end_matches(".git").rsplit('/');
    let (repo, owner) = (parts.next()?, parts.next()?);
    // A name with no dot is an alias of ssh's config.
    let host = if !host.contains('.') || host.ends_with(".github.com") || host.starts_with("github.com-") {
        GITHUB
    } else {
        host
    };
    (is_plain(owner) && is_plain(repo)).then(|| Hosted { host: host.to_owned(), repository: format!("{owner}/{repo}") })
}

/// Fit to be a part of a URL's path as it is.
pub fn is_plain(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    (1..=100).contains(&name.len()) && name.chars().all(allowed) && !name.trim_matches('.').is_empty()
}
