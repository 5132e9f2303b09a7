//! The tools of the built-in agents, and what each level of access lets them do.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::model::agent::Access;
use crate::model::excerpt::Excerpt;
use crate::model::text::one_line;

/// Of one result. Every later call pays for it again.
const MAX_OUTPUT: usize = 16 * 1024;
const MAX_FILE: u64 = 16 << 20;
const COMMAND_TIMEOUT: Duration = Duration::from_secs(600);
/// A process that a command leaves in the background keeps its pipe open, and is not waited for.
const LINGER: Duration = Duration::from_millis(100);
const NOT_SEARCHED: [&str; 3] = [".git", "node_modules", "target"];

pub struct Tool {
    pub name: &'static str,
    pub about: &'static str,
    /// All are text, and needed, but for `line`.
    fields: &'static [&'static str],
    changes: bool,
}

#[rustfmt::skip]
const TOOLS: [Tool; 5] = [
    Tool { name: "read_file", about: "Read a file, from `line` on, or list a folder.", fields: &["path", "line"], changes: false },
    Tool { name: "search", about: "Find the lines that hold `text`, in any case, under `path`.", fields: &["text", "path"], changes: false },
    Tool { name: "bash", about: "Run a shell command, for 10 minutes at most.", fields: &["command"], changes: true },
    Tool { name: "write_file", about: "Create or replace a file.", fields: &["path", "content"], changes: true },
    Tool { name: "edit_file", about: "Replace `old`, which must occur once in the file, with `new`.", fields: &["path", "old", "new"], changes: true },
];

impl Tool {
    pub fn schema(&self) -> Value {
        let property =
            |name: &&str| ((*name).to_owned(), json!({ "type": if *name == "line" { "integer" } else { "string" } }));
        let required: Vec<_> = self.fields.iter().filter(|name| **name != "line").collect();
        let properties: serde_json::Map<_, _> = self.fields.iter().map(property).collect();
        json!({ "type": "object", "properties": properties, "required": required })
    }
}

pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub input: Value,
}

/// What the model is told in place of a result.
#[derive(Debug)]
pub struct Refusal {
    pub why: String,
    /// `access` forbids it.
    pub is_denial: bool,
}

impl<E: std::fmt::Display> From<E> for Refusal {
    fn from(why: E) -> Self {
        Self { why: why.to_string(), is_denial: false }
    }
}

pub struct Toolbox {
    access: Access,
    /// The folders in which `edit` may write.
    writable: Vec<PathBuf>,
}

impl Toolbox {
    pub fn new(access: Access, notes_folder: &Path) -> Self {
        Self {
            access,
            writable: [Path::new("."), notes_folder].iter().filter_map(|it| it.canonicalize().ok()).collect(),
        }
    }

    pub fn offered(&self) -> Vec<Tool> {
        TOOLS.into_iter().filter(|tool| !tool.changes || self.access != Access::Read).collect()
    }

    pub async fn run(&self, call: &ToolCall) -> Result<String, Refusal> {
        if self.offered().iter().all(|tool| tool.name != call.name) {
            let why = format!("there is no tool `{}` under access = \"{}\"", call.name, self.access);
            return Err(Refusal { why, is_denial: self.access == Access::Read });
        }
        let field =
            |name: &str| call.input[name].as_str().ok_or_else(|| format!("`{name}` is missing, or was cut off"));
        let output = match &*call.name {
            "read_file" => read(field("path")?.as_ref(), call.input["line"].as_u64().unwrap_or(1))?,
            "search" => search(field("text")?, field("path").unwrap_or(".").as_ref()),
            "bash" => shell(field("command")?).await?,
            "write_file" => self.write(field("path")?.as_ref(), field("content")?)?,
            _ => {
                let (path, old) = (Path::new(field("path")?), field("old")?);
                let mut text = String::new();
                open(path)?.read_to_string(&mut text)?;
                match text.matches(old).count() {
                    1 => self.write(path, &text.replacen(old, field("new")?, 1))?,
                    count => return Err(format!("`old` occurs {count} times").into()),
                }
            }
        };
        Ok(if output.is_empty() { "(nothing)".to_owned() } else { output })
    }

    fn write(&self, path: &Path, content: &str) -> Result<String, Refusal> {
        let real = resolve(&std::path::absolute(path)?)?;
        if self.access != Access::Full && !self.writable.iter().any(|folder| real.starts_with(folder)) {
            return Err(Refusal { why: format!("{} is outside the folder", real.display()), is_denial: true });
        }
        real.parent().map(fs::create_dir_all).transpose()?;
        fs::write(&real, content)?;
        Ok(format!("wrote {} bytes", content.len()))
    }
}

