//! An agent's Markdown as HTML. It can lay text out, and can neither run, fetch nor pass for the page's own parts.

use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd, html};

use crate::model::text::printable;

/// One that leads away from the dashboard, and only when it is pressed.
pub fn is_web_link(address: &str) -> bool {
    let is_absolute = ["http://", "https://"].iter().any(|start| address.starts_with(start));
    is_absolute && url::Url::parse(address).is_ok()
}

pub fn to_html(text: &str) -> String {
    let text = printable(text);
    // Whether each link around this point is one still. None may lie inside another.
    let mut links = Vec::new();
    let tame = |event| match event {
        Event::Start(Tag::Link { link_type, dest_url, id, .. } | Tag::Image { link_type, dest_url, id, .. }) => {
            let is_kept = link_type != LinkType::Email && is_web_link(&dest_url) && !links.contains(&true);
            links.push(is_kept);
            // Its words may name another place.
            let title = printable(&dest_url).into();
            is_kept.then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            links.pop().filter(|is_kept| *is_kept).map(|_| Event::End(TagEnd::Link))
        }
        Event::Start(Tag::Heading { .. }) => Some(Event::Html("<p class=\"lead\">".into())),
        Event::End(TagEnd::Heading(_)) => Some(Event::Html("</p>".into())),
        Event::Start(Tag::HtmlBlock) => Some(Event::Start(Tag::Paragraph)),
        Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::Paragraph)),
        Event::Start(Tag::CodeBlock(_)) => Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))),
        // An alignment would be an inline style, which the page's policy forbids.
        Event::Start(Tag::Table(columns)) => Some(Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))),
        // Again, as an entity can spell a control character.
        Event::Html(text) | Event::InlineHtml(text) | Event::Text(text) => Some(Event::Text(printable(&text).into())),
        other => Some(other),
    };
    let mut page = String::new();
    html::push_html(
        &mut page,
        Parser::new_ext(&text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).filter_map(tame),
    );
    page
}

#[cfg(test)]
mod tests {
    use super::to_html;

    #[test]
    fn it_is_laid_out_and_harmless() {
        assert_eq!(
            to_html("# A\n**b** `<c>`"),
            "<p class=\"lead\">A</p>\n<p><strong>b</strong> <code>&lt;c&gt;</code></p>\n"
        );
        assert_eq!(
            to_html("![x](https://e.example/p)"),
            "<p><a href=\"https://e.example/p\" title=\"https://e.example/p\">x</a></p>\n"
        );
        for text in [
            "[x](javascript:alert(1)) [x](JAVA&#83;CRIPT:a) [x](/logout) [x](//e.example) [x](data:text/html,a) <a@e.example>",
            "<img src=x>\n\n<script>a</script> <a href=x>",
            "![x](x.png) &#x202e;",
            "```\" onclick=\"a\nx\n```\n|a|\n|:-:|",
        ] {
            let page = to_html(text);
            assert!(
                !["<a", "<img", "<script", "onclick", "style", "\u{202e}"].iter().any(|it| page.contains(it)),
                "{page}"
            );
        }
    }
}
