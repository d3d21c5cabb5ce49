//! The messages of one turn, cut to fit the model's context. The request itself is never cut.

use std::collections::HashSet;

use anvil_client::Turn;
use anvil_protocol::elide_middle;

use super::{
    chat::ChatMessage,
    file_previews::FilePreviews,
    prompt::{self, SessionFacts},
};

/// Below this, the instructions alone would not fit.
const MIN_CONTEXT_TOKENS: usize = 1000;

pub struct Transcript {
    instructions: String,
    /// The earlier turns, a paragraph each.
    history: Vec<String>,
    files: FilePreviews,
    example: String,
    request: String,
    /// Each of the model's replies, and what it was told in return.
    exchanges: Vec<[String; 2]>,
    /// Why the last reply was of no use, if it was.
    retry_reason: Option<&'static str>,
    context_tokens: usize,
}

impl Transcript {
    pub fn new(session: &SessionFacts, earlier: &[Turn], files: FilePreviews, request: &str, tokens: u32) -> Self {
        let example = files.table(session.output_directory).and_then(|table| prompt::example(table, session));
        let mut transcript = Self {
            instructions: prompt::instructions(session),
            history: earlier.iter().map(prompt::earlier_turn).collect(),
            example: example.unwrap_or_default(),
            files,
            request: request.to_owned(),
            exchanges: Vec::new(),
            retry_reason: None,
            context_tokens: tokens as usize,
        };
        transcript.files.fit(transcript.spare_tokens() / 2);
        transcript
    }

    /// Lists for the user everything that will be sent to the model.
    pub fn disclosure(&self) -> Vec<String> {
        let requests = if self.history.is_empty() { "your request" } else { "your requests so far" };
        let later = [
            "whatever its code prints, which can be any cell",
            "the summary of each change, with changed cells, results and warnings",
        ];
        [requests.to_owned()].into_iter().chain(self.files.disclosure()).chain(later.map(str::to_owned)).collect()
    }

    pub fn add(&mut self, reply: &str, feedback: String) {
        self.retry_reason = None;
        // A small model that sees itself say the same thing twice says it a third time.
        self.exchanges.pop_if(|[earlier, _]| earlier == reply);
        // Some servers refuse a conversation with an empty message.
        self.exchanges.push([if reply.trim().is_empty() { "(no reply)" } else { reply }.to_owned(), feedback]);
    }

    /// Asks again after a reply that is of no use. It gets no placeholder, because a small model would copy that.
    pub fn retry(&mut self, reason: &'static str) {
        self.retry_reason = Some(reason);
    }

    /// Removes the lines that only repeat what the model was last told. They are not its own words.
    pub fn without_echo(&self, words: &str) -> String {
        let last = self.messages().pop().map(|message| message.content).unwrap_or_default();
        let told: HashSet<_> = last.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        // An answer may well be a line that the code printed.
        let is_echo = words.lines().any(|line| prompt::is_own_wording(line.trim()));
        let own = words.lines().filter(|line| !is_echo || !told.contains(line.trim()));
        Vec::from_iter(own).join("\n").trim().to_owned()
    }

    /// Makes the messages shorter, after the endpoint refused them. Returns false if they are as short as they can be.
    pub fn shrink(&mut self, stated_context_tokens: Option<u32>) -> bool {
        let before = total_tokens(&self.messages());
        let stated = stated_context_tokens.map(|tokens| tokens as usize).filter(|tokens| *tokens < before);
        self.context_tokens = stated.unwrap_or(before * 3 / 4).max(MIN_CONTEXT_TOKENS);
        self.files.fit(self.spare_tokens() / 2);
        total_tokens(&self.messages()) < before
    }

    /// The room for the files, the history and the exchanges. A quarter of the context is left for the reply.
    fn spare_tokens(&self) -> usize {
        let wording = prompt::task(&[String::new()], "", &self.example, &self.request) + &self.last_lines();
        (self.context_tokens * 3 / 4).saturating_sub(estimate_tokens(&self.instructions) + estimate_tokens(&wording))
    }

