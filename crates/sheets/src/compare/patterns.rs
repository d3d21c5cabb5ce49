//! Finds patterns that explain many edits in a column, such as "multiplied by 1.1". Edits that fit no pattern then
//! stand out.

use crate::{
    model::{CellValue, Number},
    wording::quoted,
};

const MIN_EDITS: usize = 3;
const MAX_PATTERNS: usize = 6;
/// Patterns are guessed from about this many edits.
const GUESSES: usize = 8;
/// The guesses are scored on about this many edits. Only the best guess is then tried on all.
const TRIALS: usize = 128;

/// The old and new value of one edit.
struct EditSample<'a> {
    old: &'a str,
    new: &'a str,
    numbers: Option<(Number, Number)>,
}

/// If two patterns fit equally many edits, the one declared first wins.
#[derive(Clone)]
enum Pattern<'a> {
    /// One particular value became another.
    Exchange(&'a str, &'a str),
    /// Different values all became this one.
    Set(&'a str),
    Add(f64),
    Multiply(f64),
    Prefix(&'a str),
    Suffix(&'a str),
    /// A substring was replaced.
    Replace(&'a str, &'a str),
    /// Values of one `shape` were rewritten in another, as when a date format changes.
    Reshape(String, String),
}

/// Edits that one pattern explains.
pub struct PatternGroup<T> {
    pub description: String,
    pub edits: Vec<T>,
}

/// Splits edits into groups that each fit a pattern, and the rest. `values` gives an edit's old and new value.
pub fn split<'a, T: Copy>(
    mut rest: Vec<T>,
    values: impl Fn(T) -> (CellValue<'a>, CellValue<'a>),
) -> (Vec<PatternGroup<T>>, Vec<T>) {
    let sample = |edit: &T| {
        let (old, new) = values(*edit);
        EditSample { old: old.text, new: new.text, numbers: old.number().zip(new.number()) }
    };
    let mut groups = Vec::new();
    while groups.len() < MAX_PATTERNS && rest.len() >= MIN_EDITS {
        let trials: Vec<_> = rest.iter().step_by(rest.len() / TRIALS + 1).map(sample).collect();
        let decimals = trials.iter().filter_map(|trial| Some(trial.numbers.as_ref()?.1.decimals)).max().unwrap_or(0);
        let guesses = trials.iter().step_by(trials.len() / GUESSES + 1).flat_map(guess_patterns);
        let scored =
            guesses.map(|pattern| (trials.iter().filter(|trial| pattern.fits(trial, decimals)).count(), pattern));
        let Some((hits, best)) = scored.reduce(|best, next| if next.0 > best.0 { next } else { best }) else { break };
        if hits < MIN_EDITS || hits * 5 < trials.len() {
            break;
        }
        let fitting;
        (fitting, rest) = rest.into_iter().partition(|edit| best.fits(&sample(edit), decimals));
        groups.push(PatternGroup { description: best.describe(), edits: fitting });
    }
    (groups, rest)
}

/// All the patterns that could explain one edit.
fn guess_patterns<'a>(&EditSample { old, new, ref numbers }: &EditSample<'a>) -> Vec<Pattern<'a>> {
    let mut patterns = vec![Pattern::Exchange(old, new), Pattern::Set(new)];
    if let Some((old, new)) = numbers {
        let rounded = |number: f64, digits: usize| format!("{number:.digits$e}").parse().unwrap_or(number);
        patterns.push(Pattern::Add(rounded(new.float - old.float, 9)));
        patterns.extend((0..7).map(|digits| Pattern::Multiply(rounded(new.float / old.float, digits))));
        return patterns;
    }
    patterns.extend(new.strip_suffix(old).map(Pattern::Prefix));
    patterns.extend(new.strip_prefix(old).map(Pattern::Suffix));
    let common_bytes = |pairs: &mut dyn Iterator<Item = (char, char)>| -> usize {
        pairs.take_while(|(old, new)| old == new).map(|(same, _)| same.len_utf8()).sum()
    };
    let start = common_bytes(&mut old.chars().zip(new.chars()));
    let end = common_bytes(&mut old[start..].chars().rev().zip(new[start..].chars().rev()));
    let (removed, inserted) = (&old[start..old.len() - end], &new[start..new.len() - end]);
    patterns.extend((!removed.is_empty()).then_some(Pattern::Replace(removed, inserted)));
    if shape(old) != shape(new) && old.contains(|digit: char| digit.is_ascii_digit()) {
        patterns.push(Pattern::Reshape(shape(old), shape(new)));
    }
    patterns
}

/// Reduces each run of digits to `9` and each run of letters to `a`. So 31/01/2024 has the shape `9/9/9`.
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
    /// `decimals` is the number of decimal places to which the new values seem to be rounded.
    fn fits(&self, EditSample { old, new, numbers }: &EditSample, decimals: i32) -> bool {
        let gives = |result: &dyn Fn(f64) -> f64, rounding: f64| {
            numbers
                .as_ref()
                .is_some_and(|(old, new)| (result(old.float) - new.float).abs() <= rounding + new.float.abs() * 1e-12)
        };
        match self {
            Self::Exchange(from, to) => (old, new) == (from, to),
            Self::Set(to) => new == to,
            Self::Add(amount) => gives(&|old| old + amount, 0.0),
            // Allow for rounding, but not to whole numbers: any small edit of a small number would then fit some
            // factor.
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
