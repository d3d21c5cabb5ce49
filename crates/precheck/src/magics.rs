//! Blanks out a notebook's own syntax, such as `%time` and `!pip`, so that the Python around and within it can be
//! checked. Every line keeps its number and its length.
//!
//! `_anvil/magic_syntax.py` runs the same forms.

use std::ops::Range;

use ruff_python_ast::token::{Token, TokenKind};
use ruff_text_size::{Ranged, TextSize};

use crate::history::SideEffects;

/// The magics whose argument is Python.
const TIMING: [&str; 3] = ["time", "timeit", "prun"];
/// The statements that cannot follow a semicolon.
const COMPOUND: [&str; 5] = ["for", "while", "if", "with", "async"];

/// A cell with only its Python left.
pub struct Cell {
    text: Vec<u8>,
    pub effects: SideEffects,
    /// Where the first `pip install` is. It reports a missing package by name, before any import can.
    pub first_install: Option<TextSize>,
}

impl Cell {
    /// `tokens` come from parsing `source` in IPython mode.
    pub fn new(source: &str, tokens: &[Token]) -> Self {
        let mut cell = Self { text: source.into(), effects: SideEffects::default(), first_install: None };
        let (mut starts_statement, mut done) = (true, 0);
        for token in tokens {
            let start = token.start().to_usize();
            let is_new = start >= done;
            match token.kind() {
                TokenKind::IpyEscapeCommand if is_new => {
                    done = cell.escape(source, start..token.end().to_usize(), starts_statement);
                }
                TokenKind::Name if is_new && starts_statement => {
                    let line = source[start..].split(['\n', '\r']).next().unwrap_or_default();
                    if is_help(line) || is_bare_pip(line) {
                        done = start + line.len();
                        cell.command(line, start..done);
                    }
                }
                _ => {}
            }
            if !token.kind().is_trivia() {
                starts_statement = matches!(token.kind(), TokenKind::Newline | TokenKind::Indent | TokenKind::Dedent);
            }
        }
        cell
    }

    pub fn python(&self) -> String {
        String::from_utf8_lossy(&self.text).into_owned()
    }

    /// Blanks out one escape, unless it would not run either. Returns the offset up to which the source is dealt with.
    fn escape(&mut self, source: &str, range: Range<usize>, starts_statement: bool) -> usize {
        let escape = &source[range.clone()];
        let (name, arguments) = first_word(escape.trim_start_matches('%'));
        let is_cell_magic = escape.starts_with("%%");
        let is_magic = is_cell_magic || (escape.starts_with('%') && name.starts_with(char::is_alphabetic));
        if is_magic && TIMING.contains(&name) {
            self.keep_code(range.clone(), without_options(arguments), starts_statement);
        } else if is_magic {
            self.effects.changes_directory |= matches!(name, "cd" | "run");
            self.effects.adds_modules |= matches!(name, "writefile" | "file" | "run");
            // The rest of the cell is a file, or is in another language.
            let end = if is_cell_magic && name != "capture" { source.len() } else { range.end };
            self.command(&source[range.start..end], range.start..end);
            return end;
        } else if escape.starts_with('!') || is_help(escape) {
            self.command(escape, range.clone());
        }
        range.end
    }

    fn command(&mut self, command: &str, range: Range<usize>) {
        if !command.starts_with("%%w") && command.split_whitespace().any(|word| word == "install") {
            self.first_install = self.first_install.or(TextSize::try_from(range.start).ok());
        }
        self.overwrite(range, "0");
    }

    /// `code` is the end of the magic in `range`.
    fn keep_code(&mut self, range: Range<usize>, code: &str, starts_statement: bool) {
        let prefix = range.start..range.end - code.len();
        if !starts_statement {
            self.overwrite(prefix, "");
        } else if COMPOUND.contains(&first_word(code).0) {
            self.overwrite(range, code);
        } else {
            // Spaces alone would indent the code.
            self.overwrite(prefix, "0;");
        }
    }

    /// Puts `replacement`, which is no longer than `range`, at its start, and spaces after it. Line ends stay.
    fn overwrite(&mut self, range: Range<usize>, replacement: &str) {
        let mut replacement = replacement.bytes().map(|byte| if byte == b'\n' || byte == b'\r' { b' ' } else { byte });
        for byte in self.text[range].iter_mut().filter(|byte| !matches!(byte, b'\n' | b'\r')) {
            *byte = replacement.next().unwrap_or(b' ');
        }
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// Skips options such as `-n 10`, `-r3` and `-o`.
fn without_options(mut arguments: &str) -> &str {
    loop {
        let (word, rest) = first_word(arguments);
        arguments = match word.as_bytes() {
            [b'-', b'n' | b'r' | b'p' | b'l' | b's'] => first_word(rest).1,
            [b'-', b'n' | b'r' | b'p' | b'l', b'0'..=b'9', ..] => rest,
            [b'-', flags @ ..] if !flags.is_empty() && flags.iter().all(|flag| b"oqct".contains(flag)) => rest,
            _ => return arguments,
        };
    }
}

/// Whether the line is `name?` or `?name`.
fn is_help(line: &str) -> bool {
    let request = line.split('#').next().unwrap_or_default().trim_end();
    let name = request.trim_matches('?').trim_start();
    let is_name = !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || "_.".contains(letter));
    is_name && request.contains('?')
}

fn is_bare_pip(line: &str) -> bool {
    let (program, arguments) = first_word(line);
    matches!(program, "pip" | "pip3") && first_word(arguments).0 == "install"
}
