//! Any program as an agent: the prompt goes in, and the output is the reply, apart from usage lines.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::kinds::{Agent, Facts};
use super::models::Model;
use super::own::Own;
use super::route::{Provider, Variables};
use super::{BYTES_PER_TOKEN, Decoder, ESTIMATE, Event, Invocation, Setting, Summary};
use crate::model::agent::{Access, Context, Profile};
use crate::model::fault::Diagnostic;
use crate::model::step::AgentTask;
use crate::model::tokens::{Call, Usage};

const MAX_USAGE_LINE: usize = 16 * 1024;

pub struct AnyCommand;

impl Agent for AnyCommand {
    fn facts(&self) -> Facts {
        let unseen = "it sees only the usage lines that the program prints; with none, usage is estimated from the \
                      text when the pass ends";
        Facts { unseen, ..Facts::default() }
    }

    fn invocation(&self, task: &AgentTask, setting: &Setting<'_>) -> (Invocation, Box<dyn Decoder>) {
        invocation(task, setting)
    }

    fn provider(&self, _: &Profile) -> Option<Provider> {
        None
    }

    fn own(&self, _: &Profile, _: Variables<'_>) -> Own {
        Own::default()
    }

    fn own_state(&self, _: &Profile, _: &Setting<'_>) -> Vec<PathBuf> {
        Vec::new()
    }

    fn model(&self, profile: &Profile, _: Variables<'_>, _: &Path) -> Option<Model> {
        profile.model.as_deref().map(Model::named)
    }

    fn access_caveat(&self, _: Access) -> Option<&'static str> {
        Some("loopd cannot enforce this on a `command` agent, which is told in LOOPD_ACCESS")
    }

    fn fits(&self, _: &Profile, context: Context) -> Result<(), Diagnostic> {
        if context == Context::Fresh {
            return Ok(());
        }
        Err(Diagnostic::new(
            "a `command` agent has no conversation to continue",
            "remove `context`; the program can keep what it needs in the file that LOOPD_NOTES names",
        ))
    }
}

