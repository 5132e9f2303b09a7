//! Limits and waits where they meet edits, pruning and fan-outs.

use serde_json::json;

use crate::harness::{Home, agent, assert_has, until};
use crate::provider::{Provider, Step};

const SPENDS: &str = "echo $LOOPD_PASS >> passes; spend 100; echo Worked.";

fn passes(home: &Home) -> usize {
    home.read("passes").lines().count()
}

#[test]
fn a_limit_that_is_lowered_holds_from_the_next_call() {
    let job = |keys: &str| {
        agent("spend 100; echo begun > begun; hold go; spend 100; hold never", &format!("loop.until = 'false'\n{keys}"))
    };
    for is_shared in [false, true] {
        let home = Home::started();
        home.add("job", &job("budget.tokens_per_run = 9000"));
        home.await_file("begun");
        if is_shared {
            home.write("../home/config.toml", "budget.tokens_per_day = 150");
            home.ok("reload");
        } else {
            home.add("job", &job("budget.tokens_per_run = 150"));
        }
        home.write("go", "");
        let run = home.await_run("job", "over_budget");
        assert_eq!([&run["passes"], &run["usage"]["tokens"]], [1, 200]);
    }
}

#[test]
fn so_does_a_lower_max_passes() {
    let (home, job) =
        (Home::started(), |most| agent(&format!("{SPENDS}; hold go"), &format!("loop.max_passes = {most}")));
    home.add("job", &job(9));
    home.await_file("passes");
    home.add("job", &job(2));
    home.write("go", "");
    assert_eq!(home.await_run("job", "exhausted")["passes"], 2);
}

#[test]
fn the_advice_of_continue_leads_to_the_same_run_and_no_second_one() {
    let home = Home::started();
    let job = |limit| agent(SPENDS, &format!("loop.until = 'grep -qs 3 passes'\nbudget.tokens_total = {limit}"));
    home.add("job", &job(200));
    home.await_state("job", "finished");
    assert_has(home.ctl("continue 1").err, "raise that limit");
    assert_has(home.add("job", &job(900)), "updated");

    home.ok("pause --all");
    assert_has(home.ctl("continue 1").err, "`loopctl resume job` first");
    home.ok("resume job");
    assert_eq!((home.runs("job").len(), passes(&home)), (1, 2));
    home.ok("continue 1");
    assert_eq!((&home.await_run("job", "verified")["id"], home.runs("job").len()), (&json!(1), 1));
}

#[test]
fn pruning_gives_a_fan_out_none_of_its_spend_back() {
    let home = Home::started();
    home.add("old", "shell = 'echo $LOOPD_RUN'\ncron = '@yearly'");
    let script = "[ $LOOPD_ITEM = a ] || { echo held > held; hold go; }; spend 100; echo Done.";
    home.add("fan", &agent(script, "each = { items = ['a', 'b', 'c'], parallel = 1 }\nbudget.tokens_per_run = 200"));
    home.await_file("held");
    // Once this one has been pruned, the first child has been looked at too.
    home.ok("start old --wait");
    home.write("../home/config.toml", "keep_runs = '1s'");
    until("the pruning", || !home.ok("reload").is_empty() && home.runs("old").is_empty());
    home.write("../home/config.toml", "");
    home.ok("reload");
    home.write("go", "");
    home.await_state("fan", "finished");
    assert_eq!(home.json("usage fan")[0]["tokens"], 200);
}

#[test]
fn a_fan_outs_judge_waits_for_its_provider_as_every_role_does() {
    let limit = json!({ "type": "rate_limit_error", "message": "Slow down." });
    let (home, provider) = (Home::started(), Provider::start([Step::Fail(429, "retry-after: 3600\r\n", limit)]));
    let judge = provider.agent("anthropic");

    home.add(
        "fan",
        &format!(
            "shell = 'echo Done.'\nevery = '1h'\neach.items = ['a']\nuntil = {{ judge = 'All is well.', {judge} }}"
        ),
    );
    assert_eq!(home.await_wait("fan", "provider")["id"], 1);
    // The hold is stored, so every other run of that agent waits too.
    home.add("other", &format!("prompt = 'p'\nevery = '1h'\n{judge}"));
    home.await_wait("other", "provider");
    assert_eq!(provider.seen().len(), 1);
}

#[test]
fn one_open_question_holds_a_scheduled_routine_and_says_so() {
    let home = Home::started();
    home.add(
        "job",
        &agent(&format!("{SPENDS}; [ $LOOPD_PASS = 1 ] && echo '<ask>Which?</ask>'; true"), "every = '1s'"),
    );
    home.await_wait("job", "reply");
    let is_held = |run: &serde_json::Value| {
        run["reason"] == "run 1 was still waiting for your answer" && run["count"].as_u64() > Some(1)
    };
    until("two due times to go by", || home.runs("job").iter().any(is_held));
    assert_eq!((passes(&home), home.json("inbox").as_array().unwrap().len()), (1, 1));
    assert_has(home.ok("inbox"), "its due times are skipped");
    assert_has(home.ok("status"), "its due times are skipped until run 1 has your answer");

    home.ok("reply 1 this");
    until("the schedule to go on", || passes(&home) > 2);
}
