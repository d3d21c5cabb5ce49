//! Decides how a turn ends when the model replies without code. The diff counts for more than the model's words.

use anvil_client::Ending;

use super::{
    AskError, prompt,
    reply::{Marker, Reply},
};

/// Ways to say `Marker::NoChange`, for a model that leaves the marker out.
const NO_CHANGE_PHRASES: [&str; 6] = ["no change", "nothing need", "nothing to ", "no need", "not need", "already"];

/// A longer reply may hold any phrase, such as the instructions that a small model repeats.
const MAX_PLAIN_REPLY_CHARACTERS: usize = 400;
const MAX_PLAIN_REPLY_LINES: usize = 3;

/// What is known of a turn apart from the model's words.
#[derive(Clone, Copy)]
pub struct Progress {
    /// The files differ from those that the turn began with.
    pub has_changes: bool,
    /// The code wrote the answer file.
    pub has_answer: bool,
    pub has_good_step: bool,
    pub did_last_step_fail: bool,
}

impl Progress {
    pub fn has_result(self) -> bool {
        self.has_changes || self.has_answer
    }
}

pub enum Decision {
    End(Ending),
    Fail(AskError),
    /// Send this to the model, and go on.
    Challenge(&'static str),
}

/// The model is challenged only once between two steps.
pub fn decide(request: &str, reply: &Reply, progress: Progress, was_challenged: bool) -> Decision {
    let Progress { has_changes, has_good_step, did_last_step_fail, .. } = progress;
    let has_result = progress.has_result();
    let with_result = if has_changes { Ending::Changed } else { Ending::Unchanged };
    let marker = reply.marker.or_else(|| implied_marker(&reply.words, has_result));
    match marker {
        Some(Marker::Question) => Decision::End(Ending::Question),
        Some(Marker::Cannot) => Decision::Fail(AskError::GaveUp),
        _ if did_last_step_fail && !was_challenged => Decision::Challenge(prompt::LAST_STEP_FAILED),
        None if did_last_step_fail => Decision::Fail(AskError::GaveUp),
        _ if has_result => Decision::End(with_result),
        Some(Marker::NoChange) => Decision::End(Ending::Unchanged),
        // Words can answer a question, once the model knows that it has changed nothing.
        _ if is_question(request) && !did_last_step_fail && (has_good_step || was_challenged) => {
            Decision::End(Ending::Unchanged)
        }
        _ if was_challenged => Decision::Fail(AskError::NothingChanged),
        _ => Decision::Challenge(prompt::NOTHING_CHANGED),
    }
}

fn implied_marker(words: &str, has_result: bool) -> Option<Marker> {
    let words = words.to_lowercase();
    if words.chars().count() > MAX_PLAIN_REPLY_CHARACTERS || words.lines().count() > MAX_PLAIN_REPLY_LINES {
        return None;
    }
    // After a result, a question is most often "Anything else?".
    if is_question(&words) && !has_result {
        Some(Marker::Question)
    } else if NO_CHANGE_PHRASES.iter().any(|phrase| words.contains(phrase)) {
        Some(Marker::NoChange)
    } else {
        words.starts_with("done").then_some(Marker::Done)
    }
}

fn is_question(text: &str) -> bool {
    text.trim_end().ends_with(['?', '？', '؟'])
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn words_never_make_a_change_and_a_challenge_is_made_once(
            text in "(DONE: |NO CHANGE: |QUESTION: |CANNOT: |UNDO )?(I removed them|Done|It is already so)[.?]",
            request in "sort it\\??",
            [has_changes, has_answer, has_good_step, did_last_step_fail, was_challenged] in any::<[bool; 5]>(),
        ) {
            let progress = Progress { has_changes, has_answer, has_good_step, did_last_step_fail };
            match decide(&request, &Reply::parse(&text), progress, was_challenged) {
                Decision::End(Ending::Changed) => prop_assert!(has_changes),
                Decision::End(Ending::Unchanged) => prop_assert!(!has_changes),
                Decision::Challenge(_) => prop_assert!(!was_challenged),
                _ => {}
            }
        }
    }
}
