//! The first page: the digest, and the routines with those in trouble first.

use axum::extract::{Query, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::advice::without_commands;
use super::render::{if_prompt, page};
use super::views::{self, Paging, Viewer, with};
use crate::daemon::report::{Digest, DigestLine, Reports, RoutineStatus, words};
use crate::daemon::service::Service;
use crate::model::limit::Window;
use crate::model::run::RunState;
use crate::model::schedule_state::RoutineState;

const ROWS: usize = 100;

/// In the order of the list.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Filter {
    Trouble,
    Waiting,
    Running,
    Paused,
    Finished,
}

impl Filter {
    const ALL: [Self; 5] = [Self::Trouble, Self::Waiting, Self::Running, Self::Paused, Self::Finished];

    fn holds(self, it: &RoutineStatus) -> bool {
        let open = it.open_run.as_deref();
        match self {
            Self::Trouble => {
                let has_failing_source = it.on.iter().any(|on| on.trouble.is_some());
                it.trouble.is_some()
                    || it.damaged.is_some()
                    || it.warning.is_some()
                    || has_failing_source
                    || views::is_out_of_budget(it)
            }
            Self::Waiting => open.is_some_and(|run| run.state == RunState::Waiting),
            Self::Running => open.is_some_and(|run| run.state != RunState::Waiting),
            Self::Paused => it.state == RoutineState::Paused,
            Self::Finished => it.state == RoutineState::Finished && open.is_none(),
        }
    }
}

#[derive(Deserialize)]
pub struct Choice {
    #[serde(default)]
    q: String,
    show: Option<Filter>,
    page: Option<usize>,
    since: Option<String>,
}

pub async fn fleet(State(service): State<Service>, Query(choice): Query<Choice>) -> Response {
    let looker = service.clone();
    if_prompt(async move { looker.look_at_branches().await }).await;
    let context = move |reports: &Reports| {
        let (viewer, mut status) = (Viewer::new(reports), reports.status(None)?);
        let mut routines = std::mem::take(&mut status.routines);
        let (total, wanted) = (routines.len(), choice.q.trim().to_lowercase());
        let matches = |text: &str| text.to_lowercase().contains(&wanted);
        routines.retain(|it| {
            matches(it.name.as_str()) || it.description.as_deref().is_some_and(matches) || matches(it.remark())
        });
        let count =
            |filter: Filter| json!({ "name": filter, "count": routines.iter().filter(|it| filter.holds(it)).count() });
        let filters = Filter::ALL.map(count);
        routines.retain(|it| choice.show.is_none_or(|filter| filter.holds(it)));
        // No finer order, or a row would move from under the pointer whenever a run began.
        let asks = |it: &RoutineStatus| it.open_run.as_ref().is_some_and(|run| run.awaits.is_some());
        routines.sort_by_key(|it| (!Filter::Trouble.holds(it), !asks(it), Filter::Finished.holds(it)));
        let paging = Paging::new(choice.page, routines.len(), ROWS);
        let digest = reports.digest(choice.since.as_deref().map(str::parse).transpose()?)?;
        let shared = status.budget.iter().filter(|it| it.limit.window != Window::Run).map(views::gauge);
        Ok(json!({
            "digest": summary(&digest),
            "gauges": shared.chain(viewer.quotas(&digest.quota)).collect::<Vec<_>>(),
            "problems": status.daemon.problems.iter().map(|it| without_commands(it)).collect::<Vec<_>>(),
            "outbox": status.outbox,
            "total": total,
            "routines": viewer.routines(reports, &paging.of(routines).collect::<Vec<_>>())?,
            "filters": filters,
            "paging": paging,
            "q": choice.q,
            "q_encoded": url::form_urlencoded::byte_serialize(choice.q.as_bytes()).collect::<String>(),
            "show": choice.show,
            "since": choice.since.as_deref().unwrap_or("24h"),
        }))
    };
    page(&service, "fleet.html", context).await
}

fn summary(digest: &Digest) -> Value {
    let line = |it: &DigestLine| {
        let text = it.routine.as_ref().and_then(|name| it.text.strip_prefix(&format!("{name}: "))).unwrap_or(&it.text);
        let id = views::id_for(&format!("{:?}{:?}{}", it.routine, it.run, it.text));
        json!({ "id": id, "routine": it.routine, "run": it.run, "text": without_commands(text), "to_merge": it.waits_to_be_merged })
    };
    let [needs_you, delivered, failed] = [&digest.needs_you, &digest.delivered, &digest.failed]
        .map(|it| json!({ "total": it.total, "lines": it.lines.iter().map(line).collect::<Vec<_>>() }));
    let dearest = digest.dearest.iter().map(|row| json!({ "name": row.key, "spent": words::spent(&row.spend) }));
    let more = json!({
        "needs_you": needs_you,
        "delivered": delivered,
        "failed": failed,
        "ended": digest.outcomes.iter().filter(|(outcome, _)| *outcome != "skipped").map(|(_, count)| count).sum::<u64>(),
        "cost": words::dollars(&digest.usage).unwrap_or_else(|| format!("{} tokens", words::tokens(&digest.usage))),
        "spent": views::spent(&digest.usage),
        "dearest": dearest.collect::<Vec<_>>(),
    });
    with(digest, more)
}
