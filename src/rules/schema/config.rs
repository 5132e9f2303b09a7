//! The schema of `config.toml`.

use serde_json::{Value, json};
use strum::VariantNames;

use super::{
    agent_name, budget, count, document, either, flag, like, list, map, period, profile, scalar, table, text, words,
};
use crate::model::limit::Window;
use crate::model::notice::ChannelKind;

pub fn config() -> Value {
    let rate = |key, meaning| (key, json!({ "type": ["number", "string"] }), meaning);
    let price = table([
        rate("input", "Dollars for a million fresh input tokens"),
        rate("output", "Dollars for a million output tokens"),
        rate("cache_read", "For cache reads. Default: as input"),
        rate("cache_write", "For cache writes. Default: as input"),
        rate("cache_write_1h", "For cache writes that last an hour. Default: as cache_write"),
    ]);
    let channel = table([
        ("kind", words(ChannelKind::VARIANTS), "The service"),
        ("url", text(), "Its address"),
        ("url_env", text(), "The variable that holds its address"),
        ("token_env", text(), "The variable that holds its token"),
        ("chat_id", scalar(), "Telegram's chat, or the channel of a Slack bot"),
        ("answers", flag(), "Buttons and typed replies count. For Telegram, ntfy and Slack"),
        ("users", list(scalar()), "The ids of those who may answer"),
        ("reply_url", text(), "ntfy's second topic, for answers"),
        ("reply_url_env", text(), "The variable that holds that topic"),
        ("app_token_env", text(), "The variable that holds a Slack app's token, for Socket Mode"),
        ("command", list(scalar()), "A program that gets each message as JSON on its input"),
    ]);
    let tls = table([
        ("ca", text(), "A file with the certificate that signed the server's"),
        ("cert", text(), "A file with this machine's certificate"),
        ("key", text(), "A file with its key"),
        ("server_name", text(), "The name in the server's certificate"),
    ]);
    let temporal = table([
        ("address", like(&["localhost:7233"]), "Its host and port"),
        ("namespace", text(), "Default: default"),
        ("tls", either(flag(), tls), "Default: on with an API key"),
        ("api_key_env", text(), "The variable that holds its API key"),
        ("lost_after", period(), "How long a worker may be silent. Default: 2m"),
    ]);
    let digest = table([("at", like(&["07:30"]), "The time of day"), ("to", list(text()), "Channels. Default: all")]);
    let top = table([
        ("default_agent", agent_name(), "For routines that name none. Default: the first on PATH"),
        ("fallback", list(either(agent_name(), profile())), "For routines that name none"),
        ("max_concurrent", count(1), "Runs at work at once. Default: 4"),
        ("timezone", like(&["UTC", "Europe/Rome"]), "For budget windows, and routines that name none"),
        ("keep_runs", like(&["90d", "forever"]), "How long history is kept. Default: 90d"),
        ("env_file", text(), "A file of NAME=value lines for every run. Its values are secrets"),
        ("listen", either(count(0), like(&["0.0.0.0:8080"])), "The TCP port. A port alone is on loopback"),
        ("hosts", list(text()), "The names under which that port is reached, beside localhost"),
        ("url", like(&["https://loopd.example.com"]), "Where links in alerts and `loopctl ui` lead"),
        ("digest", digest, "A summary each day, even of nothing"),
        ("budget", budget(&Window::ALL), "Limits over all routines"),
        ("agents", map(profile()), "Profiles, each under its name"),
        ("prices", map(price), "Prices, each under its model's name"),
        ("temporal", temporal, "The server through which runs reach workers"),
        ("channels", map(channel), "Where alerts go, each under its name"),
    ]);
    document("loopd's config.toml", top, json!({}))
}
