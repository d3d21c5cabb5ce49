//! Compiles `profiles/syscalls.toml` to BPF.

use std::{collections::BTreeMap, error::Error, slice};

use anvil_policy::Isolation;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};
use serde::Deserialize;
use syscalls::Sysno;

use crate::{Step, StepError};

const TABLE: &str = include_str!("../../profiles/syscalls.toml");
/// Stands in the table for the worker's pid, which the worker puts in its place.
pub const OWN_PID: u32 = 0x7a11_ce55;
const RETURN: u16 = (libc::BPF_RET | libc::BPF_K) as u16;
const JUMP: u16 = (libc::BPF_JMP | libc::BPF_JA) as u16;
const UNMATCHED: SeccompAction = SeccompAction::Errno(libc::ENOSYS as u32);
/// seccompiler has no action for user notification.
const NOTIFY_STAND_IN: SeccompAction = SeccompAction::Trace(0);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    handover: Vec<Rule>,
    rule: Vec<Rule>,
    computation: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    why: String,
    action: Action,
    calls: Vec<String>,
    #[serde(default)]
    when: Vec<Condition>,
    #[serde(default)]
    without_namespaces: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Allow,
    Notify,
    Refuse,
    Unsupported,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Condition {
    arg: u8,
    mask: Option<u64>,
    one_of: Vec<u64>,
}

/// A worker's two filters as the kernel takes them: the one with the listener, and the one that ends its handover.
pub fn compile_filters(isolation: Isolation) -> Result<[Vec<u8>; 2], StepError> {
    let mut table = table()?;
    table.rule.retain(|rule| !(rule.without_namespaces && isolation.has_namespaces()));
    let main = compile(table.handover.iter().chain(&table.rule).map(|rule| (rule, rule.action)), UNMATCHED)?;
    let seal = compile(table.handover.iter().map(|rule| (rule, Action::Refuse)), SeccompAction::Allow)?;
    let encode =
        |step: sock_filter| [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat();
    Ok([main, seal].map(|program| program.into_iter().flat_map(encode).collect()))
}

pub fn allow_only_computation() -> Result<(), StepError> {
    let program = compile(table()?.computation.iter().map(|rule| (rule, rule.action)), UNMATCHED)?;
    seccompiler::apply_filter(&program).step("load the seccomp filter")
}

fn table() -> Result<Table, StepError> {
    toml::from_str(TABLE).step("read the system-call table")
}

/// A call made under another ABI kills the process, or (x32) matches no rule.
fn compile<'a>(
    rules: impl Iterator<Item = (&'a Rule, Action)>,
    otherwise: SeccompAction,
) -> Result<BpfProgram, StepError> {
    let mut program = BpfProgram::new();
    for (rule, action) in rules {
        let mut part =
            compile_rule(rule, action).step(format_args!("compile the system-call rule \"{}\"", rule.why))?;
        fall_through(&mut part);
        program.extend(part);
    }
    program.push(sock_filter { code: RETURN, jt: 0, jf: 0, k: otherwise.into() });
    Ok(program)
}

fn compile_rule(rule: &Rule, action: Action) -> Result<BpfProgram, Box<dyn Error>> {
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
        Action::Notify => NOTIFY_STAND_IN,
        Action::Refuse => SeccompAction::Errno(libc::EPERM as u32),
        Action::Unsupported => SeccompAction::Errno(libc::ENOTSUP as u32),
    };
    let mut part: BpfProgram =
        SeccompFilter::new(calls, UNMATCHED, action, std::env::consts::ARCH.try_into()?)?.try_into()?;
    for step in part.iter_mut().filter(|step| step.code == RETURN && step.k == u32::from(NOTIFY_STAND_IN)) {
        step.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    Ok(part)
}

/// seccompiler gives a filter one action. Turning "no match" into a jump past the end lets filters be joined.
fn fall_through(part: &mut BpfProgram) {
    for (remaining, step) in part.iter_mut().rev().enumerate() {
        if step.code == RETURN && step.k == u32::from(UNMATCHED) {
            *step = sock_filter { code: JUMP, jt: 0, jf: 0, k: remaining as u32 };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_call_in_the_table_exists_on_some_architecture() {
        let Table { handover, rule, computation } = table().unwrap();
        for name in handover.iter().chain(&rule).chain(&computation).flat_map(|rule| &rule.calls) {
            let known =
                name.parse::<syscalls::x86_64::Sysno>().is_ok() || name.parse::<syscalls::aarch64::Sysno>().is_ok();
            assert!(known, "{name} is misspelt");
        }
    }
}
