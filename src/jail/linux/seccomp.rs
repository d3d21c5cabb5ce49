//! Compiles `profiles/syscalls.toml` to one BPF program.

use std::{collections::BTreeMap, error::Error};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};
use serde::Deserialize;
use syscalls::Sysno;

use crate::jail::{Step, StepError};

const TABLE: &str = include_str!("../../../profiles/syscalls.toml");
const RETURN: u16 = (libc::BPF_RET | libc::BPF_K) as u16;
const JUMP: u16 = (libc::BPF_JMP | libc::BPF_JA) as u16;
const UNMATCHED: SeccompAction = SeccompAction::Errno(libc::ENOSYS as u32);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    rule: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    why: String,
    action: Action,
    calls: Vec<String>,
    #[serde(default)]
    when: Vec<Comparison>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Allow,
    Refuse,
    Unsupported,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Comparison {
    arg: u8,
    mask: Option<u64>,
    equals: u64,
}

/// The filter as the kernel takes it. A call made under another ABI kills the process, or (x32) matches no rule.
pub fn compile_filter() -> Result<Vec<u8>, StepError> {
    let table: Table = toml::from_str(TABLE).step("read the system-call table")?;
    let mut program = BpfProgram::new();
    for rule in &table.rule {
        let mut part = compile_rule(rule).step(format_args!("compile the system-call rule \"{}\"", rule.why))?;
        fall_through(&mut part);
        program.extend(part);
    }
    program.push(sock_filter { code: RETURN, jt: 0, jf: 0, k: UNMATCHED.into() });
    let encode =
        |step: sock_filter| [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat();
    Ok(program.into_iter().flat_map(encode).collect())
}

fn compile_rule(rule: &Rule) -> Result<BpfProgram, Box<dyn Error>> {
    let alternative = |&Comparison { arg, mask, equals }| {
        let operator = mask.map_or(SeccompCmpOp::Eq, SeccompCmpOp::MaskedEq);
        SeccompRule::new(vec![SeccompCondition::new(arg, SeccompCmpArgLen::Dword, operator, equals)?])
    };
    let alternatives = rule.when.iter().map(alternative).collect::<Result<Vec<_>, _>>()?;
    let calls = rule.calls.iter().filter_map(|name| name.parse::<Sysno>().ok());
    let calls: BTreeMap<_, _> = calls.map(|call| (i64::from(call.id()), alternatives.clone())).collect();
    let action = match rule.action {
        Action::Allow => SeccompAction::Allow,
        Action::Refuse => SeccompAction::Errno(libc::EPERM as u32),
        Action::Unsupported => SeccompAction::Errno(libc::ENOTSUP as u32),
    };
    Ok(SeccompFilter::new(calls, UNMATCHED, action, std::env::consts::ARCH.try_into()?)?.try_into()?)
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
        let table: Table = toml::from_str(TABLE).unwrap();
        for name in table.rule.iter().flat_map(|rule| &rule.calls) {
            let known =
                name.parse::<syscalls::x86_64::Sysno>().is_ok() || name.parse::<syscalls::aarch64::Sysno>().is_ok();
            assert!(known, "{name} is misspelt");
        }
    }
}
