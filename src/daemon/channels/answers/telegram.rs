//! Long polling of Telegram's `getUpdates`.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Ear, down};
use crate::daemon::channels::Keys;
use crate::daemon::channels::http::{self, Request};
use crate::daemon::channels::telegram::Bot;
use crate::model::chat::{PostId, Said, Update, UpdateId};
use crate::model::notice::DeliveryError;
use crate::model::period::Period;
use crate::rules::chat;
use crate::system::os::clock;

const WAIT: Duration = Duration::from_secs(50);
/// Telegram keeps an update this long. After a silent week its ids start anew, and an old offset would drop them.
const KEPT: Period = Period::hours(24);

pub(super) async fn poll(ear: &mut Ear, keys: &mut Keys) -> Result<(), DeliveryError> {
    let bot = Bot::of(&ear.channel, keys)?;
    let prefix = format!("{}:", bot.id());
    let mut body = json!({ "timeout": WAIT.as_secs(), "allowed_updates": ["message", "callback_query"] });
    let last = ear.last.as_ref().filter(|(_, at)| KEPT.after(*at) > clock::now());
    if let Some(last) = last.and_then(|(id, _)| id.0.strip_prefix(&prefix)?.parse::<i64>().ok()) {
        body["offset"] = last.saturating_add(1).into();
    }
    let request = Request { timeout: WAIT + Duration::from_secs(20), ..bot.call("getUpdates", &body) };
    let reply = http::json(http::post(request).await.map_err(explained)?).await;
    for update in reply["result"].as_array().ok_or_else(|| down("its answer is not Telegram's"))? {
        let (id, press) = (UpdateId(format!("{prefix}{}", update["update_id"])), &update["callback_query"]);
        if let Some((said, sent_at)) = read(ear, update) {
            let answer = ear.pass_on(Update { id: id.clone(), sent_at, said }).await?;
            if press.is_object() {
                let text = answer.map(|it| it.chars().take(200).collect::<String>()).unwrap_or_default();
                // It only ends the button's spinner. The answer itself goes through the outbox.
                let _ = http::post(
                    bot.call("answerCallbackQuery", &json!({ "callback_query_id": press["id"], "text": text })),
                )
                .await;
            }
        }
        ear.last = Some((id, clock::now()));
    }
    Ok(())
}

/// A webhook is somebody's own setting, so it is not deleted from here.
fn explained(error: DeliveryError) -> DeliveryError {
    let why = match error.why.to_lowercase() {
        why if why.starts_with("409") && why.contains("webhook") => {
            "the bot has a webhook; call deleteWebhook, or give loopd a bot of its own"
        }
        why if why.starts_with("409") => "another program polls this bot; give loopd a bot of its own",
        _ => return error,
    };
    DeliveryError { why: why.to_owned(), ..error }
}

/// `None` for what comes from another chat or a stranger, and for a group's own talk.
fn read(ear: &Ear, update: &Value) -> Option<(Said, Option<Timestamp>)> {
    let (press, typed) = (&update["callback_query"], &update["message"]);
    let (from, message) = if press.is_object() { (&press["from"], &press["message"]) } else { (&typed["from"], typed) };
    let (chat, user) = (message["chat"]["id"].as_i64()?, from["id"].as_i64()?);
    if ear.channel.chat_id.as_deref()?.parse() != Ok(chat) || !ear.answers.admits(&user.to_string()) {
        return None;
    }
    if press.is_object() {
        return Some((chat::coded(press["data"].as_str()?)?, None));
    }
    let (text, quoted) = (typed["text"].as_str()?, &typed["reply_to_message"]);
    // By its buttons a copy is known too that was sent just before a crash, and whose id was never stored.
    let reply = match quoted["reply_markup"]["inline_keyboard"][0][0]["callback_data"].as_str().and_then(chat::coded) {
        Some(Said::Press(code, _)) => Some(Said::Coded(code, text.to_owned())),
        _ if quoted["from"]["is_bot"] == false => None,
        _ => quoted["message_id"].as_i64().map(|id| Said::Quoting(PostId(id.to_string()), text.to_owned())),
    };
    let said = match chat::command(text) {
        Some(Said::Unclear) | None if reply.is_some() => reply,
        said => said.or((chat > 0).then_some(Said::Unclear)),
    };
    Some((said?, typed["date"].as_i64().and_then(|date| Timestamp::from_second(date).ok())))
}
