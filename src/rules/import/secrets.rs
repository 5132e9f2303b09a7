//! Taking the secrets out of a job: those that are known, and those that their shape or the word before them gives away.

use serde_json::Value;

use super::fields::Read;
use crate::model::fault::Diagnostic;
use crate::model::text::listed;
use crate::rules::mask::Secrets;
use crate::rules::routine::env_file::looks_secret;

pub const MARK: &str = "[secret]";
const PREFIXES: &str = "sk- sk_ rk_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xox xapp- AKIA ASIA AIza ya29. eyJ hf_ \
    npm_ pypi- gsk_ xai- tvly- ntn_ lin_api_ whsec_ SG.";
/// Password, key and token.
const CHINESE_LABELS: [&str; 3] = ["密码", "密钥", "令牌"];
/// A variable's value of this length is a secret wherever else it stands, whatever the variable is called.
const TELLING: usize = 12;

pub struct Scrubber(Secrets);

impl Scrubber {
    pub fn new(job: &Value, known: &[String]) -> Read<Self> {
        let env = job["payload"]["env"].as_object().into_iter().flatten();
        let values =
            env.filter_map(|(name, value)| value.as_str().filter(|it| looks_secret(name) || it.len() >= TELLING));
        let hook = job["delivery"]["to"].as_str().filter(|to| to.contains("://"));
        let secrets = Secrets::new(values.chain(hook).map(str::to_owned).chain(known.iter().cloned()));
        secrets.map(Self).map_err(|_| Diagnostic::new("its secrets are too long to look for", "write it by hand"))
    }

    pub fn value(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.text("", &text).into(),
            Value::Object(entries) => {
                entries.into_iter().map(|(key, it)| (self.text("", &key), self.value(it))).collect()
            }
            Value::Array(items) => {
                // In a command's words, a flag tells of the next one.
                let mut before = String::new();
                let item = |item| match item {
                    Value::String(text) => {
                        let clean = self.text(&before, &text);
                        before = text;
                        clean.into()
                    }
                    other => self.value(other),
                };
                items.into_iter().map(item).collect()
            }
            other => other,
        }
    }

    fn text(&self, before: &str, text: &str) -> String {
        if is_flag(before) && names_secret(before) && !text.starts_with(['-', '$']) {
            return MARK.to_owned();
        }
        let text = without_private_keys(&self.0.mask(text));
        let is_gap = |c: char| c.is_whitespace() || "\"'`<>(),;\\{}*".contains(c) || !c.is_ascii();
        let (mut clean, mut lead, mut rest) = (String::new(), Lead::after(before, Lead::Nothing), &*text);
        let has_mysql = text.contains("mysql");
        while let Some(piece) = rest.split_inclusive(is_gap).next() {
            let word = piece.trim_end_matches(is_gap);
            clean += &match word {
                _ if lead.gives_away(word) => MARK.to_owned(),
                _ if has_mysql && word.strip_prefix("-p").is_some_and(is_value) => format!("-p{MARK}"),
                _ => scrubbed(word),
            };
            clean += &piece[word.len()..];
            rest = &rest[piece.len()..];
            lead =
                if CHINESE_LABELS.iter().any(|it| clean.ends_with(it)) { Lead::Label } else { Lead::after(word, lead) };
            // A value in quotes may have spaces.
            let quote = piece.chars().last().filter(|c| lead == Lead::Setting && "\"'".contains(*c));
            let inside = quote.and_then(|quote| rest.split_once(quote)).map(|(inside, _)| inside);
            if let Some(inside) = inside.filter(|it| is_value(it) && !it.starts_with(' ') && !it.contains('\n')) {
                clean += MARK;
                (rest, lead) = (&rest[inside.len()..], Lead::Nothing);
            }
        }
        clean
    }
}

/// What the words so far say of the next.
#[derive(Clone, Copy, PartialEq)]
enum Lead {
    Nothing,
    /// `token`, `password is`: prose goes on with ordinary words too.
    Mention,
    /// `password:`, `Bearer`.
    Label,
    /// `--token`, `PASSWORD=`.
    Setting,
    /// curl's `-u`.
    Login,
    /// Whose `-p` takes a password.
    Sshpass,
}

impl Lead {
    fn after(word: &str, lead: Self) -> Self {
        match word {
            "" | "is" => lead,
            ":" | "=" if lead == Self::Mention => Self::Label,
            "-u" | "--user" => Self::Login,
            "sshpass" => Self::Sshpass,
            "-p" if lead == Self::Sshpass => Self::Setting,
            "Bearer" | "bearer" => Self::Label,
            "Basic" if lead == Self::Label => Self::Label,
            _ if listed("password: passwd:", &word.to_lowercase()) => Self::Setting,
            _ if !names_secret(word.trim_end_matches([':', '='])) => Self::Nothing,
            _ if is_flag(word) || word.ends_with('=') => Self::Setting,
            _ if word.ends_with(':') => Self::Label,
            _ => Self::Mention,
        }
    }

