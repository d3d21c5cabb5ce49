//! What happens while a model is asked, for the caller to show.

use anvil_client::RunReport;

pub enum AskEvent<'a> {
    /// Data is about to go to the model. Each line describes one part, such as "orders.csv: cells A1:F10".
    Sending(Vec<String>),
    /// Something that the user should know, such as a retry.
    Note(String),
    /// The model's code is about to run. `words` is the rest of its reply.
    Step { number: u32, words: &'a str, code: &'a str },
    /// That code has run.
    Ran(&'a RunReport),
    /// The code changed files, and the model is about to read this summary of the diff.
    Reviewed(&'a str),
}
