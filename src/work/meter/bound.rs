//! An upper bound on the input tokens of a call, without the provider's tokenizer.
//!
//! No token is shorter than a byte, so a request's size bounds it, four times too high. An agent sends most of a
//! request again with its next one, and the provider has counted that part. So the bound is an earlier request's true
//! count, plus the bytes that it did not hold. Requests are compared value by value, since agents also move cache marks
//! and rewrite early messages.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use super::attachment;
use super::outline::{Members, Outline, Shape, unquoted};
use super::request::Request;
use crate::model::tokens::Usage;

/// What a provider wraps around any request, and around one that offers tools.
const FRAME: u64 = 64;
const TOOLS_FRAME: u64 = 600;
/// Where two parts meet, the same text can split into tokens differently.
const SEAM: u64 = 8;
const MAX_DEPTH: usize = 15;
const REMEMBERED: usize = 64;
/// These stand for earlier output, such as hidden reasoning, which is billed as input again.
const STAND_INS: [&str; 3] = ["signature", "encrypted_content", "thoughtSignature"];

/// A request as its single values, each a hash with the most tokens that it can add.
#[derive(Default)]
pub struct Contents {
    /// The provider and the model: counts do not carry over between tokenizers.
    reader: u64,
    values: Vec<(u64, u64)>,
    /// What may be billed in this call although it was sent, unbilled, in an earlier one.
    always: u64,
    has_stand_ins: bool,
    /// It names items that the provider stores, so its own size says nothing of theirs.
    has_references: bool,
    pub asks_long_cache: bool,
    /// The reply that it goes on from, whose conversation the provider holds.
    follows: Option<String>,
}

struct Counted {
    reader: u64,
    hashes: Vec<u64>,
    usage: Usage,
    reply_id: Option<String>,
    /// It is the first of its conversation, and so the best guide to the next one's.
    opens: bool,
}

/// The latest requests that a provider has counted.
#[derive(Default)]
pub struct Known {
    hasher: RandomState,
    counted: VecDeque<Counted>,
}

impl Contents {
    pub fn of(request: &Request<'_>, provider: &str, hasher: &RandomState) -> Self {
        let (reader, follows) = (hasher.hash_one((provider, &request.model)), request.follows());
        let mut contents = Self { reader, follows, values: vec![(0, FRAME)], ..Self::default() };
        let fields = request.fields.iter().map(|(key, value)| (key.into(), Outline::of(value, MAX_DEPTH)));
        contents.object(&fields.collect(), Place { hasher, model: &request.model, path: 0, key: "" });
        contents.values.sort_unstable();
        contents
    }

    fn object(&mut self, fields: &Members<'_>, place: Place<'_>) {
        let text = |key: &str| fields.get(key).map_or("", |value| value.text.trim_matches('"'));
        if text("defer_loading") == "true" {
            self.always += fields.values().map(|value| value.text.len() as u64 + SEAM).sum::<u64>();
        }
        self.asks_long_cache |= place.key == "cache_control" && text("ttl") == "1h";
        self.has_stand_ins |= STAND_INS.iter().any(|key| fields.contains_key(*key));
        self.has_references |= text("type") == "item_reference";
        if let Some(weight) = attached(fields, place) {
            let hash = parts(fields).fold(place.path, |hash, part| place.hasher.hash_one((hash, part)));
            return self.values.push((hash, weight));
        }
        for (key, value) in fields {
            let path = place.hasher.hash_one((place.path, key));
            let frame = if key == "tools" { TOOLS_FRAME } else { 0 };
            self.values.push((path, key.len() as u64 + 3 + frame));
            // Agents switch between plain text and a block that holds it.
            let path = if key == "text" { place.path } else { path };
            self.value(value, Place { path, key, ..place });
        }
    }

    fn value(&mut self, value: &Outline<'_>, place: Place<'_>) {
        let kept = match &value.shape {
            Shape::Object(fields) => {
                self.object(fields, place);
                "{}"
            }
            Shape::Array(items) => {
                items.iter().for_each(|item| self.value(item, place));
                "[]"
            }
            Shape::Whole => value.text,
        };
        self.values.push((place.hasher.hash_one((place.path, kept)), kept.len() as u64 + 1));
    }

    /// The weight of the values that `hashes` lacks, and how many it has. Both are sorted.
    fn beyond(&self, hashes: &[u64]) -> (u64, usize) {
        let (mut earlier, mut added, mut shared) = (hashes.iter().peekable(), self.always, 0);
        for (hash, weight) in &self.values {
            while earlier.next_if(|other| *other < hash).is_some() {}
            match earlier.next_if_eq(&hash) {
                Some(_) => shared += 1,
                None => added += weight,
            }
        }
        (added, shared)
    }
}

