//! Finds the rules that explain many edits of a column, so that those which follow none stand out.

use crate::{number::Number, render::quoted, value::Value};

const LEAST_EDITS: usize = 3;
const MAX_PATTERNS: usize = 6;
/// A rule is guessed from this many edits, and tried on that many before it is tried on all.
const GUESSES: usize = 8;
const TRIALS: usize = 128;

struct Sample<'a> {
    old: &'a str,
    new: &'a str,
    numbers: Option<(Number, Number)>,
}

/// On a tie the earlier kind explains better.
#[derive(Clone)]
enum Pattern<'a> {
    Exchange(&'a str, &'a str),
    Set(&'a str),
    Add(f64),
    Multiply(f64),
    Prefix(&'a str),
    Suffix(&'a str),
    Replace(&'a str, &'a str),
    Reshape(String, String),
}

/// Splits edits into groups with a description each, and the rest.
pub fn split<'a, T: Copy>(
    mut rest: Vec<T>,
    values: impl Fn(T) -> (Value<'a>, Value<'a>),
) -> (Vec<(String, Vec<T>)>, Vec<T>) {
    let sample = |edit: &T| {
        let (old, new) = values(*edit);
        Sample { old: old.text, new: new.text, numbers: old.number().zip(new.number()) }
    };
    let mut groups = Vec::new();
    while groups.len() < MAX_PATTERNS && rest.len() >= LEAST_EDITS {
        let trials: Vec<_> = rest.iter().step_by(rest.len() / TRIALS + 1).map(sample).collect();
        let decimals = trials.iter().filter_map(|trial| Some(trial.numbers.as_ref()?.1.decimals)).max().unwrap_or(0);
        let guesses = trials.iter().step_by(trials.len() / GUESSES + 1).flat_map(guess);
        let scored =
            guesses.map(|pattern| (trials.iter().filter(|trial| pattern.fits(trial, decimals)).count(), pattern));
        let Some((hits, best)) = scored.reduce(|best, next| if next.0 > best.0 { next } else { best }) else { break };
        if hits < LEAST_EDITS || hits * 5 < trials.len() {
            break;
        }
        let fitting;
        (fitting, rest) = rest.into_iter().partition(|edit| best.fits(&sample(edit), decimals));
        groups.push((best.describe(), fitting));
    }
    (groups, rest)
}

fn guess<'a>(&Sample { old, new, ref numbers }: &Sample<'a>) -> Vec<Pattern<'a>> {
    let mut patterns = vec![Pattern::Exchange(old, new), Pattern::Set(new)];
    if let Some((old, new)) = numbers {
        let rounded = |number: f64, digits: usize| format!("{number:.digits$e}").parse().unwrap_or(number);
        patterns.push(Pattern::Add(rounded(new.float - old.float, 9)));
        patterns.extend((0..7).map(|digits| Pattern::Multiply(rounded(new.float / old.float, digits))));
        return patterns;
    }
    patterns.extend(new.strip_suffix(old).map(Pattern::Prefix));
    patterns.extend(new.strip_prefix(old).map(Pattern::Suffix));
    let length = |pairs: &mut dyn Iterator<Item = (char, char)>| -> usize {
        pairs.take_while(|(old, new)| old == new).map(|(same, _)| same.len_utf8()).sum()
    };
    let start = length(&mut old.chars().zip(new.chars()));
    let end = length(&mut old[start..].chars().rev().zip(new[start..].chars().rev()));
    let (removed, inserted) = (&old[start..old.len() - end], &new[start..new.len() - end]);
    patterns.extend((!removed.is_empty()).then_some(Pattern::Replace(removed, inserted)));
    if shape(old) != shape(new) && old.contains(|digit: char| digit.is_ascii_digit()) {
        patterns.push(Pattern::Reshape(shape(old), shape(new)));
    }
    patterns
}

/// 31/01/2024 has the shape 9/9/9.
fn shape(text: &str) -> String {
    let class = |character: char| match character {
        _ if character.is_numeric() => '9',
        _ if character.is_alphabetic() => 'a',
        other => other,
    };
    let mut classes: Vec<_> = text.chars().map(class).collect();
    classes.dedup();
    classes.into_iter().collect()
}

impl Pattern<'_> {
    fn fits(&self, Sample { old, new, numbers }: &Sample, decimals: i32) -> bool {
        let gives = |result: &dyn Fn(f64) -> f64, rounding: f64| {
            numbers
                .as_ref()
                .is_some_and(|(old, new)| (result(old.float) - new.float).abs() <= rounding + new.float.abs() * 1e-12)
        };
        match self {
            Self::Exchange(from, to) => (old, new) == (from, to),
            Self::Set(to) => new == to,
            Self::Add(amount) => gives(&|old| old + amount, 0.0),
            // Whole numbers are too coarse: small edits of small ones would all fit some factor.
            Self::Multiply(factor) => {
                gives(&|old| old * factor, if decimals > 0 { 10f64.powi(-decimals) / 2.0 } else { 0.0 })
            }
            Self::Prefix(prefix) => new.strip_prefix(prefix) == Some(old),
            Self::Suffix(suffix) => new.strip_suffix(suffix) == Some(old),
            Self::Replace(from, to) => old.len().min(to.len()) <= 256 && old.replace(from, to) == *new,
            Self::Reshape(from, to) => shape(old) == *from && shape(new) == *to,
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Exchange(from, to) => format!("changed from {} to {}", quoted(from), quoted(to)),
            Self::Set(to) => format!("set to {}", quoted(to)),
            Self::Add(amount) if *amount < 0.0 => format!("lowered by {}", -amount),
            Self::Add(amount) => format!("raised by {amount}"),
            Self::Multiply(factor) => format!("multiplied by {factor}"),
            Self::Prefix(prefix) => format!("{} put in front", quoted(prefix)),
            Self::Suffix(suffix) => format!("{} appended", quoted(suffix)),
            Self::Replace(from, "") => format!("{} removed", quoted(from)),
            Self::Replace(from, to) => format!("{} replaced by {}", quoted(from), quoted(to)),
            Self::Reshape(from, to) => format!("rewritten from the form {} to {}", quoted(from), quoted(to)),
        }
    }
}
