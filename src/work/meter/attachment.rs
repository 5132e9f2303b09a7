//! The most tokens that an image or a PDF in a request can cost. Providers bill pixels and pages, and not bytes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::model::family::Family;

/// Claude scales an image down until it costs no more than this.
const CLAUDE_IMAGE: u64 = 4784;
/// The smallest square that any model makes one token of. OpenAI's small models bill up to 2.5 tokens for one of 32.
const PATCH: u64 = 28;
const LEAST_IMAGE: u64 = 2500;
/// No model takes an image in at a size that costs more, except for the one below.
const MOST_IMAGE: u64 = 30_000;
/// It bills an image at 33 times the tokens, to cost what it does with the large model.
const GPT_4O_MINI_IMAGE: u64 = 48_200;
/// A dense page's text, and its picture.
const PAGE: u64 = 3200 + CLAUDE_IMAGE;
/// An image's size stands near its start, though a photo's can follow a thumbnail.
const HEAD: usize = 256 * 1024;

/// For an image whose size is not known.
pub fn any_image(model: &str) -> u64 {
    image(model, None)
}

fn image(model: &str, size: Option<imagesize::ImageSize>) -> u64 {
    let patches = |side: usize| (side as u64).div_ceil(PATCH);
    let by_area = |size: imagesize::ImageSize| patches(size.width).saturating_mul(patches(size.height));
    match Family::of(model) {
        Family::Claude => CLAUDE_IMAGE,
        _ if model.contains("gpt-4o-mini") => GPT_4O_MINI_IMAGE,
        _ => size.map_or(MOST_IMAGE, |size| by_area(size).saturating_mul(2).clamp(LEAST_IMAGE, MOST_IMAGE)),
    }
}

/// `data` is base64, or a `data:` address that holds it. `None` if it is neither an image nor a PDF that can be read.
pub fn tokens(data: &str, model: &str) -> Option<u64> {
    let encoded = data.strip_prefix("data:").and_then(|rest| rest.split_once(',')).map_or(data, |(_, rest)| rest);
    let head = STANDARD.decode(encoded.get(..HEAD).unwrap_or(encoded)).ok()?;
    if head.starts_with(b"%PDF") {
        return pages(STANDARD.decode(encoded).ok()?).map(|pages| pages.saturating_mul(PAGE));
    }
    imagesize::image_type(&head).ok().map(|_| image(model, imagesize::blob_size(&head).ok()))
}

fn pages(pdf: Vec<u8>) -> Option<u64> {
    // The file is anybody's, and a fault of its reader must not end the run.
    let count = std::panic::catch_unwind(|| Some(hayro_syntax::Pdf::new(pdf).ok()?.pages().len() as u64));
    count.ok().flatten().filter(|count| *count > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn png(width: u32, height: u32) -> String {
        let head = [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], &width.to_be_bytes(), &height.to_be_bytes()].concat();
        STANDARD.encode([head, vec![7; 400_000]].concat())
    }

    #[test]
    fn an_image_goes_by_its_pixels_within_what_its_model_takes_in() {
        for (model, width, height, expected) in [
            ("gpt-6.3-astra", 1920, 1080, 5382),
            ("gemini-3.8-flash", 16, 16, LEAST_IMAGE),
            ("local", u32::MAX, u32::MAX, MOST_IMAGE),
            ("claude-opus-5-6", 8000, 8000, CLAUDE_IMAGE),
            ("gpt-4o-mini", 1920, 1080, GPT_4O_MINI_IMAGE),
        ] {
            let address = format!("data:image/png;base64,{}", png(width, height));
            assert_eq!([tokens(&png(width, height), model), tokens(&address, model)], [Some(expected); 2], "{model}");
        }
    }

    #[test]
    fn a_pdf_goes_by_its_pages_even_where_its_objects_are_compressed() {
        let pdf = STANDARD.encode(include_bytes!("../../../tests/fixtures/three-pages.pdf"));
        assert_eq!(tokens(&pdf, "m"), Some(3 * PAGE));
    }

    #[test]
    fn anything_else_is_left_to_be_counted_by_the_byte() {
        for data in
            [STANDARD.encode("plain words, and more of them"), STANDARD.encode("%PDF-1.7 torn"), "é".repeat(HEAD)]
        {
            assert_eq!(tokens(&data, "m"), None);
        }
    }
}
