//! Acting on what has come from a chat. The act, the record that it was heard and the answer to it are one commit, so a
//! restart neither loses nor repeats it.

use jiff::Timestamp;

use super::{Effect, Tx, brake, control, steer};
use crate::daemon::command::Runs;
use crate::model::chat::{Button, Buttons, Offered, Said, Update};
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::notice::{ChannelKind, Kind, Message};
use crate::model::period::Period;
use crate::model::run::RunState;
use crate::model::steering::Steer;
use crate::model::step::Stop;
use crate::model::story::{Awaited, Word};
use crate::rules::chat::{HELP, typed_word, word_of};

/// For the brake, on a message that asks nothing.
const GOOD_FOR: Period = Period::hours(24);
/// Between a service's clock and this machine's.
const SKEW: Period = Period::seconds(30);

pub(super) fn take_in(tx: &mut Tx<'_>, channel: &str, Update { id, sent_at, said }: Update) -> Result<()> {
    let Some(own) = tx.config.channels.get(channel).filter(|it| it.answers.is_some()) else { return Ok(()) };
    let offered = match &said {
        Said::Press(code, _) | Said::Coded(code, _) => tx.db.offered(channel, code)?,
        Said::Quoting(post, _) => tx.db.offered_in(channel, post)?,
        _ => None,
    };
    // ntfy does not say who wrote. Only a code shows that it is somebody who reads the first topic.
    // And a thread on Slack may be the channel's own talk.
    let needs_code =
        own.kind == ChannelKind::Ntfy || (own.kind == ChannelKind::Slack && matches!(said, Said::Quoting(..)));
    if (needs_code && offered.is_none()) || !tx.db.note_heard(channel, &id, tx.at.now)? {
        return Ok(());
    }
    let (wants_reason, mut answer) = (matches!(said, Said::Press(_, Button::Reject)), String::new());
    let done = tx.attempt(|tx| act(tx, said, offered.as_ref(), sent_at).map(|text| answer = text));
    let buttons = offered.filter(|_| wants_reason && done.is_ok()).map(|it| Buttons { code: it.code, all: Vec::new() });
    match done {
        Err(fault) if !fault.may_pass => answer = format!("Nothing was done: {}.", fault.message),
        done => done?,
    }
    tx.receipt.answer = Some(answer.clone());
    tx.db.post(channel, &Message { buttons, ..Message::new(Kind::Info, "loopd", answer, tx.at.now) }, tx.at.now)
}

/// Returns what the chat is told.
fn act(tx: &mut Tx<'_>, said: Said, offered: Option<&Offered>, sent_at: Option<Timestamp>) -> Result<String> {
    match (said, offered) {
        (Said::Press(_, Button::Brake), Some(offered)) => {
            if offered.has_braked {
                return Err(Fault::refused("that button has been used already"));
            }
            match offered.request {
                Some(_) => drop(request(tx, offered)?),
                None if GOOD_FOR.after(offered.made_at) < tx.at.now => {
                    return Err(Fault::refused("that button is too old"));
                }
                None => {}
            }
            tx.db.note_braked_by(&offered.code).and_then(|()| pull_brake(tx))
        }
        (Said::Press(_, button), Some(offered)) => match (request(tx, offered)?.0, word_of(button)) {
            (run, Some(word)) => say(tx, run, word),
            (run, None) if button == Button::Stop => stop(tx, run),
            (run, None) => Ok(format!("What is wrong with the work of run {run}? Reply to this, and it is sent back.")),
        },
        (Said::Coded(_, text) | Said::Quoting(_, text), Some(offered)) if offered.request.is_some() => {
            request(tx, offered).and_then(|(run, awaited)| say(tx, run, typed_word(awaited, &text)))
        }
        (Said::Press(..), None) => Err(Fault::refused("that button is too old")),
        (Said::Coded(..) | Said::Quoting(..) | Said::Unclear, _) => Ok(HELP.to_owned()),
        (Said::Reply(run, text), _) => say_in_time(tx, run, Word::Reply(text), sent_at),
        (Said::Reject(run, text), _) => say_in_time(tx, run, Word::Reject(Some(text)), sent_at),
        (Said::Approve(run), _) => say_in_time(tx, run, Word::Approve, sent_at),
        (Said::Tell(run, text), _) => {
            steer::obey(tx, run, Steer::Tell { text, now: false }).map(|()| format!("Run {run} has your word."))
        }
        (Said::Stop(run), _) => stop(tx, run),
        (Said::Brake, _) => pull_brake(tx),
    }
}

/// The run that still waits with the very request which the code was made for.
fn request(tx: &Tx<'_>, offered: &Offered) -> Result<(RunId, Awaited)> {
    let (run, item) = offered.request.ok_or_else(|| Fault::refused("that message asks nothing"))?;
    let is_open = tx.db.requests()?.iter().any(|it| it.id == item && it.run == Some(run));
    let awaited = tx.db.open_run(run)?.and_then(|it| it.state.awaits()).filter(|_| is_open);
    awaited
        .map(|it| (run, it))
        .ok_or_else(|| Fault::refused(format!("that request of run {run} has been answered already, or is over")))
}

/// A command that has lain in the chat while loopd was down must not answer what has been asked since.
fn say_in_time(tx: &mut Tx<'_>, run: RunId, word: Word, sent_at: Option<Timestamp>) -> Result<String> {
    let asked_at = tx.db.requests()?.into_iter().find(|it| it.run == Some(run)).map(|it| it.first_at);
    if sent_at.zip(asked_at).is_some_and(|(sent, asked)| SKEW.after(sent) < asked) {
        return Err(Fault::refused(format!("that was written before the present request of run {run}")));
    }
    say(tx, run, word)
}

fn say(tx: &mut Tx<'_>, run: RunId, word: Word) -> Result<String> {
    let what = match word {
        Word::Reply(_) => "has your answer",
        Word::Approve => "is approved",
        Word::Reject(_) => "is sent back with your reason",
    };
    control::hear(tx, run, word)?;
    let row = tx.db.run(run)?;
    let waits =
        row.waits_for.filter(|_| row.state == RunState::Waiting).map(|it| format!(", and waits for {}", it.words()));
    Ok(format!("Run {run} of {} {what}{}.", row.routine, waits.unwrap_or_default()))
}

fn stop(tx: &mut Tx<'_>, run: RunId) -> Result<String> {
    let row = tx.db.run(run)?;
    if row.state == RunState::Ended {
        return Err(Fault::refused(format!("run {run} has ended {} already", row.label())));
    }
    tx.effects.push(Effect::Stop(Runs::One(run), Stop::Asked));
    control::stop(tx, &Runs::One(run)).map(|()| format!("Run {run} of {} is stopped.", row.routine))
}

fn pull_brake(tx: &mut Tx<'_>) -> Result<String> {
    tx.effects.push(Effect::Stop(Runs::All, Stop::Brake));
    brake::pull(tx).map(|()| "The brake is on. `loopctl resume --all` or the dashboard releases it.".to_owned())
}
