//! `loopctl usage`

use jiff::civil::Date;

use super::Cli;
use super::style::{self, BOLD, BUSY, DIM, paint, plain};
use crate::daemon::report::{Grouping, UsageRow};
use crate::model::fault::{Fault, Result};
use crate::model::id::RoutineName;
use crate::model::money::Usd;
use crate::model::text::counted;
use crate::model::tokens::{Spend, Tokens, Usage};
use crate::system::os::clock;

const BAR: u64 = 16;

impl Cli {
    pub(super) async fn usage(
        &self,
        name: Option<RoutineName>,
        since: Option<Date>,
        by: Grouping,
        as_csv: bool,
    ) -> Result<()> {
        let (routine, from) = (name.as_ref().map(RoutineName::to_string), since.map(|day| day.to_string()));
        let query = [("by", Some(by.to_string())), ("routine", routine), ("since", from)];
        let rows = self.client.read("usage", &query, |reports| reports.usage(by, name.as_ref(), since)).await?;
        if as_csv {
            let text = csv(&rows, by).map_err(|error| Fault::failed(format!("cannot write CSV: {error}")))?;
            style::say(text.trim_end());
        } else {
            let quota = self.client.read("quota", &query[1..2], |reports| reports.quota(name.as_ref())).await?;
            self.print(&rows, |rows| {
                let table = if rows.is_empty() { "No model was called.".to_owned() } else { table(rows, by) };
                [table].into_iter().chain(super::status::quota(&quota, clock::now())).collect::<Vec<_>>().join("\n")
            });
        }
        Ok(())
    }
}

fn table(rows: &[UsageRow], by: Grouping) -> String {
    let most = rows.iter().map(|row| row.spend.tokens.0).max().unwrap_or(0).max(1);
    let line = |key: String, calls: u64, spend: &Spend, bar: String| {
        let Usage { input, output, cache_read, cache_write } = spend.usage;
        let classes = [input, output, cache_read, cache_write].map(|count| Tokens(count).to_string());
        let cost = style::marked_dollars(spend).unwrap_or_else(|| paint(DIM, "-"));
        [vec![key, calls.to_string()], classes.into(), vec![paint(BOLD, style::tokens(spend)), cost, bar]].concat()
    };
    let bar = |row: &UsageRow| paint(BUSY, "■".repeat(row.spend.tokens.0.saturating_mul(BAR).div_ceil(most) as usize));
    let total = rows.iter().fold(Spend::default(), |total, row| total + row.spend);
    let last = line(paint(BOLD, "total"), rows.iter().map(|row| row.calls).sum(), &total, String::new());
    let lines = rows.iter().map(|row| line(plain(&row.key), row.calls, &row.spend, bar(row))).chain([last]);
    let key = by.to_string().to_uppercase();
    let header = [&key, "CALLS", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "TOKENS", "COST", ""];
    let notes = [
        style::footnote(&total),
        total.estimated.then(|| "~ holds an estimate".to_owned()),
        (total.unpriced > 0).then(|| {
            format!(
                "COST leaves out {} with no price; [prices] in config.toml gives one",
                counted(total.unpriced, "call", "calls")
            )
        }),
    ];
    let notes = notes.into_iter().flatten().map(|note| paint(DIM, note));
    [style::table(&header, &[1, 2, 3, 4, 5, 6, 7], lines)].into_iter().chain(notes).collect::<Vec<_>>().join("\n")
}

fn csv(rows: &[UsageRow], by: Grouping) -> csv::Result<String> {
    let mut out = csv::Writer::from_writer(Vec::new());
    out.write_record(
        format!("{by} calls input output cache_read cache_write tokens usd unpriced estimated").split(' '),
    )?;
    for UsageRow { key, calls, spend: Spend { usage: it, tokens, usd, unpriced, estimated, .. } } in rows {
        // A model's name comes from an agent, and a spreadsheet would run one that starts like a formula.
        let key = format!("{}{}", if key.starts_with(['=', '+', '-', '@']) { "'" } else { "" }, plain(key));
        let usd = usd.map(Usd::exact);
        out.serialize((
            key,
            calls,
            it.input,
            it.output,
            it.cache_read,
            it.cache_write,
            tokens,
            usd,
            unpriced,
            estimated,
        ))?;
    }
    out.flush()?;
    Ok(String::from_utf8_lossy(out.get_ref()).into_owned())
}
