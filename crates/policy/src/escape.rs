//! Text from a jail or a file stays text: it cannot move a cursor, start a line or reorder what stands around it.

/// Spells out control characters other than line ends and tabs.
pub fn escape_text(text: &str) -> String {
    escape(text, |character| character.is_control() && !matches!(character, '\n' | '\t' | '\r'))
}

/// For a name or reason inside a line of Anvil's own, which it must not break or reorder.
pub fn escape_line(text: &str) -> String {
    escape(text, disturbs_a_line)
}

/// For a line of code or of output, in which a tab is an indent.
pub fn escape_line_keeping_tabs(line: &str) -> String {
    escape(line, |character| character != '\t' && disturbs_a_line(character))
}

/// Control characters, the line and paragraph separators, and the controls of the direction of writing.
fn disturbs_a_line(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, is_active: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}
