//! Prices, limits in dollars, the warning, and what `usage` and `check` say of them.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Home, agent, assert_has, text, until};
use crate::provider::{Provider, Step};

/// A dollar for a thousand input tokens.
const PRICES: &str = "[prices.m]\ninput = 1000\noutput = '$2000'\n";

#[test]
fn each_of_the_five_limits_holds_through_the_proxy() {
    for key in ["usd_per_run", "usd_per_day", "usd_per_week", "usd_per_month", "usd_total"] {
        let (home, provider) = (Home::new(), Provider::start([Step::Write(1_000_000)]));
        home.write("../home/config.toml", PRICES);
        let run =
            home.run("job", &format!("prompt = 'p'\nuntil = 'false'\nbudget.{key} = 20\n{}", provider.agent("openai")));
        let thousandths: u64 = provider.seen().iter().map(|call| call.input + 2 * call.output).sum();
        assert_eq!((text(&run["outcome"]), &run["usage"]["usd"]), ("over_budget", &json!(thousandths as f64 / 1000.0)));
        assert!((16_000..=20_000).contains(&thousandths), "{thousandths}");
        assert_has(text(&run["reason"]), &format!("{key} = $20"));
    }
}

#[test]
fn a_window_with_no_room_for_one_call_skips_the_run() {
    let (home, provider) = (Home::started(), Provider::start([Step::Say("Hello.")]));
    home.add(
        "job",
        &format!("prompt = 'p'\nevery = '1s'\nmax_runs = 1\nbudget.tokens_total = 900\n{}", provider.agent("openai")),
    );
    until("a second skip", || home.runs("job").first().is_some_and(|run| run["count"].as_u64() > Some(1)));
    assert_has(text(&home.runs("job")[0]["reason"]), "the next call needs room for");
    assert_eq!((text(&home.runs("job")[0]["skip"]), text(&home.json("inbox")[0]["kind"])), ("budget", "budget"));
    assert!(provider.seen().is_empty());
}

#[test]
fn list_prices_go_by_class_and_the_stream_meter_stops_past_a_limit() {
    let home = Home::new();
    let line = r#"{"type":"usage","model":"claude-sonnet-4-5-20250929","input_tokens":1000,"output_tokens":100,"cache_read_tokens":10000,"cache_write_tokens":400}"#;
    let script = format!("echo '{line}'; echo '{line}'; sleep 600");
    let run = home.run("job", &agent(&script, "budget.usd_per_run = '$0.01'"));
    assert_eq!((text(&run["outcome"]), &run["usage"]["usd"]), ("over_budget", &json!(0.018)));
}

#[test]
fn the_agents_newest_models_have_their_prices() {
    let home = Home::new();
    for (model, input, usd) in [
        ("claude-opus-5-6", 100_000, 0.67),
        ("claude-sonnet-5-6[1m]", 100_000, 0.335),
        ("claude-fable-5-2", 100_000, 1.32),
        ("gpt-6.2-sol", 100_000, 0.335),
        ("gpt-6.2-astra", 100_000, 1.34),
        ("gpt-6.3-astra", 200_000, 4.08),
    ] {
        let line = json!({
            "type": "usage", "model": model, "input_tokens": input, "output_tokens": 10_000,
            "cache_read_tokens": 100_000, "cache_write_tokens": 10_000,
        });
        let run = home.run("job", &agent(&format!("echo '{line}'; echo Done."), "budget.usd_per_run = 10"));
        assert_eq!([&run["usage"]["usd"], &run["usage"]["estimated"]], [&json!(usd), &json!(false)], "{model}");
    }
}

