//! A mock provider that speaks the four APIs, streamed and not. It bills a token for every four bytes of a request, and
//! the output that it was told to, within the request's cap.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};

use serde_json::{Value, json};

use crate::harness::text;

pub const KEY: &str = "dummy-key-for-the-mock";

#[derive(Clone)]
pub enum Step {
    Say(&'static str),
    /// Writes this many tokens, if it may.
    Write(u64),
    Tool(&'static str, Value),
    /// Begins its reply, and goes on when it is released.
    Stall,
    /// The same, with the reply of another step.
    #[cfg(feature = "temporal")]
    StallOn(Box<Step>),
    /// Begins its reply, and hangs up.
    Drop,
    /// A status, header lines, and the `error` object.
    Fail(u16, &'static str, Value),
    /// Streams just these events, whatever was asked. What they bill is the test's to know.
    Events(Value),
}

#[derive(Clone)]
pub struct Seen {
    /// The request line and the headers, in lower case.
    pub head: String,
    pub body: Value,
    pub cap: Option<u64>,
    pub input: u64,
    pub output: u64,
}

#[derive(Default)]
struct State {
    /// The last step repeats.
    script: VecDeque<Step>,
    seen: Vec<Seen>,
    is_released: bool,
}

pub struct Provider {
    pub url: String,
    shared: Arc<(Mutex<State>, Condvar)>,
}

impl Provider {
    pub fn start(script: impl IntoIterator<Item = Step>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = State { script: script.into_iter().collect(), ..State::default() };
        let provider = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            shared: Arc::new((state.into(), Condvar::new())),
        };
        let shared = Arc::clone(&provider.shared);
        std::thread::spawn(move || {
            for (stream, shared) in listener.incoming().flatten().zip(std::iter::repeat(shared)) {
                std::thread::spawn(move || answer(stream, &shared));
            }
        });
        provider
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.shared.0.lock().unwrap().seen.clone()
    }

    pub fn billed(&self) -> u64 {
        self.seen().iter().map(|call| call.input + call.output).sum()
    }

    pub fn release(&self) {
        self.shared.0.lock().unwrap().is_released = true;
        self.shared.1.notify_all();
    }

    /// An inline built-in agent that talks to it.
    pub fn agent(&self, kind: &str) -> String {
        format!("agent = {{ kind = '{kind}', model = 'm', base_url = '{}' }}", self.url)
    }
}

fn answer(mut stream: TcpStream, (state, released): &(Mutex<State>, Condvar)) -> Option<()> {
    let mut reader = BufReader::new(&stream);
    let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head = lines.collect::<Vec<_>>().join("\n").to_lowercase();
    let mut bytes =
        vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0)];
    reader.read_exact(&mut bytes).ok()?;
    let (body, path): (Value, _) =
        (serde_json::from_slice(&bytes).unwrap_or_default(), head.split(' ').nth(1)?.to_owned());
    let caps = [&body["max_tokens"], &body["max_output_tokens"], &body["generationConfig"]["maxOutputTokens"]];
    let cap = caps.into_iter().find_map(Value::as_u64);

    let mut locked = state.lock().unwrap();
    let step = if locked.script.len() > 1 { locked.script.pop_front()? } else { locked.script[0].clone() };
    let (stalls, step) = match step {
        #[cfg(feature = "temporal")]
        Step::StallOn(step) => (true, *step),
        step => (matches!(step, Step::Stall), step),
    };
    let (input, output) = match step {
        Step::Fail(..) | Step::Events(_) => (0, 0),
        Step::Write(wanted) => (bytes.len() as u64 / 4, wanted.min(cap.unwrap_or(u64::MAX))),
        _ => (bytes.len() as u64 / 4, 100),
    };
    locked.seen.push(Seen { head, body: body.clone(), cap, input, output });
    drop(locked);

