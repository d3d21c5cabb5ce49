//! Makes text from a jail or a file safe to print, by writing control characters as escapes such as `\u{1b}`.
//!
//! Otherwise that text could move the cursor, forge a line of Anvil's output, or reorder the text around it.

/// For text of several lines. Escapes all control characters except line ends and tabs.
pub fn escape_text(text: &str) -> String {
    escape(text, |character| character.is_control() && !matches!(character, '\n' | '\t' | '\r'))
}

/// For a name or reason inside one of Anvil's own lines. Also escapes whatever could break or reorder that line.
pub fn escape_line(text: &str) -> String {
    escape(text, can_break_or_reorder_line)
}

/// Like `escape_line`, for a line of code or of output, where tabs are indentation.
pub fn escape_line_keeping_tabs(line: &str) -> String {
    escape(line, |character| character != '\t' && can_break_or_reorder_line(character))
}

/// True for control characters, Unicode's line and paragraph separators, and its bidirectional controls.
fn can_break_or_reorder_line(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, needs_escape: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if needs_escape(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}
