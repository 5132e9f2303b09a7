use proptest::prelude::*;

use super::{refusal, visible};
use crate::rules::routine::tests::seeded;
use crate::rules::{address, harmless};

#[test]
fn what_github_does_not_show_is_left_out() {
    for hiding in [
        "<!-- HIDDEN -->",
        "<!--\n\nHIDDEN\n\n-->",
        "<!-- never closed\n\nHIDDEN",
        "<div><!--\n\nHIDDEN",
        "<div title='>HIDDEN'></div>",
        "<img alt=\"HIDDEN\" src=x>",
        "<?HIDDEN?>",
        "![HIDDEN *too*](x.png)",
        "[a](http://a.example \"HIDDEN\")",
        "[](http://a.example/HIDDEN)",
        "[a](<HIDDEN words>)",
        "[//]: # (HIDDEN)",
        "[^unused]: HIDDEN",
        "```HIDDEN\ncode\n```",
        "| a |\n|---|\n| b | HIDDEN |",
    ] {
        let shown = visible::markdown(&format!("Before.\r\n\r\n{hiding}"));
        assert!(shown.starts_with("Before.") && !shown.contains("HIDDEN"), "{hiding} gives {shown}");
    }
    assert_eq!(visible::markdown("a\u{200b}b&#x200b;c&zwj;d\u{e0041}\u{202e}\n\n<p>e&#xE0041;f</p>"), "abcd\n\nef");
}

#[test]
fn what_it_shows_stays() {
    let text =
        "## Steps\n\n- run `a <b>`\n  - see [the log](https://a.example/1)\n\n```\n<!-- in code -->\n  x < y\n```";
    assert_eq!(visible::markdown(text), text.replace("[the log]", "the log "));
    assert_eq!(visible::markdown("<details><summary>Log</summary>\n\nä 1 < 2\n\n</details>"), "Log\n\nä 1 < 2");
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn no_mix_of_markup_lets_a_mention_or_a_reference_through(
        parts in prop::collection::vec(prop::sample::select(&[
            "@ann", "#", "12", "GH-", "&#64;", "&commat;", "&num;", "&#35;", "/issues/", " ", "\n", "*", "\\", "<b>", "ann",
            "\u{200b}", "<!--", "-->", "![", "](", ")", "[^a]", ": ", "|",
        ][..]), 0..14),
    ) {
        let text = parts.concat();
        visible::markdown(&text);
        let posted = harmless::without_references(&harmless::markdown(&text));
        let parser = pulldown_cmark::TextMergeStream::new(pulldown_cmark::Parser::new(&posted));
        let shown = parser.filter_map(|event| if let pulldown_cmark::Event::Text(it) = event { Some(it.to_string()) } else { None });
        for text in shown.filter(|_| !text.contains("    ")).chain([harmless::plain(&text)]) {
            let is_mention = |(at, _): (usize, &str)| !text[..at].ends_with(|c: char| c.is_ascii_alphanumeric());
            prop_assert!(!text.match_indices("@a").any(is_mention), "{text:?}");
            prop_assert!(["#1", "GH-1", "/issues/1"].iter().all(|it| !text.contains(it)), "{text:?}");
        }
    }
}

#[test]
fn a_remotes_address_is_read_in_each_of_gits_forms() {
    let read = |text| address::hosted(text).map(|it| format!("{} {}", it.host, it.repository));
    for text in [
        "https://github.com/Acme/App.git/",
        "https://user:secret@github.com/acme/app",
        "git@github.com:acme/app.git",
        "ssh://git@ssh.github.com:443/acme/app.git",
        "work:acme/app",
        "git@github.com-work:acme/app",
        "/srv/mirrors/acme/app.git",
    ] {
        assert_eq!(read(text).as_deref(), Some("github.com acme/app"), "{text}");
    }
    assert_eq!(read("git@git.example:acme/app").as_deref(), Some("git.example acme/app"));
    assert_eq!(["../app.git", "https://github.com/app", ""].map(read), [None, None, None]);
}

#[test]
fn a_failed_push_is_tried_again_only_if_it_may_pass() {
    let of = |said| refusal::of_git("push", said);
    let denied = of("remote: Permission to acme/app.git denied to me.\nfatal: The requested URL returned error: 403");
    assert!(!denied.may_pass && denied.fix.unwrap().contains("Contents: write"));
    assert!(of("fatal: unable to access 'https://github.com/': Could not resolve host: github.com").may_pass);
    assert!(!of("! [remote rejected] (pre-receive hook declined)").may_pass);
}
