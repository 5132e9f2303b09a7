//! Whether everybody can use a page: axe-core's rules, and no scrolling sideways.

use serde_json::json;

use super::Browser;
use super::session::{Scheme, programs};
use crate::harness::text;

/// Colours are measured once they have stopped changing.
const AXE: &str = "
    for (const it of document.getAnimations()) if (it instanceof CSSTransition) it.finish();
    return axe.run(document, { resultTypes: ['violations'] }).then(({ violations }) => violations.map(rule =>
        `${rule.id}: ${rule.help}\\n` +
        rule.nodes.map(node => `  ${node.target}: ${node.html}\\n    ${node.failureSummary.replaceAll('\\n', ' ')}\\n`).join('')
    ).join(''))";

const OVERFLOW: &str = "
    const { scrollWidth, clientWidth } = document.documentElement;
    if (scrollWidth <= clientWidth) return '';
    const wide = [...document.querySelectorAll('body *')].filter(it => it.getBoundingClientRect().right + scrollX > clientWidth);
    return `the page is ${scrollWidth} px wide, in a viewport of ${clientWidth}\\n` +
        wide.slice(0, 8).map(it => `  ${it.cloneNode().outerHTML}\\n`).join('')";

impl Browser {
    /// Empty if the page is sound.
    pub(super) fn flaws(&self) -> String {
        if self.script("return typeof axe") == json!("undefined") {
            self.script(&std::fs::read_to_string(programs().join("../node_modules/axe-core/axe.min.js")).unwrap());
        }
        let mut flaws = text(&self.script(OVERFLOW)).to_owned();
        for scheme in [Scheme::Dark, Scheme::Light] {
            self.prefer(scheme);
            match text(&self.script(AXE)) {
                "" => {}
                found => flaws += &format!("{scheme:?}:\n{found}"),
            }
        }
        flaws
    }

    /// In light and in dark. It leaves the page light.
    #[track_caller]
    pub fn assert_sound(&self) {
        let flaws = self.flaws();
        assert!(flaws.is_empty(), "{}\n{flaws}", text(&self.script("return location.pathname")));
    }
}
