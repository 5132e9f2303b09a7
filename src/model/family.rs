//! What a model's name tells of it. Names are matched by their make and version, so a new release needs no entry.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Claude,
    Gpt(Version),
    /// OpenAI's o1, o3 and o4.
    OSeries,
    Gemini(Version),
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u32, u32);

impl Version {
    fn at_start_of(text: &str) -> Option<Self> {
        let digits = text.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
        let (major, minor) = digits.split_once('.').unwrap_or((digits, "0"));
        Some(Self(major.parse().ok()?, minor.parse().ok()?))
    }
}

/// Without the `provider/` that a gateway puts before it.
pub fn bare(model: &str) -> &str {
    model.rsplit('/').next().unwrap_or(model)
}

impl Family {
    pub fn of(model: &str) -> Self {
        let name = bare(model).to_lowercase();
        let version = |make| name.strip_prefix(make).and_then(Version::at_start_of);
        let by_version = version("gpt-").map(Self::Gpt).or(version("gemini-").map(Self::Gemini));
        match by_version {
            Some(family) => family,
            None if name.starts_with("claude-") => Self::Claude,
            None if version("o").is_some() => Self::OSeries,
            None => Self::Other,
        }
    }

    /// The most tokens that one reply can have, where that is known to be plenty.
    pub fn most_output(self) -> Option<u64> {
        match self {
            Self::Gpt(version) if version >= Version(5, 0) => Some(128_000),
            Self::OSeries => Some(100_000),
            Self::Gemini(version) if version >= Version(2, 5) => Some(65_536),
            _ => None,
        }
    }
}

/// Whether OpenAI refuses this model its tools in Chat Completions. Those from GPT-5.5 on reason by default, which that
/// API does not allow beside tools, and the `pro` and `codex` models are not served there at all.
pub fn needs_responses(model: &str) -> bool {
    let is_special = model.to_lowercase().split('-').any(|word| matches!(word, "pro" | "codex"));
    match Family::of(model) {
        Family::Gpt(version) => version >= Version(5, 5) || is_special,
        Family::OSeries => is_special,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_the_longest_reply_and_the_api() {
        for (model, most, responses) in [
            ("gpt-6.3-astra", Some(128_000), true),
            ("openai/GPT-7", Some(128_000), true),
            ("gpt-5.10", Some(128_000), true),
            ("gpt-5.4-mini", Some(128_000), false),
            ("gpt-5.3-codex", Some(128_000), true),
            ("o3-pro", Some(100_000), true),
            ("gemini-3.1-pro-preview", Some(65_536), false),
            ("gpt-4o", None, false),
            ("gpt-oss-120b", None, false),
            ("olmo-3", None, false),
            ("deepseek-v4-pro", None, false),
        ] {
            assert_eq!((Family::of(model).most_output(), needs_responses(model)), (most, responses), "{model}");
        }
    }
}
