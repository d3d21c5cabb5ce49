//! Compiles `profiles/syscalls.toml` to BPF.

use std::{
    collections::{BTreeMap, HashMap},
    error::Error,
    slice,
    sync::LazyLock,
};

use anvil_policy::Isolation;
use nix::sched::{CloneFlags, unshare};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};
use serde::Deserialize;
use syscalls::Sysno;

use crate::error::{Step, StepError};

const TABLE: &str = include_str!("../../profiles/syscalls.toml");
const RETURN: u16 = (libc::BPF_RET | libc::BPF_K) as u16;
const JUMP: u16 = (libc::BPF_JMP | libc::BPF_JA) as u16;
const ENOSYS: SeccompAction = SeccompAction::Errno(libc::ENOSYS as u32);
/// What one rule's filter returns for other calls, until `fall_through` replaces it.
const UNMATCHED: SeccompAction = SeccompAction::Trace(1);
/// seccompiler has no action for user notification, so this one is compiled and then replaced.
const NOTIFY_PLACEHOLDER: SeccompAction = SeccompAction::Trace(0);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    handover: Vec<SyscallRule>,
    rule: Vec<SyscallRule>,
    parser: Vec<SyscallRule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SyscallRule {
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Condition {
    arg: u8,
    mask: Option<u64>,
    one_of: Vec<u64>,
}

/// Returns a worker's two filters in the kernel's format: the main one, and the one that refuses the handover calls.
pub fn compile_for_worker(isolation: Isolation) -> Result<[Vec<u8>; 2], StepError> {
    let mut table = table()?;
    // With no flags, `unshare` does nothing.
    let is_in_container = unshare(CloneFlags::empty()).is_err();
    table.rule.retain(|rule| !(rule.without_namespaces && isolation.has_namespaces()));
    table.rule.retain(|rule| is_in_container || !rule.in_container);
    let rules = table.handover.iter().chain(&table.rule).map(|rule| (rule, rule.action));
    let main = compile(rules, libc::SECCOMP_RET_USER_NOTIF)?;
    let second = compile(table.handover.iter().map(|rule| (rule, Action::Refuse)), libc::SECCOMP_RET_ALLOW)?;
    let encode = |instruction: sock_filter| {
        [&instruction.code.to_ne_bytes()[..], &[instruction.jt, instruction.jf], &instruction.k.to_ne_bytes()].concat()
    };
    Ok([main, second].map(|program| program.into_iter().flat_map(encode).collect()))
}

pub fn apply_parser_filter() -> Result<(), StepError> {
    let program = compile(table()?.parser.iter().map(|rule| (rule, rule.action)), ENOSYS.into())?;
    seccompiler::apply_filter(&program).step("load the seccomp filter")
}

/// The action with which the table passes a call to the daemon: `Observe`, `Broker` or `Notify`.
/// It is `Absent` for a call that reaches the daemon because no rule matches it.
pub fn action_in_daemon(name: &str) -> Action {
    static ACTIONS: LazyLock<HashMap<String, Action>> = LazyLock::new(|| {
        let rules = table().into_iter().flat_map(|table| table.rule);
        let rules = rules.filter(|rule| matches!(rule.action, Action::Observe | Action::Broker | Action::Notify));
        rules.flat_map(|rule| rule.calls.into_iter().map(move |call| (call, rule.action))).collect()
    });
    ACTIONS.get(name).copied().unwrap_or(Action::Absent)
}

fn table() -> Result<Table, StepError> {
    toml::from_str(TABLE).step("read the system-call table")
}

/// A call under another ABI, such as 32-bit x86, kills the process. An x32 call matches no rule.
fn compile<'a>(
    rules: impl Iterator<Item = (&'a SyscallRule, Action)>,
    otherwise: u32,
) -> Result<BpfProgram, StepError> {
    let mut program = BpfProgram::new();
    for (rule, action) in rules {
        let mut part =
            compile_rule(rule, action).step(format_args!("compile the system-call rule \"{}\"", rule.why))?;
        fall_through(&mut part);
        program.extend(part);
    }
    program.push(sock_filter { code: RETURN, jt: 0, jf: 0, k: otherwise });
    Ok(program)
}

fn compile_rule(rule: &SyscallRule, action: Action) -> Result<BpfProgram, Box<dyn Error>> {
    // seccompiler wants each combination of values spelt out.
    let mut combinations = vec![Vec::new()];
    for Condition { arg, mask, one_of } in &rule.when {
        let operator = mask.map_or(SeccompCmpOp::Eq, SeccompCmpOp::MaskedEq);
        let compare = |&value| SeccompCondition::new(*arg, SeccompCmpArgLen::Dword, operator.clone(), value);
        let choices = one_of.iter().map(compare).collect::<Result<Vec<_>, _>>()?;
        let extend = |start: Vec<_>| choices.iter().map(move |choice| [&start[..], slice::from_ref(choice)].concat());
        combinations = combinations.into_iter().flat_map(extend).collect();
    }
    combinations.retain(|conditions| !conditions.is_empty());
    let alternatives = combinations.into_iter().map(SeccompRule::new).collect::<Result<Vec<_>, _>>()?;
    let calls = rule.calls.iter().filter_map(|name| name.parse::<Sysno>().ok());
    let calls: BTreeMap<_, _> = calls.map(|call| (i64::from(call.id()), alternatives.clone())).collect();
    let action = match action {
        Action::Allow => SeccompAction::Allow,
        Action::Observe | Action::Broker | Action::Notify => NOTIFY_PLACEHOLDER,
        Action::Refuse => SeccompAction::Errno(libc::EPERM as u32),
        Action::Unsupported => SeccompAction::Errno(libc::ENOTSUP as u32),
        Action::Absent => ENOSYS,
    };
    let mut part: BpfProgram =
        SeccompFilter::new(calls, UNMATCHED, action, std::env::consts::ARCH.try_into()?)?.try_into()?;
    for instruction in part
        .iter_mut()
        .filter(|instruction| instruction.code == RETURN && instruction.k == u32::from(NOTIFY_PLACEHOLDER))
    {
        instruction.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    Ok(part)
}

/// A seccompiler filter has only one action. To chain filters, each "no match" becomes a jump to the next filter.
fn fall_through(part: &mut BpfProgram) {
    for (remaining, instruction) in part.iter_mut().rev().enumerate() {
        if instruction.code == RETURN && instruction.k == u32::from(UNMATCHED) {
            *instruction = sock_filter { code: JUMP, jt: 0, jf: 0, k: remaining as u32 };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_call_in_the_table_exists_on_some_architecture() {
        let Table { handover, rule, parser } = table().unwrap();
        for name in handover.iter().chain(&rule).chain(&parser).flat_map(|rule| &rule.calls) {
            let known =
                name.parse::<syscalls::x86_64::Sysno>().is_ok() || name.parse::<syscalls::aarch64::Sysno>().is_ok();
            assert!(known, "{name} is misspelt");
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
        for rule in table().unwrap().rule {
            if matches!(rule.action, Action::Observe | Action::Broker | Action::Notify) {
                assert!(rule.calls.iter().all(|call| action_in_daemon(call) == rule.action), "{}", rule.why);
            }
        }
    }
}