    fn gives_away(self, word: &str) -> bool {
        let has_digit = word.contains(|c: char| c.is_ascii_digit());
        let is_mixed = word.chars().skip(1).any(char::is_uppercase) && word.contains(char::is_lowercase);
        // As in "key PROJ-1234" and "key 2026-Q1".
        let is_short_name = word.len() < 16 && word.contains(['-', '.']) && !word.ends_with('.');
        is_value(word)
            && !(self == Self::Mention && is_short_name)
            && match self {
                Self::Nothing | Self::Sshpass => false,
                Self::Mention => {
                    word.len() >= 7 && has_digit && word.contains(char::is_alphabetic) && !word.contains('/')
                }
                Self::Label => word.len() >= 6 && (has_digit || is_mixed) || word.len() >= 16,
                Self::Setting => true,
                Self::Login => word.split_once(':').is_some_and(|(_, it)| is_value(it)),
            }
    }
}

fn is_flag(word: &str) -> bool {
    word.starts_with('-') && !word.contains([' ', '='])
}

/// Not a variable, a path or a flag, which only say where a secret is.
fn is_value(word: &str) -> bool {
    word.len() >= 4 && !word.starts_with(['$', '/', '~', '-']) && !word.starts_with("./") && !word.contains(MARK)
}

fn names_secret(name: &str) -> bool {
    let name = name.trim_start_matches('-').replace('-', "_").to_lowercase();
    let last = name.rsplit('_').next().unwrap_or_default();
    let is_secret = looks_secret(&name)
        || listed("key auth authorization sig signature appid", &name)
        || listed("pass pgpass pwd passphrase pat credentials", last);
    is_secret && !name.starts_with('$') && !name.starts_with("max_")
}

/// One word, which may be an address or hold `name=value` pairs.
fn scrubbed(word: &str) -> String {
    if let Some((scheme, rest)) = word.split_once("://") {
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let is_hook = ["hook", "hc-ping.", "ntfy.", "api.day.app"].iter().any(|sign| host.contains(sign))
            || path.split(['/', '?']).any(|part| listed("hook hooks webhook webhooks webhook-test", part));
        let is_opaque = |part: &str| part.len() >= 8 && part.contains(|c: char| c.is_ascii_digit() || c.is_uppercase());
        if is_hook && host != "github.com" && (host.starts_with("hooks.") || path.split('/').any(is_opaque)) {
            return MARK.to_owned();
        }
        if let Some((token, _)) = host.rsplit_once('@').filter(|(it, _)| it.len() >= 20 && !it.contains([':', '$'])) {
            return format!("{scheme}://{MARK}{}", pairs(&rest[token.len()..]));
        }
        let login = host.rsplit_once('@').and_then(|(login, _)| Some((login, login.split_once(':')?)));
        if let Some((login, (user, _))) = login.filter(|(_, (_, password))| !password.starts_with('$')) {
            return format!("{scheme}://{}:{MARK}{}", without_tokens(user), pairs(&rest[login.len()..]));
        }
    }
    pairs(word)
}

fn pairs(word: &str) -> String {
    let pair = |piece: &str| {
        let pair = piece.trim_end_matches(['?', '&']);
        let marks = pair.match_indices(['=', ':']).map(|(at, _)| at).take(4);
        let is_secret = |at: &usize| {
            let name = pair[..*at].rsplit(['=', ':']).next().unwrap_or_default();
            let lead = if pair[*at..].starts_with('=') && !name.eq_ignore_ascii_case("key") {
                Lead::Setting
            } else {
                Lead::Label
            };
            names_secret(name) && lead.gives_away(&pair[at + 1..])
        };
        match marks.into_iter().find(is_secret) {
            Some(at) => format!("{}{MARK}{}", without_tokens(&pair[..=at]), &piece[pair.len()..]),
            None => without_tokens(piece),
        }
    };
    word.split_inclusive(['?', '&']).map(pair).collect()
}

fn without_tokens(text: &str) -> String {
    let is_gap = |c: char| !c.is_ascii_alphanumeric() && !"-_.+".contains(c);
    let mut clean = String::new();
    for piece in text.split_inclusive(is_gap) {
        let run = piece.trim_end_matches(is_gap).trim_end_matches('.');
        let count = |is: fn(&u8) -> bool| run.bytes().filter(is).count();
        let (digits, capitals, small) =
            (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase), count(u8::is_ascii_lowercase));
        let is_issued =
            run.len() >= 16 && digits + capitals > 0 && PREFIXES.split_whitespace().any(|it| run.starts_with(it));
        // What follows these names a document, and opens none.
        let is_document = clean.ends_with("/d/") || clean.ends_with("/folders/");
        let is_random = run.len() >= 32 && digits >= 2 && capitals >= 7 && small >= 7 && !is_document;
        clean += if is_issued || is_random { MARK } else { run };
        clean += &piece[run.len()..];
    }
    clean
}

fn without_private_keys(text: &str) -> String {
    let mut parts = text.split("-----BEGIN ");
    let mut clean = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        if part.split("-----").next().is_some_and(|kind| kind.contains("PRIVATE KEY")) {
            let after = part.split_once("-----END ").and_then(|(_, end)| end.split_once("-----"));
            clean.extend([MARK, after.map_or("", |(_, rest)| rest)]);
        } else {
            clean.extend(["-----BEGIN ", part]);
        }
    }
    clean
}
