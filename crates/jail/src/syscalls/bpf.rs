//! Turns a list of rules into a classic BPF program for seccomp.
//!
//! The kernel translates the program, and tries it on every call number, each time that a worker loads it. So the
//! program is kept short: neighbouring numbers with the same rules share their code, and a binary search finds it.

use std::num::TryFromIntError;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
use seccompiler::{BpfProgram, sock_filter};
use serde::Deserialize;

/// The kernel's `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`.
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
// Offsets in `struct seccomp_data`. Both architectures are little-endian, so an argument begins with its low half.
const NUMBER_OFFSET: u32 = 0;
const ARCHITECTURE_OFFSET: u32 = 4;
const ARGUMENTS_OFFSET: u32 = 16;

pub struct Rule<'a> {
    pub calls: Vec<u32>,
    /// All of these must hold.
    pub when: &'a [Condition],
    /// A `SECCOMP_RET_*` value.
    pub result: u32,
}

/// Holds if the low 32 bits of an argument, under the mask, are one of the values.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    pub arg: u8,
    pub mask: Option<u32>,
    pub one_of: Vec<u32>,
}

/// The first rule that matches decides. A call under another ABI, such as 32-bit x86, kills the process. An x32 call
/// has a number above all others, and so matches no rule. It fails if a condition has too many values to jump over.
pub fn compile(rules: &[Rule], otherwise: u32) -> Result<BpfProgram, TryFromIntError> {
    let first_unlisted = rules.iter().flat_map(|rule| &rule.calls).max().map_or(0, |highest| highest + 1);
    let code_for = |number| Ok((number, decide(rules.iter().filter(|rule| rule.calls.contains(&number)), otherwise)?));
    let mut ranges = (0..=first_unlisted).map(code_for).collect::<Result<Vec<_>, TryFromIntError>>()?;
    ranges.dedup_by(|(_, code), (_, earlier)| code == earlier);
    let start = vec![
        load(ARCHITECTURE_OFFSET),
        branch(BPF_JEQ, ARCHITECTURE, 1, 0),
        statement(BPF_RET, libc::SECCOMP_RET_KILL_PROCESS),
        load(NUMBER_OFFSET),
    ];
    Ok([start, search(&ranges)].concat())
}

/// Each range is its first call number and its code. It ends where the next begins.
fn search(ranges: &[(u32, BpfProgram)]) -> BpfProgram {
    if let [(_, code)] = ranges {
        return code.clone();
    }
    let (lower, upper) = ranges.split_at(ranges.len() / 2);
    let (boundary, lower, upper) = (upper[0].0, search(lower), search(upper));
    let choice = match u8::try_from(lower.len()) {
        Ok(distance) => vec![branch(BPF_JGE, boundary, distance, 0)],
        Err(_) => vec![branch(BPF_JGE, boundary, 0, 1), skip(&lower)],
    };
    [choice, lower, upper].concat()
}

/// The code for one call, given the rules that name it. Every path through it returns.
fn decide<'a>(rules: impl Iterator<Item = &'a Rule<'a>>, otherwise: u32) -> Result<BpfProgram, TryFromIntError> {
    let mut code = BpfProgram::new();
    for rule in rules {
        code.extend(rule.when.iter().try_rfold(vec![statement(BPF_RET, rule.result)], only_if)?);
        if rule.when.is_empty() {
            return Ok(code);
        }
    }
    code.push(statement(BPF_RET, otherwise));
    Ok(code)
}

/// Runs `body` if the condition holds, and otherwise goes on after it.
fn only_if(body: BpfProgram, Condition { arg, mask, one_of }: &Condition) -> Result<BpfProgram, TryFromIntError> {
    let mut code = vec![load(ARGUMENTS_OFFSET + 8 * u32::from(*arg))];
    code.extend(mask.map(|mask| statement(BPF_ALU | BPF_AND, mask)));
    for (index, value) in one_of.iter().enumerate() {
        code.push(branch(BPF_JEQ, *value, u8::try_from(one_of.len() - index)?, 0));
    }
    code.push(skip(&body));
    Ok([code, body].concat())
}

fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn skip(code: &BpfProgram) -> sock_filter {
    statement(BPF_JMP | BPF_JA, code.len() as u32)
}

/// Compares the loaded word with `value`, and skips one of two numbers of instructions.
fn branch(comparison: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | comparison) as u16, jt: if_true, jf: if_false, k: value }
}

fn statement(code: u32, operand: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k: operand }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Runs a program as the kernel would. The opcodes are spelt as in `linux/filter.h`.
    fn run(program: &BpfProgram, architecture: u32, number: u32, args: [u32; 6]) -> u32 {
        // The high half of each argument must make no difference.
        let data = [vec![number, architecture, 0, 0], args.iter().flat_map(|low| [*low, !low]).collect()].concat();
        let (mut next, mut word) = (0, 0);
        loop {
            let sock_filter { code, jt, jf, k } = program[next];
            next += 1;
            match code {
                0x20 => word = data[k as usize / 4],
                0x54 => word &= k,
                0x05 => next += k as usize,
                0x15 => next += usize::from(if word == k { jt } else { jf }),
                0x35 => next += usize::from(if word >= k { jt } else { jf }),
                0x06 => return k,
                _ => panic!("unknown opcode {code}"),
            }
        }
    }

    /// Tries every call number, with each combination of the argument values that its rules name, and values beside them.
    pub fn assert_compiles_to_what_it_says(rules: &[Rule], otherwise: u32) {
        let program = compile(rules, otherwise).unwrap();
        for number in (0..1024).chain(0x4000_0000..0x4000_0400).chain([u32::MAX]) {
            let named = || rules.iter().filter(|rule| rule.calls.contains(&number));
            let mut combinations = std::collections::BTreeSet::from([[0; 6], [u32::MAX; 6]]);
            for Condition { arg, mask, one_of } in named().flat_map(|rule| rule.when) {
                let values = one_of.iter().flat_map(|value| [*value, value + 1, value | !mask.unwrap_or(u32::MAX)]);
                for (mut args, value) in Vec::from_iter(values.flat_map(|v| combinations.iter().map(move |a| (*a, v))))
                {
                    args[usize::from(*arg)] = value;
                    combinations.insert(args);
                }
            }
            for args in combinations {
                let holds = |Condition { arg, mask, one_of }: &Condition| {
                    one_of.contains(&(args[usize::from(*arg)] & mask.unwrap_or(u32::MAX)))
                };
                let expected = named().find(|rule| rule.when.iter().all(holds)).map_or(otherwise, |rule| rule.result);
                assert_eq!(run(&program, ARCHITECTURE, number, args), expected, "call {number} with {args:?}");
                assert_eq!(run(&program, 0x4000_0003, number, args), libc::SECCOMP_RET_KILL_PROCESS);
            }
        }
    }

    #[test]
    fn a_condition_with_no_values_never_holds_and_one_with_too_many_is_an_error() {
        let when = [0, 256].map(|count| Condition { arg: 1, mask: None, one_of: (0..count).collect() });
        assert_compiles_to_what_it_says(&[Rule { calls: vec![0, 7], when: &when[..1], result: 1 }], 2);
        assert!(compile(&[Rule { calls: vec![7], when: &when[1..], result: 1 }], 2).is_err());
    }
}