    /// The newest earlier turns and exchanges are kept. The very newest of each is shortened if need be.
    pub fn messages(&self) -> Vec<ChatMessage> {
        let files = self.files.json();
        let spare = self.spare_tokens().saturating_sub(estimate_tokens(&files));
        let history = newest(self.history.iter().map(|turn| [turn.as_str()]), spare / 3).concat();
        let spare = spare.saturating_sub(history.iter().map(|turn| estimate_tokens(turn)).sum());
        let exchanges = newest(self.exchanges.iter().map(|texts| texts.each_ref().map(String::as_str)), spare);
        let start = [
            ChatMessage { role: "system", content: self.instructions.clone() },
            ChatMessage { role: "user", content: prompt::task(&history, &files, &self.example, &self.request) },
        ];
        let exchanges = exchanges.into_iter().flat_map(|[reply, feedback]| {
            [ChatMessage { role: "assistant", content: reply }, ChatMessage { role: "user", content: feedback }]
        });
        let mut messages = Vec::from_iter(start.into_iter().chain(exchanges));
        if let Some(last) = messages.last_mut().filter(|_| !self.exchanges.is_empty() || self.retry_reason.is_some()) {
            last.content += &self.last_lines();
        }
        messages
    }

    /// A server that cuts a conversation keeps its last message, so that one ends with the request.
    fn last_lines(&self) -> String {
        self.retry_reason.map(|reason| format!("\n{reason}")).unwrap_or_default() + &prompt::reminder(&self.request)
    }
}

fn total_tokens(messages: &[ChatMessage]) -> usize {
    messages.iter().map(|message| estimate_tokens(&message.content)).sum()
}

/// The last of `items` that fit in `tokens`, in their order. If none does, the last one is shortened to fit.
fn newest<'a, const N: usize>(
    items: impl DoubleEndedIterator<Item = [&'a str; N]>,
    mut tokens: usize,
) -> Vec<[String; N]> {
    let mut kept = Vec::new();
    for texts in items.rev() {
        let sizes = texts.map(estimate_tokens);
        let Some(left) = tokens.checked_sub(sizes.iter().sum()) else {
            if kept.is_empty() {
                // Each text has an equal share, and also what the others do not need of theirs.
                let share = tokens / N;
                let unused: usize = sizes.iter().map(|size| share.saturating_sub(*size)).sum();
                kept.push(texts.map(|text| shortened(text, share + unused)));
            }
            break;
        };
        tokens = left;
        kept.push(texts.map(str::to_owned));
    }
    kept.reverse();
    kept
}

fn shortened(text: &str, tokens: usize) -> String {
    // No text has more characters than this for each token.
    let mut characters = tokens * 3;
    loop {
        let short = elide_middle(text, characters);
        if characters == 0 || estimate_tokens(&short) <= tokens {
            return short;
        }
        characters = characters * 9 / 10;
    }
}

/// Errs on the high side. Small models take a token for each digit, and up to one for each byte outside ASCII.
pub fn estimate_tokens(text: &str) -> usize {
    /// What a chat template adds to a message.
    const FRAMING_TOKENS: usize = 5;
    let thirds = |byte: u8| match byte {
        b' ' | b'a'..=b'z' | b'A'..=b'Z' => 1,
        b'0'..=b'9' | b'\n' => 3,
        _ => 2,
    };
    FRAMING_TOKENS + text.bytes().map(thirds).sum::<usize>() / 3
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_newest_exchanges_are_kept_and_fit(exchanges in vec(["[a1 語]{0,400}"; 2], 1..6), tokens in 60..900usize) {
            let kept = newest(exchanges.iter().map(|texts| texts.each_ref().map(String::as_str)), tokens);
            prop_assert!(kept.iter().flatten().map(|text| estimate_tokens(text)).sum::<usize>() <= tokens);
            prop_assert!(kept.len() == 1 || (kept.len() > 1 && exchanges.ends_with(&kept)));
        }
    }
}
