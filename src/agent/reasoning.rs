//! Removes the reasoning that some servers leave in a reply. It may hold draft code, which must not run.

/// Open models such as Qwen write the first pair, and Gemini and Gemma the second.
const TAGS: [(&str, &str); 2] = [("<think>", "</think>"), ("<thought>", "</thought>")];

/// The reply without its reasoning. `None` if the reply ends in the middle of its reasoning, before any answer.
pub fn without_reasoning(reply: &str) -> Option<String> {
    let mut rest = lone_closing_tag_end(reply).map_or(reply, |end| &reply[end..]);
    let mut answer = String::new();
    while let Some((start, opening, closing)) = first_opening_tag(rest) {
        answer += &rest[..start];
        let reasoning = &rest[start + opening.len()..];
        // A draft may leave its fence open, and then the closing tag seems to be in code.
        let outside_code = tags_outside_code(reasoning).find(|(_, tag)| *tag == closing);
        match outside_code.map(|(at, _)| at).or_else(|| reasoning.find(closing)) {
            Some(end) => rest = &reasoning[end + closing.len()..],
            None if answer.trim().is_empty() => return None,
            None => rest = "",
        }
    }
    // Spaces before a first fence are kept, since Markdown removes as many from each line of the code.
    Some((answer + rest).trim_start_matches(['\r', '\n']).trim_end().to_owned())
}

/// An opening tag counts only at the start of a line. Elsewhere, the answer is speaking of the tag.
fn first_opening_tag(text: &str) -> Option<(usize, &'static str, &'static str)> {
    tags_outside_code(text).find_map(|(at, tag)| {
        let (opening, closing) = TAGS.into_iter().find(|(opening, _)| *opening == tag)?;
        let before = text[..at].trim_end_matches([' ', '\t']);
        (before.is_empty() || before.ends_with('\n')).then_some((at, opening, closing))
    })
}

/// Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
fn lone_closing_tag_end(reply: &str) -> Option<usize> {
    let (at, tag) = tags_outside_code(reply).next().filter(|(_, tag)| tag.starts_with("</"))?;
    let end = at + tag.len();
    let is_in_sentence = reply[..at].ends_with([' ', '"', '\'']) && !reply[end..].starts_with(['\r', '\n']);
    (!is_in_sentence).then_some(end)
}

/// Each tag and its offset, except in fenced blocks and right after a backtick.
///
/// A Markdown parser would take a tag for the start of an HTML block, and miss the fences that follow it.
fn tags_outside_code(text: &str) -> impl Iterator<Item = (usize, &'static str)> {
    let (mut open_fence, mut line_end) = (None, 0);
    let prose_lines = text.split_inclusive('\n').filter_map(move |line| {
        line_end += line.len();
        let line = line.trim_start();
        let after = line.trim_start_matches(['`', '~']);
        let fence = &line[..line.len() - after.len()];
        let prose = match open_fence {
            None if fence.len() >= 3 && !after.contains('`') => {
                open_fence = Some(fence);
                return None;
            }
            None => line,
            Some(open) if fence.starts_with(open) && (after.trim().is_empty() || tag_at(after).is_some()) => {
                open_fence = None;
                after
            }
            Some(_) => return None,
        };
        Some((line_end - prose.len(), prose))
    });
    prose_lines.flat_map(|(start, line)| {
        let unquoted = line.match_indices('<').filter(move |(at, _)| !line[..*at].ends_with('`'));
        unquoted.filter_map(move |(at, _)| Some((start + at, tag_at(&line[at..])?)))
    })
}

fn tag_at(text: &str) -> Option<&'static str> {
    TAGS.into_iter().flat_map(<[&str; 2]>::from).find(|tag| text.starts_with(tag))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    #[test]
    fn reasoning_is_removed() {
        for (reply, answer) in [
            ("<think>\n```python\ndraft\n```\n</think>\n\nfinal", Some("final")),
            ("<thought>```python\ndraft\n```</thought>```python\nfinal\n```", Some("```python\nfinal\n```")),
            ("So:\n```python\ndraft\n```\n</think>\nfinal", Some("final")),
            ("I will sort it.</think>final", Some("final")),
            ("<think>```python\nopen draft\n</think>\n```python\nfinal\n```", Some("```python\nfinal\n```")),
            ("<think>one</think>\nfirst\n<think>two</think>second", Some("first\nsecond")),
            ("<think>I could write `</think>`.</think>final", Some("final")),
            ("final\n<think>\n```python\ndraft\n```", Some("final")),
            ("\n<think>\n```python\ndraft\n```", None),
            ("<think></think>", Some("")),
        ] {
            assert_eq!(without_reasoning(reply).as_deref(), answer, "{reply}");
        }
    }

    #[test]
    fn an_answer_may_speak_of_the_tags() {
        for answer in [
            "I removed the <think> tags.",
            "I removed each <think>…</think> block.",
            "```python\nx = 1\n```\nThis removes </think> from column B.",
            "`</thought>` is gone, and so is `</think>`.",
            "````python\ntext = '''\n```\n</think>\n'''\n````",
        ] {
            assert_eq!(without_reasoning(answer).as_deref(), Some(answer));
        }
    }

    const CODE_LINES: [&str; 7] = ["<think>", "</think>", "<thought>", "x.split('</thought>')", "", "  é = 1", "# ```"];
    const PIECES: [&str; 11] = ["<think>", "</think>", "</thought>", "```", "`", "~~~", "\n", " ", "é", "<", "\r\n"];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_answers_code_survives_whatever_tags_it_holds(
            lines in prop::collection::vec(select(&CODE_LINES[..]), 0..8),
            (opening, closing) in select(&TAGS[..]),
            draft in select(&["", "Hmm.", "\n```python\ndraft\n```\n", "\n```python\ndraft\n```"][..]),
            gap in select(&["", "\n", "\n\n"][..]),
        ) {
            let answer = format!("```python\n{}\n```", lines.join("\n"));
            for reasoning in [String::new(), format!("{draft}{closing}"), format!("{opening}{draft}{closing}")] {
                prop_assert_eq!(without_reasoning(&format!("{reasoning}{gap}{answer}")), Some(answer.clone()));
            }
        }

        #[test]
        fn text_is_only_ever_removed(pieces in prop::collection::vec(select(&PIECES[..]), 0..20)) {
            let reply = pieces.concat();
            let mut remaining = reply.chars();
            prop_assert!(without_reasoning(&reply).unwrap_or_default().chars().all(|kept| remaining.any(|c| c == kept)));
        }
    }
}
