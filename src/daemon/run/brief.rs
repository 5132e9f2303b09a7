//! What the next pass is given to do. Files are read anew each time.

use std::sync::Arc;

use super::agents::{self, Agents};
use super::session::{Leave, Session};
use crate::model::agent::Context;
use crate::model::fault::Fault;
use crate::model::routine::Work;
use crate::model::step::{AgentTask, Task};
use crate::model::story::Progress;
use crate::model::task::Subject;
use crate::rules::checklist::{Checklist, Part, Role};
use crate::rules::policy::Agenda;
use crate::rules::policy::prompt::{self, Facts};
use crate::system::load::Surroundings;
use crate::system::os::clock;
use crate::work::agent::choice;
use crate::work::exec::steps::ReadPrompt;

/// The work in its owner's words. `None` if a checklist has lost what was due.
pub(super) async fn text(run: &mut Session) -> Result<Option<String>, Leave> {
    let routine = &Arc::clone(&run.job.routine);
    Ok(match &routine.work {
        Work::Shell(text) | Work::Prompt(text) => Some(text.clone()),
        Work::PromptFile(file) => {
            let text = run.step(ReadPrompt { file: file.clone(), is_masked: routine.pool.is_some() }).await?;
            if text.trim().is_empty() {
                return Err(Fault::failed(format!("{} is empty; write the prompt in it", file.display())).into());
            }
            Some(text)
        }
        Work::Checklist(file) => {
            let (checklist, agenda) =
                (run.executor.here()?.read_checklist(file)?, run.progress.checklist.agenda.as_ref());
            agenda.and_then(|agenda| checklist.brief(&agenda.with_work(), agenda.beat))
        }
    })
}

/// With the agents that may do it.
pub(super) async fn task(
    run: &mut Session,
    tasks: Option<&Progress>,
    running_out: Option<&str>,
) -> Result<Option<(Task, Agents)>, Leave> {
    let (routine, config) = (&Arc::clone(&run.job.routine), &Arc::clone(&run.job.config));
    let Some(text) = text(run).await? else { return Ok(None) };
    if !routine.uses_agent() {
        return Ok(Some((Task::Script(text), Agents::default())));
    }
    if let Some((file, agenda)) = routine.checklist().zip(run.progress.checklist.agenda.as_ref())
        && config.may_go_without_agent(routine)
        && !choice::profile(config, routine, None).is_ok_and(|it| Surroundings::of(config, Some(routine)).has(&it))
    {
        return Ok(Some((
            Task::Relay(as_they_are(&run.executor.here()?.read_checklist(file)?, agenda)),
            Agents::default(),
        )));
    }
    let agents = agents::line_up(run, None).await?;
    let now = clock::now().to_zoned_datetime(config.zone_of(routine).clone());
    let facts = Facts { now, notes: run.executor.notes(), tasks, running_out };
    let (prompt, is_kept) = (prompt::compose(&text, routine, &run.progress, &facts), routine.context != Context::Fresh);
    let listens_after = (routine.goes_on() && routine.pool.is_none()).then_some(run.progress.steering.heard);
    let (profile, access) = (routine.wants(None), routine.access);
    let task = AgentTask { profile, access, prompt, resume: None, is_kept, listens_after };
    Ok(Some((Task::Agent(Box::new(task)), agents)))
}

/// Each due part, with what its check printed.
fn as_they_are(checklist: &Checklist, agenda: &Agenda) -> Vec<(Subject, String)> {
    let with_work = agenda.with_work();
    let finding = |part: &Part| {
        let task = agenda.tasks.iter().find(|task| part.role != Role::Beat && task.name == part.title);
        let output = task.and_then(|task| task.finding.as_ref()).map_or("", |finding| &finding.output);
        (task.map(|task| task.name.clone()), format!("{}\n\n{output}", part.text).trim().to_owned())
    };
    checklist.due(&with_work, agenda.beat).filter(|part| !part.text.is_empty()).map(finding).collect()
}