#[test]
fn a_model_with_no_price_works_under_a_dollar_limit_at_a_high_estimate_that_is_told_once_and_can_be_corrected() {
    let (mut home, provider) = (Home::started(), Provider::start([Step::Say("Hello.")]));
    let told = home.add("named", &format!("prompt = 'p'\nbudget.usd_total = 5\n{}", provider.agent("openai")));
    assert_has(told, "$16 in and $80 out");
    let usage = &home.json("start named --wait")["usage"];
    let millionths = provider.seen()[0].input * 16 + 100 * 80;
    assert_eq!([&usage["usd"], &usage["estimated"]], [&json!(millionths as f64 / 1e6), &json!(true)]);

    // The limit holds at that price, on either meter.
    let endless = Provider::start([Step::Write(1_000_000)]);
    let run =
        home.run("big", &format!("prompt = 'p'\nuntil = 'false'\nbudget.usd_per_run = 1\n{}", endless.agent("openai")));
    assert!(run["outcome"] == "over_budget" && (0.8..=1.0).contains(&run["usage"]["usd"].as_f64().unwrap()), "{run}");
    home.end(Signal::KILL);
    home.start();
    let run = home.run("picked", &agent("spend 100000; sleep 600", "budget.usd_per_run = 1"));
    assert_eq!((text(&run["outcome"]), &run["usage"]["usd"]), ("over_budget", &json!(1.6)));
    assert_eq!(home.ok("inbox").matches("[prices.\"m\"]").count(), 1);

    home.write("../home/config.toml", "prices.m = { input = 1, output = 1 }");
    home.ok("reload");
    let usage = &home.json("start named --wait")["usage"];
    let millionths = provider.seen()[1].input + 100;
    assert_eq!([&usage["usd"], &usage["estimated"]], [&json!(millionths as f64 / 1e6), &json!(false)]);
}

#[test]
fn a_window_gets_one_warning_while_the_run_goes_on() {
    let mut home = Home::new();
    let channel = "[channels.c]\nkind = 'command'\ncommand = ['sh', '-c', 'cat >> \"$HOME/told\"']";
    home.write("../home/config.toml", format!("budget.usd_total = 1\n{PRICES}{channel}"));
    home.start();
    home.add("job", &agent("spend 799; hold more; spend 1; hold end; spend 50; echo HEARTBEAT_OK", ""));
    home.ok("start job");
    until("the first call", || home.runs("job")[0]["usage"]["usd"] == 0.799);
    assert_eq!(home.json("inbox"), json!([]));
    home.write("more", "");
    assert_has(home.await_file("../user/told"), "80% used: $0.80 spent of usd_total = $1 (config.toml)");
    home.write("end", "");
    home.await_run("job", "quiet");
    home.run("another", &agent("spend 50; echo HEARTBEAT_OK", ""));
    assert_eq!(home.json("inbox").as_array().unwrap().len(), 1);
    assert_has(home.ok("status"), "$0.90/$1 in total");
}

#[test]
fn usage_has_bars_and_csv_that_a_spreadsheet_can_trust() {
    let home = Home::new();
    home.write("../home/config.toml", PRICES);
    home.run(
        "job",
        &agent(r#"spend 800; echo '{"type":"usage","model":"=A1,\"x\"","output_tokens":100}'; echo hi"#, ""),
    );
    assert_eq!(
        home.ok("usage --by model --csv"),
        "model,calls,input,output,cache_read,cache_write,tokens,usd,unpriced,estimated\n\
         m,1,800,0,0,0,800,0.800000,0,false\n\"'=A1,\"\"x\"\"\",1,0,100,0,0,100,,1,false\n"
    );
    let table = home.ok("usage --by model");
    assert_eq!(table.lines().map(|line| line.matches('■').count()).collect::<Vec<_>>(), [0, 16, 2, 0, 0]);
    home.run("other", &agent("spend 5; echo hi", ""));
    let tokens =
        |args| home.json(args).as_array().unwrap().iter().map(|row| row["tokens"].to_string()).collect::<Vec<_>>();
    assert_eq!(["usage other --since 2020-01-01", "usage --since 2999-01-01"].map(tokens), [vec!["5"], vec![]]);
    assert_has(&table, "$0.80+");
    assert_has(&table, "leaves out 1 call with no price");
}

#[test]
fn check_gives_the_worst_day_and_the_limit_that_binds_first() {
    let home = Home::new();
    home.write("../home/config.toml", PRICES);
    for (budget, expected) in [
        ("tokens_per_run = 100", "2.4k tokens, $24 at most; tokens_per_run = 100 binds first"),
        ("tokens_per_run = 100\nusd_per_week = 20", "2.4k tokens, $20 at most; usd_per_week = $20 binds first"),
        ("usd_per_run = 0.5\nusd_total = 99", "$12 at most; usd_per_run = $0.50 binds first"),
    ] {
        home.write("job.toml", agent("true", &format!("model = 'm'\nevery = '1h'\n[budget]\n{budget}")));
        assert_has(home.ok("check job.toml"), expected);
    }
    home.write("../home/config.toml", "default_agent = 'anthropic'");
    assert_has(home.ok("loop 10m look --budget $5 --toml"), "usd_total = \"$5\"");
}