#[derive(Clone, Copy)]
struct Place<'a> {
    hasher: &'a RandomState,
    model: &'a str,
    /// A hash of the keys that lead here: the same text under another key may be billed differently.
    path: u64,
    key: &'a str,
}

/// Agents move their cache marks, so those are no part of what a block is.
fn parts<'a>(fields: &'a Members<'_>) -> impl Iterator<Item = &'a str> {
    fields.iter().filter(|(key, _)| *key != "cache_control").map(|(_, value)| value.text)
}

/// The most tokens of a block that holds an image or a PDF.
fn attached(fields: &Members<'_>, place: Place<'_>) -> Option<u64> {
    let text = |key: &str| fields.get(key).map_or("", |value| value.text.trim_matches('"'));
    let is_image = matches!(text("type"), "image" | "image_url" | "input_image")
        || ["mimeType", "mime_type"].iter().any(|key| text(key).starts_with("image/"));
    let is_file =
        matches!(text("type"), "document" | "input_file" | "file") || matches!(place.key, "inlineData" | "inline_data");
    if !is_image && !is_file {
        return None;
    }
    let inner = fields.values().filter_map(|it| if let Shape::Object(inner) = &it.shape { Some(inner) } else { None });
    let holds_data = |(key, _): &(&Cow<'_, str>, _)| matches!(&***key, "data" | "file_data" | "image_url" | "url");
    let mut candidates = [fields].into_iter().chain(inner).flatten().filter(holds_data).map(|(_, value)| value.text);
    let size = parts(fields).map(str::len).sum::<usize>() as u64;
    let measured = candidates.find_map(|quoted| {
        let tokens = attachment::tokens(&unquoted(quoted), place.model)?;
        Some(tokens.saturating_add(size.saturating_sub(quoted.len() as u64)))
    });
    // One that is given by its address, or in a form that is not known here.
    measured.or(is_image.then(|| attachment::any_image(place.model) + size / 4))
}

/// Why a call's input has no bound.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unseen {
    Reply,
    Item,
}

impl std::fmt::Display for Unseen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Reply => "this call goes on from a reply that the proxy has not seen; send the whole conversation",
            Self::Item => "an `item_reference` names what the proxy has not seen; send the item",
        })
    }
}

impl Known {
    pub fn hasher(&self) -> RandomState {
        self.hasher.clone()
    }

    pub fn bound(&self, contents: &Contents) -> Result<u64, Unseen> {
        let alone = contents.beyond(&[]).0;
        if let Some(id) = &contents.follows {
            let earlier = self.counted.iter().find(|it| it.reply_id.as_ref() == Some(id));
            let held = earlier.map(|it| it.usage.whole_input() + it.usage.output);
            return held.map(|held| held + alone).ok_or(Unseen::Reply);
        }
        let comparable = self.counted.iter().filter(|it| it.reader == contents.reader && !it.hashes.is_empty());
        let earlier: Vec<_> = comparable.map(|it| (contents.beyond(&it.hashes).0, it.usage)).collect();
        let closest = earlier.iter().min_by_key(|(added, _)| *added);
        if contents.has_references {
            let held = closest.map(|(added, usage)| usage.whole_input() + usage.output + added + SEAM);
            return held.ok_or(Unseen::Item);
        }
        let carried = closest.filter(|_| contents.has_stand_ins).map_or(0, |(_, usage)| usage.output);
        let bounds = earlier.iter().map(|(added, usage)| usage.whole_input() + added + SEAM);
        Ok(bounds.fold(alone, u64::min) + carried)
    }