fn invocation(task: &AgentTask, setting: &Setting<'_>) -> (Invocation, Box<dyn Decoder>) {
    let profile = &task.profile;
    let written = || profile.leading_args.iter().chain(&profile.args);
    let names = |placeholder| written().any(|arg| arg.contains(placeholder));
    let prompt_file = setting.scratch.join("prompt.md");
    let file = prompt_file.display().to_string();
    // Split first, so that a placeholder inside the prompt itself stays as it is.
    let fill = |arg: &String| {
        arg.split("{prompt}").map(|part| part.replace("{prompt_file}", &file)).collect::<Vec<_>>().join(&task.prompt)
    };
    let mut it = Invocation {
        listens: false,
        args: written().map(fill).collect(),
        env: vec![
            ("LOOPD_MODEL".to_owned(), profile.model.clone()),
            ("LOOPD_BASE_URL".to_owned(), setting.url.map(str::to_owned)),
        ],
        input: (!names("{prompt}") && !names("{prompt_file}")).then(|| task.prompt.clone()),
        files: names("{prompt_file}").then(|| (prompt_file.clone(), task.prompt.clone())).into_iter().collect(),
    };
    it.set("LOOPD_ACCESS", task.access.into());
    it.set("LOOPD_ALLOW", &profile.allow.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"));
    profile.api_key_env.iter().zip(setting.key).for_each(|(name, key)| it.set(name, key));
    (it, Box::new(Output::new(profile.model.as_deref().unwrap_or("unknown"), task.prompt.len())))
}

#[derive(Deserialize)]
struct Typed {
    r#type: String,
}

#[derive(Deserialize)]
struct UsageLine {
    model: Option<String>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

pub(super) struct Output {
    model: String,
    prompt_bytes: u64,
    reply_bytes: u64,
    calls: u64,
    /// Nothing but blanks has come on this line yet.
    at_line_start: bool,
    /// A line that began with `{`, kept back until it is known not to be a usage line.
    held: Vec<u8>,
}

impl Output {
    pub fn new(model: &str, prompt_bytes: usize) -> Self {
        let (model, prompt_bytes) = (model.to_owned(), prompt_bytes as u64);
        Self { model, prompt_bytes, reply_bytes: 0, calls: 0, at_line_start: true, held: Vec::new() }
    }

    fn reply(&mut self, text: &[u8], events: &mut Vec<Event>) {
        if let Some(last) = text.iter().rfind(|byte| !matches!(byte, b' ' | b'\t')) {
            self.at_line_start = *last == b'\n';
        }
        self.reply_bytes += text.len() as u64;
        match events.last_mut() {
            Some(Event::Reply(reply)) => reply.extend_from_slice(text),
            _ if text.is_empty() => {}
            _ => events.push(Event::Reply(text.to_vec())),
        }
    }

    fn release(&mut self, events: &mut Vec<Event>) {
        let line = std::mem::take(&mut self.held);
        let is_usage = memchr::memmem::find(&line, b"usage").is_some()
            && serde_json::from_slice::<Typed>(&line).is_ok_and(|typed| typed.r#type == "usage");
        if !is_usage {
            return self.reply(&line, events);
        }
        let Some((model, usage)) = serde_json::from_slice(&line).ok().and_then(counts) else {
            events.push(Event::Log(
                "[loopd] the next line needs input_tokens or output_tokens as whole numbers".to_owned(),
            ));
            return self.reply(&line, events);
        };
        self.calls += 1;
        let model = model.unwrap_or_else(|| self.model.clone());
        events.push(Event::Usage(Call::new(&self.calls.to_string(), &model, usage)));
    }
}

fn counts(line: UsageLine) -> Option<(Option<String>, Usage)> {
    let counts = [line.input_tokens, line.output_tokens, line.cache_read_tokens, line.cache_write_tokens];
    let [input, output, cache_read, cache_write] = counts.map(Option::unwrap_or_default);
    // A line with other names for its counts must not pass as a free call.
    counts.iter().any(Option::is_some).then_some((line.model, Usage { input, output, cache_read, cache_write }))
}

impl Decoder for Output {
    fn feed(&mut self, mut output: &[u8], events: &mut Vec<Event>) {
        while !output.is_empty() {
            if self.held.is_empty() {
                let (text, rest) = output.split_at(memchr::memchr(b'{', output).unwrap_or(output.len()));
                self.reply(text, events);
                output = rest;
            }
            let (line, rest) = output.split_at(memchr::memchr(b'\n', output).map_or(output.len(), |end| end + 1));
            output = rest;
            if !self.at_line_start {
                self.reply(line, events);
                continue;
            }
            self.held.extend_from_slice(line);
            if line.ends_with(b"\n") || self.held.len() > MAX_USAGE_LINE {
                self.release(events);
            }
        }
    }

    fn finish(&mut self, _: Option<i32>, events: &mut Vec<Event>) -> Summary {
        self.release(events);
        if self.calls == 0 {
            let [input, output] = [self.prompt_bytes, self.reply_bytes].map(|bytes| bytes.div_ceil(BYTES_PER_TOKEN));
            let usage = Usage { input, output, ..Usage::default() };
            events.push(Event::Usage(Call { estimated: true, ..Call::new(ESTIMATE, &self.model, usage) }));
        }
        Summary::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(output: &str, chunk: usize) -> (String, Vec<(u64, u64, bool)>) {
        let (mut decoder, mut events) = (Output::new("m", 10), Vec::new());
        output.as_bytes().chunks(chunk).for_each(|bytes| decoder.feed(bytes, &mut events));
        decoder.finish(None, &mut events);
        let (mut reply, mut calls) = (Vec::new(), Vec::new());
        for event in events {
            match event {
                Event::Reply(text) => reply.extend(text),
                Event::Usage(call) => calls.push((call.usage.input, call.usage.output, call.estimated)),
                _ => {}
            }
        }
        (String::from_utf8(reply).unwrap(), calls)
    }

    #[test]
    fn usage_lines_leave_the_reply_wherever_the_chunks_end() {
        let reply = "a {\"type\":\"usage\",\"input_tokens\":1}\n{\"type\":\"other usage\"}\n{ broken\n";
        let output = format!(
            "{{\"type\":\"usage\",\"input_tokens\":9}}\r\n{reply}{{ \"output_tokens\": 2, \"type\": \"usage\" }}"
        );
        for chunk in 1..output.len() {
            assert_eq!(decode(&output, chunk), (reply.to_owned(), vec![(9, 0, false), (0, 2, false)]), "{chunk}");
        }
    }

    #[test]
    fn with_no_readable_report_usage_is_estimated() {
        assert_eq!(decode("hello", 99).1, [(3, 2, true)]);
        assert_eq!(decode("{\"type\":\"usage\",\"input_tokens\":-1}", 99).1, [(3, 9, true)]);
        assert_eq!(decode("{\"type\":\"usage\",\"prompt_tokens\":9}", 99).1, [(3, 9, true)]);
    }
}
