//! Reads `profiles/syscalls.toml`, and makes the seccomp filters from it.

use std::{collections::HashMap, sync::LazyLock};

use anvil_policy::Isolation;
use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_USER_NOTIF};
use nix::sched::{CloneFlags, unshare};
use seccompiler::{BpfProgram, sock_filter};
use serde::Deserialize;
use syscalls::Sysno;

use super::bpf::{self, Condition};
use crate::error::{Step, StepError};

const TABLE: &str = include_str!("../../profiles/syscalls.toml");
const COMPILE_STEP: &str = "compile the system-call table";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    handover: Vec<SyscallRule>,
    processes: Vec<SyscallRule>,
    rule: Vec<SyscallRule>,
    parser: Vec<SyscallRule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SyscallRule {
    #[cfg_attr(not(test), expect(dead_code, reason = "it is for the reader of the table"))]
    why: String,
    action: Action,
    calls: Vec<String>,
    #[serde(default)]
    when: Vec<Condition>,
    #[serde(default)]
    without_namespaces: bool,
    #[serde(default)]
    in_container: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Allow,
    Observe,
    Broker,
    Notify,
    Refuse,
    Unsupported,
    Absent,
}

impl Action {
    fn result(self) -> u32 {
        match self {
            Self::Allow => SECCOMP_RET_ALLOW,
            Self::Observe | Self::Broker | Self::Notify => SECCOMP_RET_USER_NOTIF,
            Self::Refuse => SECCOMP_RET_ERRNO | libc::EPERM as u32,
            Self::Unsupported => SECCOMP_RET_ERRNO | libc::ENOTSUP as u32,
            Self::Absent => SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
        }
    }
}

/// Returns a worker's two filters in the kernel's format: the main one, and the one that refuses the handover calls.
pub fn compile_for_worker(isolation: Isolation, has_processes: bool) -> Result<[Vec<u8>; 2], StepError> {
    let mut table = table()?;
    // With no flags, `unshare` does nothing.
    let is_in_container = unshare(CloneFlags::empty()).is_err();
    table.rule.retain(|rule| !(rule.without_namespaces && isolation.has_namespaces()));
    table.rule.retain(|rule| is_in_container || !rule.in_container);
    table.processes.retain(|_| has_processes && isolation.has_namespaces());
    let main = bpf_rules(table.handover.iter().chain(&table.processes).chain(&table.rule));
    let mut second = bpf_rules(&table.handover);
    second.iter_mut().for_each(|rule| rule.result = Action::Refuse.result());
    let main = bpf::compile(&main, SECCOMP_RET_USER_NOTIF).step(COMPILE_STEP)?;
    let second = bpf::compile(&second, SECCOMP_RET_ALLOW).step(COMPILE_STEP)?;
    let encode = |instruction: sock_filter| {
        [&instruction.code.to_ne_bytes()[..], &[instruction.jt, instruction.jf], &instruction.k.to_ne_bytes()].concat()
    };
    Ok([main, second].map(|program| program.into_iter().flat_map(encode).collect()))
}

pub fn compile_for_parser() -> Result<BpfProgram, StepError> {
    bpf::compile(&bpf_rules(&table()?.parser), Action::Absent.result()).step(COMPILE_STEP)
}

/// The action with which the table passes a call to the daemon: `Observe`, `Broker` or `Notify`.
/// It is `Absent` for a call that reaches the daemon because no rule matches it.
pub fn action_in_daemon(name: &str) -> Action {
    static ACTIONS: LazyLock<HashMap<String, Action>> = LazyLock::new(|| {
        let rules = table().into_iter().flat_map(|table| table.rule.into_iter().chain(table.processes));
        let rules = rules.filter(|rule| matches!(rule.action, Action::Observe | Action::Broker | Action::Notify));
        rules.flat_map(|rule| rule.calls.into_iter().map(move |call| (call, rule.action))).collect()
    });
    ACTIONS.get(name).copied().unwrap_or(Action::Absent)
}

fn table() -> Result<Table, StepError> {
    toml::from_str(TABLE).step("read the system-call table")
}

fn bpf_rules<'a>(rules: impl IntoIterator<Item = &'a SyscallRule>) -> Vec<bpf::Rule<'a>> {
    let number = |name: &String| Some(name.parse::<Sysno>().ok()?.id() as u32);
    let convert = |SyscallRule { calls, when, action, .. }: &'a SyscallRule| bpf::Rule {
        calls: calls.iter().filter_map(number).collect(),
        when,
        result: action.result(),
    };
    rules.into_iter().map(convert).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_call_in_the_table_exists_on_some_architecture() {
        let Table { handover, processes, rule, parser } = table().unwrap();
        for name in handover.iter().chain(&processes).chain(&rule).chain(&parser).flat_map(|rule| &rule.calls) {
            let known =
                name.parse::<syscalls::x86_64::Sysno>().is_ok() || name.parse::<syscalls::aarch64::Sysno>().is_ok();
            assert!(known, "{name} is misspelt");
        }
    }

    #[test]
    fn each_filter_gives_every_call_the_answer_of_its_first_matching_rule() {
        let Table { handover, processes, rule, parser } = table().unwrap();
        let with_namespaces = rule.iter().filter(|rule| !rule.without_namespaces);
        let with_processes = bpf_rules(processes.iter().chain(with_namespaces.clone()));
        for rules in
            [bpf_rules(&rule), bpf_rules(with_namespaces), with_processes, bpf_rules(&handover), bpf_rules(&parser)]
        {
            bpf::tests::assert_compiles_to_what_it_says(&rules, 12345);
        }
    }

    /// If such a call could match no rule, it would still reach the daemon, and get the answer for its name.
    #[test]
    fn a_call_that_the_daemon_answers_by_name_always_matches_a_rule() {
        let rules = table().unwrap().rule;
        let always = |rule: &&SyscallRule| rule.when.is_empty() && !rule.without_namespaces && !rule.in_container;
        for call in rules.iter().flat_map(|rule| &rule.calls).filter(|call| action_in_daemon(call) != Action::Absent) {
            assert!(rules.iter().filter(always).any(|rule| rule.calls.contains(call)), "{call}");
        }
    }

    /// The handler goes by a call's name alone, so a name under two of these actions would get the laxer answer.
    #[test]
    fn no_call_reaches_the_daemon_under_two_actions() {
        let Table { processes, rule, .. } = table().unwrap();
        for rule in processes.into_iter().chain(rule) {
            if matches!(rule.action, Action::Observe | Action::Broker | Action::Notify) {
                assert!(rule.calls.iter().all(|call| action_in_daemon(call) == rule.action), "{}", rule.why);
            }
        }
    }
}
