//! An owner who steers single runs.

use super::world::{World, offer, pick};
use super::{Act, LIMITS, ROUTINES};
use crate::daemon::command::Command;
use crate::model::chat::{Said, Update, UpdateId};
use crate::model::id::RunId;
use crate::model::proof::CommitId;
use crate::model::steering::{Held, OwnersWork, Steer, Visit};

pub const CHANNEL: &str = "chat";

pub fn play(world: &mut World<'_>, act: Act) {
    let open: Vec<_> = world.open_runs().into_iter().map(|run| run.id).collect();
    let loops = [&open[..], &world.witness.limited].concat();
    let held = world.witness.held.iter().copied().collect::<Vec<_>>();
    match act {
        Act::Tell(run, now) if let Some(id) = pick(&loops, run) => tell(world, id, now),
        Act::Hold(run) if let Some(id) = pick(&open, run) => drop(steer(world, id, Steer::Pause)),
        Act::LetGo(run) if let Some(id) = pick(&held, run) => drop(steer(world, id, Steer::Resume(None))),
        Act::Undo(run)
            if let Some(id) = pick(&loops, run)
                && seize(world, id) =>
        {
            assert!(steer(world, id, Steer::Undone { to: 0, kept: CommitId(String::new()) }));
            world.witness.done.remove(&id);
            assert!(steer(world, id, Steer::Resume(None)));
        }
        Act::Visit(run)
            if let Some(id) = pick(&loops, run)
                && seize(world, id) =>
        {
            world.db.set_held(id, Some(&Held::Visit(Visit { from: None, was: None }))).unwrap();
            assert!(steer(world, id, Steer::Resume(Some(OwnersWork::default()))));
        }
        Act::Into(run, limit) if let Some(id) = pick(&loops, run) => revise(world, id, LIMITS[limit]),
        Act::Chat(run, update) if let Some(id) = pick(&open, run) => answer(world, id, update),
        _ => {}
    }
}

/// Returns whether it was accepted.
pub fn steer(world: &mut World<'_>, id: RunId, steer: Steer) -> bool {
    let is_taken = world.command(Command::Steer(id, steer.clone())).is_ok();
    let children = world.db.children(id).unwrap().into_iter().filter_map(|child| child.run);
    let family: Vec<_> = children.filter(|it| world.db.open_run(*it).unwrap().is_some()).chain([id]).collect();
    match steer {
        Steer::Pause | Steer::Seize if is_taken => world.witness.held.extend(family),
        Steer::Resume(_) => world.witness.held.retain(|it| !family.contains(it)),
        _ => {}
    }
    is_taken
}

/// As the service does it, of a run that has made a pass.
fn seize(world: &mut World<'_>, id: RunId) -> bool {
    let is_seized = world.db.run(id).is_ok_and(|run| run.passes > 0) && steer(world, id, Steer::Seize);
    world.rounds();
    is_seized
}

fn tell(world: &mut World<'_>, id: RunId, now: bool) {
    let text = format!("word {}", world.witness.words.len());
    if steer(world, id, Steer::Tell { text: text.clone(), now }) {
        world.witness.words.push((id, text));
    }
}

fn revise(world: &mut World<'_>, id: RunId, limit: u64) {
    let Ok(run) = world.db.run(id) else { return };
    let index = ROUTINES.iter().position(|(name, _)| *name == run.routine.as_str()).unwrap();
    if let Ok(receipt) =
        world.command(Command::Add { offers: vec![offer(index, limit)], replace: false, into: Some(id) })
    {
        world.witness.limits.insert(run.routine, limit);
        world.witness.revisions.insert(id, receipt.routines[0].revision);
    }
}

fn answer(world: &mut World<'_>, id: RunId, number: u8) {
    let asks = |world: &World<'_>| world.db.run(id).unwrap().awaits.is_some();
    let (has_asked, is_new) = (asks(world), world.witness.updates.insert(number));
    let update = Update { id: UpdateId(number.to_string()), sent_at: None, said: Said::Reply(id, "so".to_owned()) };
    world.command(Command::Chat(CHANNEL.to_owned(), update)).unwrap();
    assert_eq!(asks(world), has_asked && !is_new, "an answer from a chat is lost, or taken twice");
}
