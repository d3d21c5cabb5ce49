//! Recognises an endpoint's refusal of a conversation that is longer than the model's context.
//!
//! Few servers have an error code for this, so the rest are recognised by their messages.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// OpenAI's `code` and llama.cpp's `type`.
const CODES: [&str; 2] = ["context_length_exceeded", "exceed_context_size_error"];

/// Each pattern captures the size of the context, if the message gives it.
const MESSAGES: [&str; 11] = [
    r"context length is (?:only )?(\d+) tokens",      // OpenAI, OpenRouter, vLLM
    r"longer than the maximum model length of (\d+)", // vLLM
    r"exceeds (?:the )?model's maximum context length \((\d+)\)", // vLLM
    r"exceeds the available context size(?: \((\d+) tokens\))?", // llama.cpp
    r"loaded with context length of (?:only )?(\d+) tokens", // LM Studio
    r"n_keep\W+\d+\W+>= n_ctx\W+(\d+)",               // LM Studio
    r"(\d+) maximum context length",                  // Mistral
    r"exceeds the maximum number of tokens allowed \(?(\d+)", // Gemini
    r"prompt is too long(?:: \d+ tokens > (\d+) maximum)?", // Anthropic
    r"exceeds the context window|greater than the context length", // OpenAI, LM Studio
    r"context size has been exceeded",                // LM Studio
];

pub struct ContextOverflow {
    pub context_tokens: Option<u32>,
}

impl ContextOverflow {
    /// `error` is the error object of a response, and `message` is its text.
    pub fn find(error: &Value, message: &str) -> Option<Self> {
        static PATTERNS: LazyLock<[Regex; MESSAGES.len()]> =
            LazyLock::new(|| MESSAGES.map(|pattern| Regex::new(&format!("(?i){pattern}")).expect("a valid pattern")));
        let matched = PATTERNS.iter().find_map(|pattern| pattern.captures(message));
        let has_code = CODES.iter().any(|code| error["code"] == *code || error["type"] == *code);
        let in_field = error["n_ctx"].as_u64().and_then(|tokens| tokens.try_into().ok());
        let in_message = || matched.as_ref()?.get(1)?.as_str().parse().ok();
        let context_tokens = in_field.or_else(in_message).filter(|tokens| *tokens > 0);
        (has_code || matched.is_some()).then_some(Self { context_tokens })
    }
}
