//! Splits a model's reply into its code and its words, and reads the marker that the words begin with.

use std::ops::Range;

use anvil_protocol::elide_middle;
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

/// A word with which the model says what it means to do. The prompts explain each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marker {
    Done,
    NoChange,
    Question,
    Cannot,
    Undo,
}

const MARKERS: [(&str, Marker); 6] = [
    ("DONE", Marker::Done),
    ("NO CHANGE", Marker::NoChange),
    ("NO_CHANGE", Marker::NoChange),
    ("QUESTION", Marker::Question),
    ("CANNOT", Marker::Cannot),
    ("UNDO", Marker::Undo),
];

const MAX_REMEMBERED_CHARACTERS: usize = 300;

pub struct Reply {
    pub marker: Option<Marker>,
    /// The reply without its marker and its Python blocks.
    pub words: String,
    /// The first Python block. If there is none, the first block that names no language, unless a marker ends the turn.
    pub code: Option<String>,
    /// How many Python blocks follow the first.
    pub other_blocks: usize,
}

struct CodeBlock {
    language: String,
    code: String,
    span: Range<usize>,
}

impl Reply {
    pub fn parse(text: &str) -> Self {
        let (marker, text) = split_marker(text);
        let (python, others): (Vec<_>, Vec<_>) =
            code_blocks(text).partition(|block| ["python", "python3", "py"].contains(&block.language.as_str()));
        // A final reply often shows a table or some output in such a block.
        let may_be_code = python.is_empty() && marker.is_none_or(|marker| marker == Marker::Undo);
        let unlabelled = others.into_iter().find(|block| may_be_code && block.language.is_empty());
        let blocks = Vec::from_iter(python.into_iter().chain(unlabelled));
        let starts = [0].into_iter().chain(blocks.iter().map(|block| block.span.end));
        let ends = blocks.iter().map(|block| block.span.start).chain([text.len()]);
        let between = starts.zip(ends).map(|(start, end)| text[start..end].trim()).filter(|part| !part.is_empty());
        Self {
            marker,
            words: Vec::from_iter(between).join("\n"),
            other_blocks: blocks.len().saturating_sub(1),
            code: blocks.into_iter().next().map(|block| block.code),
        }
    }

    /// The reply as the model later sees it. Long words are left out, because a small model would only repeat them.
    pub fn for_transcript(&self) -> String {
        let marker =
            MARKERS.iter().find(|(_, marker)| Some(*marker) == self.marker).map(|(word, _)| format!("{word}:"));
        let words = Some(elide_middle(&self.words, MAX_REMEMBERED_CHARACTERS)).filter(|words| !words.is_empty());
        let words = words.filter(|words| *words == self.words || self.code.is_none());
        let code = self.code.as_ref().map(|code| {
            let fence = if code.contains("```") { "````" } else { "```" };
            format!("{fence}python\n{}\n{fence}", code.trim_end())
        });
        Vec::from_iter([marker, words, code].into_iter().flatten()).join("\n")
    }
}

/// A marker is in capitals, or has a colon after it. So "Undo is not possible" and "Question 3 is empty" have none.
fn split_marker(text: &str) -> (Option<Marker>, &str) {
    let start = text.trim_start_matches(|character: char| character.is_whitespace() || "*#_".contains(character));
    let split = |(word, marker): (&str, Marker)| {
        let (first, rest) = start.split_at_checked(word.len())?;
        let rest = rest.trim_start_matches(['*', '_']);
        let is_marker = match rest.starts_with(':') {
            true => first.eq_ignore_ascii_case(word),
            false => first == word && !rest.starts_with(char::is_alphanumeric),
        };
        is_marker.then(|| (Some(marker), rest.trim_start_matches([':', '.', '!', '*', '_', ' '])))
    };
    MARKERS.into_iter().find_map(split).unwrap_or((None, text))
}

/// The fenced blocks that are not empty.
fn code_blocks(text: &str) -> impl Iterator<Item = CodeBlock> {
    let mut open = None;
    Parser::new(text).into_offset_iter().filter_map(move |(event, span)| {
        match (event, &mut open) {
            (Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(label))), _) => {
                let language = label.split_whitespace().next().unwrap_or_default().to_lowercase();
                open = Some(CodeBlock { language, code: String::new(), span });
            }
            (Event::Text(text), Some(block)) => block.code.push_str(&text),
            (Event::End(TagEnd::CodeBlock), _) => return open.take().filter(|block| !block.code.trim().is_empty()),
            _ => {}
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::{Marker, Reply};

    #[test]
    fn code_is_taken_from_the_first_fence_and_from_nowhere_else() {
        for (text, code, other_blocks) in [
            ("Here:\n```python\na = 1\n```\nIt prints:\n```\n1\n```", Some("a = 1\n"), 0),
            ("```Python\r\na = 1\r\n```\r\n```py\nb = 2\n```", Some("a = 1\n"), 1),
            ("1. First\n   ```\n   if a:\n       b()\n   ```", Some("if a:\n    b()\n"), 0),
            ("````python\nt = '''\n```\n'''\n````", Some("t = '''\n```\n'''\n"), 0),
            ("UNDO\n```python\na = 2\n```", Some("a = 2\n"), 0),
            ("DONE: it now reads\n```\nid,city\n```", None, 0),
            ("```bash\nrm orders.csv\n```", None, 0),
            ("```python\n\n```", None, 0),
            ("Done!\n\n    indented = 1", None, 0),
        ] {
            let reply = Reply::parse(text);
            assert_eq!((reply.code.as_deref(), reply.other_blocks), (code, other_blocks), "{text}");
        }
    }

    #[test]
    fn a_marker_is_told_from_an_ordinary_word() {
        for (text, marker, words) in [
            ("DONE: Sorted.", Some(Marker::Done), "Sorted."),
            ("**Done:** Sorted.", Some(Marker::Done), "Sorted."),
            ("\n**NO CHANGE**\nIt is sorted.", Some(Marker::NoChange), "It is sorted."),
            ("Question: Which one?", Some(Marker::Question), "Which one?"),
            ("Undo is no problem.", None, "Undo is no problem."),
            ("QUESTIONS are in row 2.", None, "QUESTIONS are in row 2."),
            ("First\n```python\na\n```\nthen", None, "First\nthen"),
        ] {
            let reply = Reply::parse(text);
            assert_eq!((reply.marker, reply.words.as_str()), (marker, words), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn code_is_never_among_the_words(before in "(DONE|UNDO|[*:é語 ]|\n\n){0,6}", after in "(```|py|>|- |é| |\n){0,12}") {
            let reply = Reply::parse(&format!("{before}\n\n```python\nx = 1\n```\n{after}"));
            prop_assert_eq!(reply.code.as_deref(), Some("x = 1\n"));
            prop_assert!(!reply.words.contains("x = 1"));
        }
    }
}
