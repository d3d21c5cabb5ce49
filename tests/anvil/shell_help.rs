//! The completion scripts and the man pages.

use std::{fs, process::Command};

use crate::support::*;

fn anvil(args: &[&str]) -> CommandOutput {
    run_with_input(Command::new(ANVIL).args(args), "")
}

/// The first word of each entry under `heading` in a command's help. For an option, it is the long flag.
fn listed_in_help(command: &[&str], heading: &str) -> Vec<String> {
    let help = anvil(&[command, &["-h"]].concat()).stdout;
    let section = help.lines().skip_while(|line| *line != heading).skip(1).take_while(|line| !line.is_empty());
    let entries = section.filter(|line| !line.starts_with("       "));
    let words = entries.filter_map(|line| line.split_whitespace().find(|word| !word.ends_with(',')));
    words.filter(|word| *word != "help").map(str::to_owned).collect()
}

/// The arguments of a command are built only when it is used, so a generator could miss them.
#[test]
fn every_flag_of_every_command_is_completed_and_has_a_man_page() {
    let directory = tempfile::tempdir().unwrap();
    let script = write(directory.path().join("anvil.bash"), anvil(&["completions", "bash"]).stdout);
    let [zsh, fish] = ["zsh", "fish"].map(|shell| anvil(&["completions", shell]).stdout);
    let pages = directory.path().join("man/man1");
    anvil(&["man", "--out", pages.to_str().unwrap()]).assert_exit(0, "wrote");

    let mut commands = listed_in_help(&[], "Commands:");
    commands.extend(listed_in_help(&["env"], "Commands:").iter().map(|name| format!("env {name}")));
    assert!(commands.contains(&"env list".to_owned()));
    assert!(listed_in_help(&["run"], "Options:").contains(&"--profile".to_owned()));
    for command in &commands {
        let words = Vec::from_iter(command.split(' '));
        let complete = "source $0; COMP_WORDS=(anvil \"$@\" --); COMP_CWORD=$(($# + 1)); _anvil anvil -- \"${!#}\"; \
                        printf '%s\\n' \"${COMPREPLY[@]}\"";
        let offered = run_ok(Command::new("bash").args(["-c", complete]).arg(&script).args(&words));
        let page = fs::read_to_string(pages.join(format!("anvil-{}.1", words.join("-")))).unwrap().replace("\\-", "-");
        for flag in listed_in_help(&words, "Options:") {
            assert!(offered.lines().any(|line| line == flag), "{command} {flag}: {offered}");
            assert!(page.contains(&flag) && zsh.contains(&flag), "{command} {flag}");
            assert!(fish.contains(&format!("-l {}", &flag[2..])), "{command} {flag}");
        }
    }
}

#[test]
fn an_unknown_shell_and_a_directory_that_cannot_be_made_are_errors() {
    anvil(&["completions", "csh"]).assert_exit(2, "possible values: bash");
    anvil(&["man", "--out", "/dev/null/man1"]).assert_exit(2, "cannot write to /dev/null/man1");
}
