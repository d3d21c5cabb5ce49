//! Cuts a formula into tokens, in the form in which a file stores it. Any text can be cut, however broken.

use super::reference::Reference;

#[derive(Debug, PartialEq)]
pub enum TokenKind<'a> {
    Reference(Reference<'a>),
    /// A function's name. Its `(` is the next token.
    Function,
    /// A defined name, a table's name, `TRUE` or `FALSE`.
    Name,
    /// Anything else with square brackets: `Sales[Price]`, or a name in another workbook.
    Bracketed,
    /// Text in double quotes.
    Text,
    /// A number or an error value.
    Constant,
    /// One character: an operator, a parenthesis, a separator or a space.
    Symbol,
    /// A quote or a bracket that is never closed, and all that follows it.
    Unclosed,
}

#[derive(Debug, PartialEq)]
pub struct Token<'a> {
    pub kind: TokenKind<'a>,
    pub text: &'a str,
}

/// The tokens' texts add up to the formula.
pub fn tokens(mut rest: &str) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        let first = rest.chars().next()?;
        let (kind, length) = first_token(rest, first).unwrap_or((TokenKind::Unclosed, rest.len()));
        let text;
        (text, rest) = rest.split_at(length);
        Some(Token { kind, text })
    })
}

pub fn references(formula: &str) -> impl Iterator<Item = Reference<'_>> {
    tokens(formula).filter_map(|token| match token.kind {
        TokenKind::Reference(reference) => Some(reference),
        _ => None,
    })
}

/// A function's name as Excel shows it: in upper case, and without a prefix such as `_xlfn.`.
pub fn function_name(text: &str) -> String {
    let name = text.to_ascii_uppercase();
    name.trim_start_matches("_XLFN.").trim_start_matches("_XLWS.").to_owned()
}

/// The kind and the length of the first token. `None` if it is not closed.
fn first_token(text: &str, first: char) -> Option<(TokenKind<'_>, usize)> {
    if first == '"' {
        return Some((TokenKind::Text, quoted_length(text.as_bytes())?));
    }
    let length = operand_length(text)?;
    let (operand, rest) = text.split_at(length);
    if length == 0 {
        return Some((TokenKind::Symbol, first.len_utf8()));
    }
    if rest.starts_with('(') {
        return Some((TokenKind::Function, length));
    }
    // A colon is part of `A1:B2` and of `Jan:Dec!A1`. In `A1:INDEX(…)` and `Jan!A1:Jan!B2` it is an operator.
    let is_cell = || Reference::parse(operand).is_some();
    if let Some(second) = rest.strip_prefix(':').and_then(|after| Some(&after[..operand_length(after)?]))
        && let (range, after) = text.split_at(length + 1 + second.len())
        && !(after.starts_with('(') || (second.contains('!') && is_cell()))
        && let Some(reference) = Reference::parse(range)
    {
        return Some((TokenKind::Reference(reference), range.len()));
    }
    let is_number = first.is_ascii_digit() || first == '.';
    Some(match Reference::parse(operand) {
        Some(reference) => (TokenKind::Reference(reference), length),
        None if is_number && operand.ends_with(['E', 'e']) && rest.starts_with(['+', '-']) => {
            (TokenKind::Constant, length + 1 + rest[1..].bytes().take_while(u8::is_ascii_digit).count())
        }
        None if operand.contains('[') => (TokenKind::Bracketed, length),
        None if first == '#' || operand.contains("!#") || operand.parse::<f64>().is_ok() => {
            (TokenKind::Constant, length)
        }
        None => (TokenKind::Name, length),
    })
}

/// The length of the word at the start of `text`, with any sheet name, square brackets or error value in it.
fn operand_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        at += match byte {
            b'\'' => quoted_length(&bytes[at..])?,
            b'[' => bracketed_length(&bytes[at..])?,
            b'#' if at == 0 || bytes[at - 1] == b'!' => match &bytes[at..] {
                [b'#', b'N', b'/', b'A', ..] => 4,
                [b'#', b'D', b'I', b'V', b'/', ..] => 5,
                [b'#', b'A'..=b'Z', ..] => 1,
                _ => break,
            },
            _ if byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_.$\\?!".contains(&byte) => 1,
            _ => break,
        };
    }
    Some(at)
}

/// Inside quotes, the quote character is written twice.
fn quoted_length(bytes: &[u8]) -> Option<usize> {
    let mut end = 0;
    while bytes.get(end) == Some(&bytes[0]) {
        end += bytes[end + 1..].iter().position(|byte| *byte == bytes[0])? + 2;
    }
    Some(end)
}

/// Brackets nest, and inside them `'` escapes the next character.
fn bracketed_length(bytes: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (1, 1);
    while depth > 0 {
        match bytes.get(at)? {
            b'[' => depth += 1,
            b']' => depth -= 1,
            b'\'' => at += 1,
            _ => {}
        }
        at += 1;
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_references_are_taken_for_references() {
        for (formula, expected) in [
            ("LOG10(A2)+ATAN2(B$3,$C4)", vec!["A2", "B$3", "$C4"]),
            (r#"IF(A1="B2 ""C3""",Data!D4:E5,'It''s A1'!F6)"#, vec!["A1", "Data!D4:E5", "'It''s A1'!F6"]),
            ("SUM(A:A,$2:$3)*1E5+TAX2024X+ZZZZ1+rate-1E-3", vec!["A:A", "$2:$3"]),
            ("Sales[Q1]+Sales[[#This Row],[Q2]]+[1]Other!A1+'[2]Far away'!B2", vec!["[1]Other!A1", "'[2]Far away'!B2"]),
            ("Données!a1&Année2", vec!["Données!a1"]),
            ("SUM(Jan:Dec!A1,A1:INDEX(B:B,2),Jan!A1:Jan!B2)", vec!["Jan:Dec!A1", "A1", "B:B", "Jan!A1", "Jan!B2"]),
        ] {
            assert_eq!(references(formula).map(|reference| reference.text).collect::<Vec<_>>(), expected);
            assert_eq!(tokens(formula).map(|token| token.text).collect::<String>(), formula);
        }
    }
}
