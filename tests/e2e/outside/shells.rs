//! Completions, in the real shells.

use std::path::Path;

use crate::harness::{Home, Said};

/// Zsh completes only for a terminal, so it gets one, and writes down what it would offer.
const ZSH: &str = r#"
zmodload zsh/zpty
zpty shell zsh -f
zpty -w shell 'autoload compinit; compinit -uD; source <(loopctl completions zsh)'
zpty -w shell 'compadd() { print -l -- "${(@)argv[2,-1]}" >> offered; print >> done }'
zpty -w -n shell $'loopctl show \t'
repeat 1200; do [[ -e done ]] && break; zpty -r -t shell line; sleep 0.05; done
cat offered
"#;

#[test]
#[ignore = "needs bash, zsh and fish"]
fn each_shell_offers_routines_and_runs() {
    let home = Home::started();
    home.add("job", "shell = 'true'");
    home.ok("start job --wait");
    let bash = "source <(loopctl completions bash); COMP_WORDS=(loopctl show ''); COMP_CWORD=2
        _loopctl loopctl '' show; printf '%s\\n' \"${COMPREPLY[@]}\"";
    let fish = "loopctl completions fish | source; complete -C 'loopctl show '";
    for (shell, script) in [("bash", bash), ("zsh", ZSH), ("fish", fish)] {
        home.link(shell, &Path::new("/usr/bin").join(shell));
        let said = Said::from(home.command(shell, ["-c", script]).output().unwrap());
        assert!(
            ["job", "1"].iter().all(|word| said.out.lines().any(|line| line == *word)),
            "{shell}: {}{}",
            said.out,
            said.err
        );
    }
}
