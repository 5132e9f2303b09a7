//! Agent profiles and `env` tables, of a routine or of `config.toml`.

use strum::VariantNames;

use super::env_file::is_variable_name;
use super::paths::Paths;
use super::table::{Keys, Value};
use crate::model::agent::{AgentChoice, AgentKind, Env, Meter, Profile};
use crate::model::fault::Diagnostic;
use crate::model::text::quoted;
use crate::model::tool::ToolName;

const MAX_FALLBACKS: usize = 8;
const KEYS: Keys = Keys {
    known: &["kind", "command", "args", "model", "base_url", "api_key_env", "env", "meter", "allow", "send_login"],
    misplaced: &[(
        &["env_file", "default_agent", "fallback"],
        "move it above the first [table] line: a table takes every key below it",
    )],
};

pub fn choice(value: Value<'_>, paths: Paths<'_>) -> Result<AgentChoice, Diagnostic> {
    if value.is_table() {
        Ok(AgentChoice::Inline(Box::new(profile(value, paths)?)))
    } else {
        value.trimmed().map(AgentChoice::Named)
    }
}

pub fn fallback(value: Value<'_>, paths: Paths<'_>) -> Result<Vec<AgentChoice>, Diagnostic> {
    let items = value.items();
    if let Some(item) = items.get(MAX_FALLBACKS) {
        return Err(item.diagnostic(format!("`fallback` has over {MAX_FALLBACKS} agents"), "list fewer"));
    }
    items.into_iter().map(|item| choice(item, paths).map_err(|diagnostic| diagnostic.at(item.span()))).collect()
}

pub fn profile(value: Value<'_>, paths: Paths<'_>) -> Result<Profile, Diagnostic> {
    let table = value.table(&KEYS)?;
    let named = value.key.to_lowercase().parse().ok().filter(|kind: &AgentKind| !kind.is_any_program());
    let Some(kind) = table.read("kind", Value::choice)?.or(named) else {
        let fix = format!("add kind = \"{}\"", AgentKind::VARIANTS.join("\" or \""));
        return Err(value.diagnostic("this agent has no `kind`", fix));
    };
    let words = |key| table.get(key).map(Value::items).unwrap_or_default();
    let texts = |words: &[Value<'_>]| words.iter().map(|word| word.scalar()).collect::<Result<Vec<_>, _>>();
    let (program, leading_args) = match (words("command").split_first(), kind) {
        (Some((program, _)), _) if kind.is_built_in() => {
            return Err(
                program.diagnostic(format!("the `{kind}` agent is built in, and runs no `command`"), "remove it")
            );
        }
        (Some((program, rest)), _) => (paths.program(*program)?, texts(rest)?),
        (None, _) if kind.is_any_program() => {
            return Err(value.diagnostic("this agent names no program", "add command = [\"prog\", \"arg\"]"));
        }
        (None, _) => (kind.to_string(), Vec::new()),
    };
    let meter = table.read("meter", meter)?.flatten();
    if kind.is_any_program() && meter == Some(Meter::Proxy) && table.get("base_url").is_none() {
        let diagnostic =
            Diagnostic::new("the proxy has nowhere to send this agent's calls", "add base_url = \"https://…\"");
        return Err(diagnostic.at(table.get("meter").map(Value::span)));
    }
    let send_login = |value: Value<'_>| match value.flag()? {
        true if kind != AgentKind::Codex => {
            Err(value.diagnostic("only Codex holds its login back", "remove this line"))
        }
        sends => Ok(sends),
    };
    Ok(Profile {
        allow: table.read("allow", allow)?.unwrap_or_default(),
        send_login: table.read("send_login", send_login)?.unwrap_or(false),
        kind,
        program,
        leading_args,
        args: texts(&words("args"))?,
        model: table.read("model", Value::trimmed)?,
        base_url: table.read("base_url", base_url)?,
        meter,
        api_key_env: table.read("api_key_env", variable_name)?,
        env: table.read("env", env)?.unwrap_or_default(),
    })
}

pub fn allow(value: Value<'_>) -> Result<Vec<ToolName>, Diagnostic> {
    let entry = |item: Value<'_>| item.trimmed()?.parse().map_err(|diagnostic: Diagnostic| diagnostic.at(item.span()));
    value.items().into_iter().map(entry).collect()
}

fn meter(value: Value<'_>) -> Result<Option<Meter>, Diagnostic> {
    if value.is_word("auto") {
        return Ok(None);
    }
    value
        .choice()
        .map(Some)
        .map_err(|diagnostic| value.diagnostic(diagnostic.cause, "write \"auto\", \"proxy\" or \"stream\""))
}

/// Paths are added to it, so it has to end in one.
fn base_url(value: Value<'_>) -> Result<String, Diagnostic> {
    Some(web_address(value)?).filter(|url| !url.contains(['?', '#'])).ok_or_else(|| {
        value.diagnostic(
            "`base_url` cannot have a `?` or `#` part",
            "end it with its path; a key goes through `api_key_env`",
        )
    })
}

/// The message does not quote it, as it may be the secret itself.
pub fn variable_name(value: Value<'_>) -> Result<String, Diagnostic> {
    Some(value.trimmed()?).filter(|name| is_variable_name(name)).ok_or_else(|| {
        value.diagnostic(
            format!("`{}` is not a variable's name", value.key),
            "name the variable, and put its value in an `env_file`",
        )
    })
}

pub fn web_address(value: Value<'_>) -> Result<String, Diagnostic> {
    let text = value.trimmed()?;
    match url::Url::parse(&text) {
        Ok(url) if url.password().is_some() => Err(value.diagnostic(
            "this address holds a password, which would reach the logs and the database",
            "keep it in an `env_file`, and use it from a shell check or through `api_key_env`",
        )),
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(text),
        _ => {
            Err(value
                .diagnostic(format!("{} is not a web address", quoted(&text)), "start it with http:// or https://"))
        }
    }
}

pub fn env(value: Value<'_>) -> Result<Env, Diagnostic> {
    let variable = |entry: Value<'_>| {
        if !is_variable_name(entry.key) {
            let fix = "use letters, digits and `_`, with no digit first";
            return Err(entry.diagnostic(format!("{} is not a variable's name", quoted(entry.key)), fix));
        }
        Ok((entry.key.to_owned(), entry.scalar()?))
    };
    value.map()?.values().map(variable).collect()
}
