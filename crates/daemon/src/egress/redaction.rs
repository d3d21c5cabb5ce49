//! Replaces secrets with their placeholders in what a host sends back.
//!
//! A secret is found in either case, in base64 and hex, and with its punctuation escaped for a URL, JSON or HTML.

use std::cmp::Reverse;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use regex::bytes::{Regex, RegexBuilder};

/// The longest spelling of one character, as in `\u0022` or `&quot;`.
const MAX_ESCAPE_BYTES: usize = 6;
/// The default of `regex` is too small for the spellings of a long secret.
const MAX_PATTERN_BYTES: usize = 256 << 20;
const BASE64_CHARACTER: &str = "[a-z0-9+/_-]";

pub struct Redactor {
    /// It has one group for each placeholder.
    pattern: Regex,
    placeholders: Vec<String>,
    max_match_bytes: usize,
}

impl Redactor {
    /// Takes pairs of a placeholder and a value. A value is printable ASCII.
    pub fn new(secrets: &[(String, String)]) -> Result<Self, regex::Error> {
        let mut secrets = Vec::from(secrets);
        // One value may begin with another.
        secrets.sort_by_key(|(_, value)| Reverse(value.len()));
        let groups = Vec::from_iter(secrets.iter().map(|(_, value)| format!("({})", spellings(value).join("|"))));
        let mut pattern = RegexBuilder::new(&groups.join("|"));
        pattern.unicode(false).case_insensitive(true).size_limit(MAX_PATTERN_BYTES).dfa_size_limit(MAX_PATTERN_BYTES);
        Ok(Self {
            pattern: pattern.build()?,
            max_match_bytes: secrets.first().map_or(0, |(_, value)| value.len() * MAX_ESCAPE_BYTES),
            placeholders: secrets.into_iter().map(|(placeholder, _)| placeholder).collect(),
        })
    }

    pub fn redact(&self, text: &[u8]) -> Vec<u8> {
        self.redact_up_to(text, text.len()).0
    }

    /// For a stream. Removes and returns as much of `held` as is certain, whatever follows it.
    ///
    /// How much stays must not depend on whether it resembles a secret. Code that can have text echoed would otherwise
    /// guess the secret one character at a time. No secret has a line break, so whole lines never wait.
    pub fn take_redacted(&self, held: &mut Vec<u8>) -> Vec<u8> {
        let whole_lines = held.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let (redacted, taken) =
            self.redact_up_to(held, whole_lines.max(held.len().saturating_sub(self.max_match_bytes)));
        held.drain(..taken);
        redacted
    }

    /// Also returns how much it has taken. That is more than `end` if a secret begins before `end` and ends after it.
    fn redact_up_to(&self, text: &[u8], end: usize) -> (Vec<u8>, usize) {
        let (mut redacted, mut taken) = (Vec::new(), 0);
        for groups in self.pattern.captures_iter(text) {
            let found = groups.iter().skip(1).zip(&self.placeholders).find_map(|(group, name)| Some((group?, name)));
            let Some((found, placeholder)) = found.filter(|(found, _)| found.start() < end) else { break };
            redacted.extend_from_slice(&text[taken..found.start()]);
            redacted.extend_from_slice(placeholder.as_bytes());
            taken = found.end();
        }
        redacted.extend_from_slice(&text[taken..end.max(taken)]);
        (redacted, end.max(taken))
    }
}

fn spellings(value: &str) -> Vec<String> {
    let plain = value.bytes().map(character_pattern).collect();
    let hex = value.bytes().map(|byte| format!("{byte:02x}")).collect();
    [plain, hex].into_iter().chain((0..3).map(|offset| base64_pattern(value, offset))).collect()
}

fn character_pattern(byte: u8) -> String {
    let other = match byte {
        _ if byte.is_ascii_alphanumeric() => return char::from(byte).to_string(),
        b' ' => r"|\+",
        b'"' => "|&quot;",
        b'&' => "|&amp;",
        b'\'' => "|&apos;",
        b'<' => "|&lt;",
        b'>' => "|&gt;",
        _ => "",
    };
    format!(r"(?:%(?:25)?{byte:02x}|\\u00{byte:02x}|&#0?{byte};|&#x{byte:02x};{other}|\\{{0,3}}\x{byte:02x})")
}