/// Where a write to `path` would land, with every link followed. A link that leads nowhere is an error.
fn resolve(path: &Path) -> std::io::Result<PathBuf> {
    let mut real = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(real.pop()),
            _ => real.push(part),
        }
        if real.is_symlink() {
            real = real.canonicalize()?;
        }
    }
    Ok(real)
}

/// Opening a pipe or a device could block for ever.
fn open(path: &Path) -> Result<BufReader<fs::File>, Refusal> {
    match fs::metadata(path)? {
        it if it.is_file() && it.len() <= MAX_FILE => Ok(BufReader::new(fs::File::open(path)?)),
        _ => Err("this is not a plain file of 16 MiB at most".into()),
    }
}

fn lines(path: &Path) -> Result<impl Iterator<Item = (u64, String)> + use<>, Refusal> {
    Ok((1..)
        .zip(open(path)?.split(b'\n').map_while(Result::ok).map(|line| String::from_utf8_lossy(&line).into_owned())))
}

/// As many as fit, and then what `more` says of the first that does not.
fn fill<T>(lines: impl Iterator<Item = (T, String)>, more: impl Fn(T) -> String) -> String {
    let mut output = String::new();
    for (place, line) in lines {
        if !output.is_empty() && output.len() + line.len() > MAX_OUTPUT {
            return output + &more(place);
        }
        output += &line[..line.floor_char_boundary(MAX_OUTPUT)];
        output.push('\n');
    }
    output
}

fn read(path: &Path, from: u64) -> Result<String, Refusal> {
    let more = |line| format!("[it goes on at line {line}]");
    if !path.is_dir() {
        return Ok(fill(lines(path)?.skip_while(|(number, _)| *number < from), more));
    }
    let name = |entry: fs::DirEntry| {
        format!("{}{}", entry.file_name().display(), if entry.path().is_dir() { "/" } else { "" })
    };
    let mut names: Vec<_> = fs::read_dir(path)?.flatten().map(name).collect();
    names.sort();
    Ok(fill((1..).zip(names).skip_while(|(number, _)| *number < from), more))
}

fn search(text: &str, path: &Path) -> String {
    let text = &text.to_lowercase();
    let is_wanted =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || NOT_SEARCHED.iter().all(|name| entry.file_name() != *name);
    let files = walkdir::WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_wanted).flatten();
    let found = files.flat_map(|file| {
        let lines = lines(file.path()).into_iter().flatten().take_while(|(_, line)| !line.contains('\0'));
        let hits = lines.filter(move |(_, line)| line.to_lowercase().contains(text));
        hits.map(move |(number, line)| ((), format!("{}:{number}: {}", file.path().display(), one_line(&line, 300))))
    });
    fill(found, |()| "[there are more; narrow the search]".to_owned())
}

async fn shell(command: &str) -> Result<String, Refusal> {
    let (reader, writer) = std::io::pipe()?;
    let mut shell = tokio::process::Command::new(if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" });
    shell.args(["-c", command]).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
    let mut child = shell.spawn()?;
    drop(shell);
    let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let (mut pipe, mut output) =
        (tokio::net::unix::pipe::Receiver::from_owned_fd(reader.into())?, Excerpt::for_prompt());
    let status = {
        let mut reading = std::pin::pin!(async {
            let mut chunk = [0; 8192];
            while let Ok(count @ 1..) = pipe.read(&mut chunk).await {
                output.push(&chunk[..count]);
            }
        });
        let mut ending = std::pin::pin!(tokio::time::timeout(COMMAND_TIMEOUT, child.wait()));
        tokio::select! {
            () = &mut reading => ending.await,
            status = &mut ending => (status, tokio::time::timeout(LINGER, reading).await).0,
        }
    };
    // Else a server that the command left running would die of its next line of output.
    tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
    let end = match status {
        Ok(Ok(status)) if status.success() => String::new(),
        Ok(status) => format!("\n[{}]", status?),
        Err(_) => {
            let _ = group.map(|group| kill_process_group(group, Signal::KILL));
            "\n[killed after 10 minutes]".to_owned()
        }
    };
    Ok((output.into_text() + &end).trim_start_matches('\n').to_owned())
}