    /// Takes in a provider's count. It replaces that of the request before it in the same conversation.
    pub fn learn(&mut self, contents: &Contents, usage: Usage, reply_id: Option<String>) {
        // A server that counts no input tells nothing.
        if usage.whole_input() == 0 {
            return;
        }
        let is_carried_on =
            |it: &Counted| it.reader == contents.reader && contents.beyond(&it.hashes).1 * 20 > it.hashes.len() * 19;
        let before = self.counted.iter().rposition(is_carried_on);
        let hashes = contents.values.iter().filter(|_| contents.follows.is_none()).map(|(hash, _)| *hash).collect();
        if let Some(index) = before.filter(|index| !self.counted[*index].opens) {
            self.counted.remove(index);
        }
        if self.counted.len() == REMEMBERED {
            self.counted.pop_front();
        }
        let (reader, usage, opens) = (contents.reader, usage.bounded(), before.is_none());
        self.counted.push_back(Counted { reader, hashes, usage, reply_id, opens });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::routine::tests::seeded;
    use crate::work::meter::Api;

    fn contents(known: &Known, body: &Value) -> Contents {
        let body = body.to_string();
        Contents::of(&Request::read(Api::Messages, "", body.as_bytes()).unwrap(), "p", &known.hasher)
    }

    fn bound(known: &Known, body: &Value) -> u64 {
        known.bound(&contents(known, body)).unwrap()
    }

    fn learn(known: &mut Known, body: &Value, input: u64) {
        let usage = Usage { input: 1, cache_read: input - 1, output: 300, cache_write: 0 };
        known.learn(&contents(known, body), usage, Some(format!("reply {input}")));
    }

    fn talk(messages: &[String]) -> Value {
        let mut messages: Vec<_> = messages.iter().map(|text| json!({ "role": "user", "content": text })).collect();
        messages.last_mut().into_iter().for_each(|last| last["cache_control"] = json!({ "type": "ephemeral" }));
        json!({ "model": "m", "system": "s".repeat(40_000), "messages": messages })
    }

    #[test]
    fn only_what_is_new_counts_by_the_byte() {
        let (mut known, said) = (Known::default(), ["a".repeat(8000), "b".repeat(100)]);
        assert!((48_000..48_300).contains(&bound(&known, &talk(&said[..1]))));
        learn(&mut known, &talk(&said[..1]), 12_000);
        assert!((12_100..12_200).contains(&bound(&known, &talk(&said))));

        let mut elsewhere = talk(&said);
        elsewhere["model"] = "other".into();
        assert!(bound(&known, &elsewhere) > 48_000);
    }

    #[test]
    fn a_long_conversation_leaves_its_opening_and_its_neighbours_known() {
        let (mut known, neighbour) = (Known::default(), json!({ "model": "m", "system": "n".repeat(9000) }));
        learn(&mut known, &neighbour, 2000);
        let said: Vec<_> = (0..200).map(|turn| format!("{turn:400}")).collect();
        (1..200).for_each(|turns| learn(&mut known, &talk(&said[..turns]), 10_000 + 100 * turns as u64));
        assert!(bound(&known, &talk(&["anew".to_owned()])) < 10_200);
        assert!(bound(&known, &neighbour) < 2100);
    }

    #[test]
    fn what_is_billed_beyond_its_bytes_is_allowed_for() {
        let mut known = Known::default();
        let mut with = |more: Value| {
            let base =
                json!({ "model": "m", "tools": [{ "name": "t".repeat(5000), "defer_loading": more.is_null() }] });
            known.counted.clear();
            learn(&mut known, &base, 100);
            bound(&known, &json!({ "model": "m", "tools": base["tools"], "messages": [more] }))
        };
        assert!(with(json!({ "type": "text" })) < 200);
        assert!(with(json!({ "type": "thinking", "signature": "x" })) > 400);
        assert!(with(json!({ "type": "image", "source": { "url": "u" } })) > attachment::any_image("m"));
        assert!(with(Value::Null) > 5000);
    }

    #[test]
    fn a_conversation_that_the_provider_holds_is_bounded_only_if_it_was_seen() {
        let (mut known, next) = (Known::default(), json!({ "model": "m", "previous_response_id": "reply 9000" }));
        assert!(known.bound(&contents(&known, &next)).is_err());
        learn(&mut known, &json!({ "model": "m" }), 9000);
        assert!((9300..9500).contains(&bound(&known, &next)));

        let refers = |count: u64| {
            let items: Vec<_> = (0..count).map(|id| json!({ "type": "item_reference", "id": id })).collect();
            json!({ "model": "other", "input": items })
        };
        assert!(known.bound(&contents(&known, &refers(1))).is_err());
        (0..9).for_each(|turn| learn(&mut known, &refers(turn), 100 + 300 * turn));
        assert!((2800..2900).contains(&bound(&known, &refers(9))));
    }

    proptest! {
        #![proptest_config(seeded(200))]

        /// Against a tokenizer that gives each `x` and each wide character's byte a token, and packs the rest by eight.
        #[test]
        fn the_bound_holds_however_the_conversation_is_edited(edits in prop::collection::vec((0..4u8, any::<prop::sample::Index>(), "[ax\"é😀]{0,60}"), 1..30)) {
            let (mut known, mut said) = (Known::default(), vec![String::new()]);
            for (edit, place, text) in edits {
                let place = place.index(said.len());
                match edit {
                    0 => said[place] = text,
                    1 => said.truncate(place + 1),
                    2 => said.push(said[place].clone()),
                    _ => said.push(text),
                }
                let tokens = |text: &String| text.len() - text.matches('a').count() * 7 / 8 + 7;
                let count = 5000 + said.iter().map(tokens).sum::<usize>() as u64;
                prop_assert!(bound(&known, &talk(&said)) >= count);
                learn(&mut known, &talk(&said), count);
            }
        }
    }
}