/// The value within a longer text in base64, after a number of bytes that leaves `offset` when divided by three.
fn base64_pattern(value: &str, offset: usize) -> String {
    let encoded = BASE64_STANDARD_NO_PAD.encode([&vec![0; offset], value.as_bytes()].concat());
    let (first_bit, end_bit) = (offset * 8, (offset + value.len()) * 8);
    let middle = encoded[first_bit.div_ceil(6)..end_bit / 6].bytes().map(|byte| match byte {
        b'+' => format!("(?:-|{})", character_pattern(byte)),
        b'/' => format!("(?:_|{})", character_pattern(byte)),
        _ => character_pattern(byte),
    });
    // A character at either end may hold bits of the value and of its neighbour.
    let shared = |bit: usize| if bit.is_multiple_of(6) { String::new() } else { format!("{BASE64_CHARACTER}?") };
    format!("{}{}{}", shared(first_bit), String::from_iter(middle), shared(end_bit))
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn redactor(value: &str) -> Redactor {
        Redactor::new(&[("\x01".to_owned(), value.to_owned())]).unwrap()
    }

    /// What the jail gets after each piece, and then at the end.
    fn stream(redactor: &Redactor, text: &[u8], piece_bytes: usize) -> Vec<Vec<u8>> {
        let mut held = Vec::new();
        let mut pieces = Vec::from_iter(text.chunks(piece_bytes).map(|piece| {
            held.extend_from_slice(piece);
            redactor.take_redacted(&mut held)
        }));
        pieces.push(redactor.redact(&held));
        pieces
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_secret_is_replaced_in_each_spelling_however_the_stream_is_cut(
            value in "[!-~][ -~]{10,30}[!-~]",
            between in vec("[\n\t]{1,150}", 6),
            piece_bytes in 1..100usize,
        ) {
            let json = serde_json::to_string(&value).unwrap();
            let spelt = [
                value.clone(),
                value.to_uppercase(),
                json[1..json.len() - 1].replace('/', "\\/"),
                url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
                value.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&#34;").replace('\'', "&#x27;"),
                BASE64_STANDARD_NO_PAD.encode(&value),
            ];
            let text: String = between.iter().zip(&spelt).map(|(gap, secret)| format!("{gap}{secret}")).collect();
            let expected: String = between.iter().map(|gap| format!("{gap}\x01")).collect();
            prop_assert_eq!(stream(&redactor(&value), text.as_bytes(), piece_bytes).concat(), expected.as_bytes());
        }

        #[test]
        fn no_bit_of_a_secret_is_left_in_base64(values in vec("[!-~]{20}", 2), user in "[a-z]{0,5}", tail in "[a-z]{0,3}") {
            for engine in [BASE64_STANDARD, BASE64_URL_SAFE] {
                let redact = |value: &String| redactor(value).redact(engine.encode(format!("{user}{value}{tail}")).as_bytes());
                prop_assert_eq!(redact(&values[0]), redact(&values[1]));
            }
        }

        #[test]
        fn a_right_guess_at_the_start_of_a_secret_is_passed_on_as_a_wrong_one_is(length in 1..16usize, piece_bytes in 1..40usize) {
            let value = "0123456789abcdef";
            let sizes = |guess: &str| {
                let pieces = stream(&redactor(value), format!("{}{guess}", "-".repeat(200)).as_bytes(), piece_bytes);
                Vec::from_iter(pieces.iter().map(Vec::len))
            };
            prop_assert_eq!(sizes(&value[..length]), sizes(&"z".repeat(length)));
        }
    }

    #[test]
    fn the_longest_allowed_secrets_can_be_redacted() {
        let long = "ab-_./+c".repeat(1024);
        let redactor = Redactor::new(&[("short".into(), long[..8].into()), ("long".into(), long.clone())]).unwrap();
        assert_eq!(redactor.redact(format!("{long} {}", &long[..8]).as_bytes()), b"long short");
    }
}
