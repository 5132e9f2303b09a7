//! A real agent on a worker, seen in the daemon's dashboard.

use serde_json::json;

use super::farm::Farm;
use super::{ON_A_WORKER, await_end};
use crate::outside::mock::{Mock, SECRETS, counts, install_agents};
use crate::outside::webdriver::at_each_width;

#[test]
#[ignore = "needs Temporal, the real agents, Chromium and chromedriver"]
fn a_real_agents_run_on_a_worker_is_on_its_page() {
    let mut farm = Farm::new("1m");
    let name = farm.add_worker(1, SECRETS);
    let (daemon, worker) = (&farm.daemon, &farm.workers[0]);
    install_agents(worker);
    worker.write("../user/app/README", "only on the worker");
    let mock = Mock::start(worker, &json!({ "main": [{ "shell": "cat README" }, { "text": "It is read." }] }));
    let agent =
        format!("kind = 'claude', model = 'claude-sonnet-4-5', base_url = '{}', api_key_env = 'MOCK_KEY'", mock.url);
    daemon.add("job", &format!("prompt = 'MAIN_TASK'\nagent = {{ {agent} }}\n{ON_A_WORKER}"));
    daemon.ok("start job");
    let run = await_end(daemon, 1);
    assert_eq!((&run["outcome"], counts(&run["usage"])), (&json!("ok"), mock.served()), "{}", daemon.ok("logs 1"));

    at_each_width(|browser| {
        let link = daemon.ok("ui");
        browser.visit(link.trim());
        browser.visit(&format!("{}/runs/1", link.split_once("/login").unwrap().0));
        browser.see("#about", &name);
        for (part, shown) in
            [(".call", "cat README"), (".result", "only on the worker"), (".result ~ .agent", "It is read.")]
        {
            browser.see(&format!("#log {part}"), shown);
        }
    });
}