    if let Step::Fail(status, headers, error) = &step {
        return write!(
            stream,
            "HTTP/1.1 {status} No\r\n{headers}connection: close\r\n\r\n{}",
            json!({ "error": error })
        )
        .ok();
    }
    let [first, last, whole] = match &step {
        Step::Events(events) => [events.clone(), json!([]), Value::Null],
        _ => reply(&path, &body, &step, input, output),
    };
    let event =
        |event: &Value| event.as_array().unwrap().iter().map(|event| format!("data: {event}\n\n")).collect::<String>();
    let is_stream = body["stream"] == true || path.contains("stream");
    let [first, last] = if is_stream { [event(&first), event(&last)] } else { [String::new(), whole.to_string()] };
    write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{first}").ok()?;
    match step {
        Step::Drop => return None,
        _ if stalls => drop(released.wait_while(state.lock().unwrap(), |state| !state.is_released)),
        _ => {}
    }
    stream.write_all(last.as_bytes()).ok()
}

/// The events before the usage, those from it on, and the same reply unstreamed.
fn reply(path: &str, body: &Value, step: &Step, input: u64, output: u64) -> [Value; 3] {
    let words = if let Step::Say(words) = step { words } else { "Working." };
    let tool = if let Step::Tool(name, input) = step { Some((name, input)) } else { None };
    if path.contains("/messages") {
        let call = tool.map(|(name, input)| json!({ "type": "tool_use", "id": "t", "name": name, "input": input }));
        let content: Vec<_> = [json!({ "type": "text", "text": words })].into_iter().chain(call).collect();
        let counts = json!({ "input_tokens": input, "output_tokens": 1 });
        let start = json!({ "type": "message_start", "message": { "id": "msg", "usage": counts } });
        let blocks = content
            .iter()
            .zip(0..)
            .map(|(block, index)| json!({ "type": "content_block_start", "index": index, "content_block": block }));
        let whole = json!({ "type": "message", "content": content, "usage": { "input_tokens": input, "output_tokens": output } });
        [
            [start].into_iter().chain(blocks).collect(),
            json!([{ "type": "message_delta", "usage": { "output_tokens": output } }]),
            whole,
        ]
    } else if path.contains("/responses") {
        let said =
            json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": words }] });
        let call = tool.map(|(name, input)| {
            json!({ "type": "function_call", "call_id": "t", "name": name, "arguments": input.to_string() })
        });
        let items: Vec<_> =
            [json!({ "type": "reasoning", "encrypted_content": "x" }), said].into_iter().chain(call).collect();
        let whole = json!({ "id": "r", "output": items, "usage": { "input_tokens": input, "output_tokens": output } });
        [
            json!([{ "type": "response.output_text.delta", "delta": words }]),
            json!([{ "type": "response.completed", "response": whole }]),
            whole,
        ]
    } else if path.contains("/chat/") {
        let calls = tool
            .map(|(name, input)| [json!({ "id": "t", "function": { "name": name, "arguments": input.to_string() } })]);
        let (message, usage) = (
            json!({ "content": words, "tool_calls": calls }),
            json!({ "prompt_tokens": input, "completion_tokens": output }),
        );
        let counts =
            (body["stream_options"]["include_usage"] == true).then(|| json!({ "choices": [], "usage": usage }));
        let last = [json!({ "choices": [{ "finish_reason": "stop" }] })].into_iter().chain(counts).collect();
        [
            json!([{ "choices": [{ "delta": message }] }]),
            last,
            json!({ "choices": [{ "message": message }], "usage": usage }),
        ]
    } else {
        let content = json!({ "parts": [{ "text": words }] });
        let usage = json!({ "promptTokenCount": input, "candidatesTokenCount": output });
        let whole = json!({ "candidates": [{ "content": content, "finishReason": "STOP" }], "usageMetadata": usage });
        [json!([{ "candidates": [{ "content": content }] }]), json!([whole]), whole]
    }
}

/// The output of the last tool that a built-in agent ran before this call.
pub fn last_result(call: &Seen) -> &str {
    let last = call.body.get("input").unwrap_or(&call.body["messages"]).as_array().unwrap().last().unwrap();
    let content = last.get("output").unwrap_or(&last["content"]);
    content.as_str().unwrap_or_else(|| text(&content[0]["content"]))
}
