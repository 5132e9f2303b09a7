//! Calls whose bill is not what their size says.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::harness::{Home, assert_has, text};
use crate::provider::{Provider, Step};
use crate::proxy::Pass;

const MESSAGES: &str = "POST /TOKEN/v1/messages";
const RESPONSES: &str = "POST /TOKEN/v1/responses";

fn pass(steps: impl IntoIterator<Item = Step>, budget: &str) -> (Home, Provider, Pass) {
    let (home, provider) = (Home::started(), Provider::start(steps));
    let pass = Pass::start(&home, &provider, "job", budget);
    (home, provider, pass)
}

fn ask(more: Value) -> Value {
    let mut body = json!({ "model": "claude-sonnet-5-6", "max_tokens": 128_000, "stream": true });
    more.as_object().unwrap().iter().for_each(|(key, value)| body[key] = value.clone());
    body
}

/// A reply of Anthropic's with these final counts.
fn billed_as(usage: Value) -> Step {
    let start = json!({ "type": "message_start", "message": { "id": "msg", "usage": { "input_tokens": 1 } } });
    Step::Events(json!([start, { "type": "message_delta", "usage": usage }]))
}

#[test]
fn a_screenshot_or_a_short_pdf_needs_room_for_what_it_is_billed_and_not_for_its_bytes() {
    let head = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x07\x80\0\0\x04\x38";
    let png = STANDARD.encode([&head[..], &vec![7; 1_900_000]].concat());
    let pdf = STANDARD.encode([&include_bytes!("../fixtures/three-pages.pdf")[..], &vec![b' '; 500_000]].concat());
    let [png_url, pdf_url] =
        [("image/png", &png), ("application/pdf", &pdf)].map(|(kind, it)| format!("data:{kind};base64,{it}"));
    let (_home, provider, pass) = pass([Step::Fail(400, "", json!("not billed"))], "budget.tokens_per_run = '50k'");
    let gemini = "POST /TOKEN/v1beta/models/gemini-3.8-flash:generateContent";
    let attachments = [
        (MESSAGES, json!({ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": png } })),
        (MESSAGES, json!({ "type": "document", "source": { "media_type": "application/pdf", "data": pdf } })),
        (RESPONSES, json!({ "type": "input_image", "image_url": png_url })),
        (RESPONSES, json!({ "type": "input_file", "filename": "a.pdf", "file_data": pdf_url })),
        ("POST /TOKEN/v1/chat/completions", json!({ "type": "image_url", "image_url": { "url": png_url } })),
        (gemini, json!({ "inlineData": { "mimeType": "image/png", "data": png } })),
        (gemini, json!({ "inlineData": { "mimeType": "application/pdf", "data": pdf } })),
    ];
    for (head, block) in &attachments {
        let (_, answer) = pass.call(head, &json!({ "model": "m", "messages": [{ "content": [block] }] }));
        assert_has(answer, "not billed");
    }
    // The same bytes as text are billed as text.
    let as_text = json!({ "type": "document", "source": { "type": "text", "data": format!("see {pdf}") } });
    assert_eq!(pass.call(MESSAGES, &ask(json!({ "messages": [{ "content": [as_text] }] }))).0, 402);
    assert_eq!(provider.seen().len(), attachments.len());
}

#[test]
fn each_iteration_of_a_reply_is_booked_at_its_own_models_price() {
    let step = |kind, model: Option<&str>, input, output| json!({ "type": kind, "model": model, "input_tokens": input, "output_tokens": output });
    let iterations = [
        step("compaction", None, 100_000, 3000),
        step("message", Some("claude-sonnet-5-6"), 2000, 0),
        step("advisor_message", Some("claude-fable-5-2"), 50_000, 1000),
        step("fallback_message", Some("claude-opus-5-6"), 2000, 100),
    ];
    let reply = billed_as(json!({ "input_tokens": 2000, "output_tokens": 100, "iterations": iterations }));
    let (home, _provider, pass) = pass([reply], "");
    assert_eq!(pass.call(MESSAGES, &ask(json!({}))).0, 200);
    let rows = home.json("usage --by model");
    let rows: Vec<_> = rows.as_array().unwrap().iter().map(|it| json!([it["key"], it["tokens"], it["usd"]])).collect();
    assert_eq!(
        json!(rows),
        json!([
            ["claude-sonnet-5-6", 105_000, 0.234],
            ["claude-fable-5-2", 51_000, 0.44],
            ["claude-opus-5-6", 2100, 0.01]
        ])
    );
}

#[test]
fn a_thread_is_bounded_as_the_whole_conversation_and_one_that_was_not_seen_is_sent_again() {
    let (home, provider, pass) =
        pass([billed_as(json!({ "input_tokens": 60_000, "output_tokens": 10 }))], "budget.tokens_per_run = '100k'");
    let goes_on = ask(json!({ "thread": { "type": "continue", "previous_message_id": "msg" } }));
    let (status, answer) = pass.call(MESSAGES, &goes_on);
    assert_eq!(status, 404);
    assert_has(answer, "\"error_code\":\"thread_not_found\"");
    assert_eq!(pass.call(MESSAGES, &ask(json!({ "thread": { "type": "create" } }))).0, 200);
    pass.call(MESSAGES, &goes_on);
    assert_has(text(&home.await_run("job", "over_budget")["reason"]), "the next call needs room for 61");
    assert_eq!(provider.seen().len(), 1);
}

#[test]
fn every_attempt_that_a_call_may_make_fits_and_stored_text_is_refused() {
    let (_home, provider, pass) = pass([Step::Fail(400, "", json!("not billed"))], "budget.usd_per_run = 1");
    let chain = json!([{ "model": "claude-fable-5-2", "max_tokens": 128_000 }, { "model": "claude-opus-5-6" }]);
    pass.call(MESSAGES, &ask(json!({ "fallbacks": chain })));
    pass.call(MESSAGES, &ask(json!({ "fallbacks": "default" })));
    pass.call(MESSAGES, &ask(json!({ "context_management": { "edits": [{ "type": "compact_20260112" }] } })));
    let (status, answer) = pass.call(RESPONSES, &json!({ "model": "m", "prompt": { "id": "pmpt_1" } }));
    assert_eq!(status, 400);
    assert_has(answer, "`prompt` cannot be bounded");

    let [chained, left_open, compacting] = &provider.seen()[..] else { panic!("three calls are to go out") };
    // Three attempts at $40 for a million tokens, one at $10, and two at $10.
    for (call, most) in [(chained, 8333), (left_open, 100_000), (compacting, 50_000)] {
        assert!((most * 95 / 100..=most).contains(&call.cap.unwrap()), "{:?}", call.cap);
    }
    assert_eq!(chained.body["fallbacks"][0]["max_tokens"], chained.cap.unwrap());
    assert_eq!(left_open.body.get("fallbacks"), None);
}

#[test]
fn a_reply_that_an_overload_breaks_off_costs_its_input_and_a_marked_guess_at_its_output() {
    let broken = json!([
        { "type": "message_start", "message": { "usage": { "input_tokens": 700, "output_tokens": 1 } } },
        { "type": "content_block_delta", "delta": { "type": "text_delta", "text": "word ".repeat(40) } },
        { "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" } },
    ]);
    let (home, _provider, pass) = pass([Step::Events(broken)], "");
    pass.call(MESSAGES, &ask(json!({})));
    let booked = &home.json("usage")[0];
    assert_eq!([&booked["input"], &booked["estimated"]], [&json!(700), &json!(true)]);
    assert!((2200..40_000).contains(&booked["output"].as_u64().unwrap()), "{booked}");
}

#[test]
fn a_call_with_no_cap_gets_all_that_its_model_and_the_budget_allow_and_a_search_passes() {
    let (_home, provider, pass) = pass([Step::Fail(400, "", json!("not billed"))], "budget.usd_per_run = 4");
    for model in ["gpt-6.2-sol", "gpt-6.3-astra"] {
        pass.call(RESPONSES, &json!({ "model": model }));
    }
    let caps: Vec<_> = provider.seen().iter().map(|call| call.cap.unwrap() / 1000).collect();
    assert_eq!(caps, [128, 99]);
    assert_has(pass.call("POST /TOKEN/v1/alpha/search", &json!({ "model": "m" })).1, "not billed");
}
