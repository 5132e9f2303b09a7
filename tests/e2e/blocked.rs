//! One task that cannot be done does not hold up the rest.

use crate::harness::{Home, agent, assert_has, text};
use crate::proof::assert_ends;
use crate::steering::{ended, story};

/// Ticks the task that it is pointed at, unless that is a hard one.
const WORKER: &str = r#"task=$(grep -A2 'Do this one next' | tail -n 1); echo "$task" >> tried
case $task in
  hard*) [ -e key ] || { echo '<blocked>no key</blocked>'; exit; } ;;
esac
sed -i "s/\[ ] $task/[x] $task/" todo.md; echo Done."#;

#[test]
fn blocked_tasks_are_passed_over_told_and_listed_and_tried_again_on_continue() {
    let home = Home::started();
    home.write("todo.md", "- [ ] hard1\n- [ ] hard2\n- [ ] hard3\n- [-] shelved\n- [ ] easy\n");
    // What it notes of its tries is no progress, so three blocked tasks in a row would look like a stall.
    home.add("job", &agent(&WORKER.replace(">> tried", ">> ~/tried"), "loop.until = { tasks = 'todo.md' }"));
    let run = ended(&home, 1);
    let rest = "1/5 tasks in todo.md are done, and the rest are blocked: hard1 (no key), hard2 (no key), hard3 (no key), shelved";
    assert_ends(&run, "exhausted", rest);
    assert_eq!((&*home.read("../user/tried"), story(&run, "blocked").len()), ("hard1\nhard2\nhard3\neasy\n", 4));
    let inbox = home.json("inbox");
    let told: Vec<_> =
        inbox.as_array().unwrap().iter().filter(|it| it["kind"] == "blocked").map(|it| text(&it["text"])).collect();
    assert!(told.len() == 4 && told.contains(&"This task is passed over: hard2 (no key)"), "{told:?}");

    home.write("key", "");
    home.ok("continue 1");
    assert_ends(&ended(&home, 1), "exhausted", "4/5 tasks in todo.md are done, and the rest are blocked: shelved");
    let needs = home.json("digest")["needs_you"].clone();
    assert!(needs["total"] == 1 && text(&needs["lines"][0]["text"]).ends_with("shelved"), "{needs}");
}

#[test]
fn a_list_with_only_blocked_tasks_costs_nothing() {
    let home = Home::new();
    home.write("todo.md", "- [x] a\n- [-] b\n");
    for keys in ["loop.until = { all = [{ tasks = 'todo.md' }, 'true'] }", "each.tasks = 'todo.md'"] {
        let run = home.run("job", &agent(WORKER, keys));
        assert_ends(&run, "exhausted", "blocked: b");
    }
    assert_eq!(home.read("tried"), "");
}

#[test]
fn a_fan_out_gives_a_blocked_task_no_child_and_a_child_that_is_blocked_ends_at_once() {
    let home = Home::started();
    home.write("todo.md", "- [ ] hard\n- [-] shelved\n- [ ] easy\n");
    let script = "[ $LOOPD_ITEM = easy ] && touch easy || echo '<blocked>no key</blocked>'";
    home.add("job", &agent(script, "each.tasks = 'todo.md'\nloop.until = 'test -e $LOOPD_ITEM'"));
    assert_ends(&ended(&home, 1), "exhausted", "hard (exhausted); blocked: shelved");
    assert_ends(&home.json("show 2"), "exhausted", "it is blocked: no key");
    assert_eq!([&home.json("show 2")["passes"], &home.runs("job").len().into()], [1, 3]);
    assert_has(home.ok("inbox"), "passed over: shelved");
}
