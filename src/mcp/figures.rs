//! Attaches a call's figures to its result, at a size that clients accept.
//!
//! An image from a jail is hostile, so it is decoded only in another jail.

use std::{io::Read, path::Path};

use anvil_client::{Client, StoredRun};
use anvil_policy::{MB, escape_line};
use anvil_protocol::{Outcome, RunRequest};
use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::model::ContentBlock;

use super::error::ToolError;

const MAX_FIGURES: usize = 4;
/// Claude's API refuses a side of over 8,000 pixels, and of over 2,000 once a conversation has many images.
const MAX_PIXELS: u32 = 2000;
/// For all figures together. Some clients refuse a result of over 1 MB, and base64 adds a third.
const MAX_TOTAL_BYTES: usize = 700_000;
/// A figure goes to the jail in one request, which may have 16 MB.
const MAX_SOURCE_BYTES: u64 = 15 * MB;
const PNG_START: &[u8] = b"\x89PNG\r\n\x1a\n";
const PNG_END: &[u8] = b"IEND\xae\x42\x60\x82";
/// The bytes that a file starts with, and its media type.
const IMAGE_TYPES: [(&[u8], &str); 2] = [(PNG_START, "image/png"), (b"\xff\xd8\xff", "image/jpeg")];

#[derive(Default)]
pub struct Figures {
    pub images: Vec<ContentBlock>,
    /// A line for each figure that was scaled down or left out.
    pub notes: Vec<String>,
}

/// Where figures are scaled: on this daemon, under this profile.
pub struct Scaler<'a> {
    pub socket: Option<&'a Path>,
    pub profile: &'a str,
    /// The profile's writable directory, or empty for the whole working directory.
    pub output_directory: &'a str,
}

impl Scaler<'_> {
    /// The images among the outputs of `run` that are named in `written`.
    pub async fn figures(&self, run: &StoredRun, written: &[String]) -> Figures {
        let is_image = |name: &&String| read_output(run, name, 8).is_ok_and(|start| media_type(&start).is_some());
        let mut names = Vec::from_iter(written.iter().filter(is_image));
        let surplus = names.len().saturating_sub(MAX_FIGURES);
        names.truncate(MAX_FIGURES);
        let (mut figures, mut bytes_left) = (Figures::default(), MAX_TOTAL_BYTES);
        for (index, name) in names.iter().enumerate() {
            let note = match self.fit(run, name, bytes_left / (names.len() - index)).await {
                Ok(Fitted { bytes, media_type, is_scaled }) => {
                    bytes_left -= bytes.len();
                    figures.images.push(ContentBlock::image(BASE64_STANDARD.encode(bytes), media_type));
                    is_scaled.then(|| format!("{name} is attached scaled down; the file itself is unchanged"))
                }
                Err(error) => Some(format!("{name} is not attached: {error}")),
            };
            figures.notes.extend(note.as_deref().map(escape_line));
        }
        figures
            .notes
            .extend((surplus > 0).then(|| format!("figures not attached after the first {MAX_FIGURES}: {surplus}")));
        figures
    }

    async fn fit(&self, run: &StoredRun, name: &str, max_bytes: usize) -> Result<Fitted, ToolError> {
        if run.output(name)?.size > MAX_SOURCE_BYTES {
            return Err(format!("it is larger than {} MB; save it at a lower resolution", MAX_SOURCE_BYTES / MB).into());
        }
        let original = read_output(run, name, MAX_SOURCE_BYTES)?;
        let fits = original.len() <= max_bytes && is_small_png(&original);
        let bytes = if fits { original.clone() } else { self.scale(original.clone(), max_bytes).await? };
        let media_type =
            media_type(&bytes).filter(|_| bytes.len() <= max_bytes).ok_or("it could not be scaled down")?;
        Ok(Fitted { is_scaled: bytes != original, bytes, media_type })
    }

    async fn scale(&self, image: Vec<u8>, max_bytes: usize) -> Result<Vec<u8>, ToolError> {
        let output = Path::new(self.output_directory).join("figure").display().to_string();
        let request = RunRequest {
            profile: self.profile.to_owned(),
            args: vec![output, MAX_PIXELS.to_string(), max_bytes.to_string()],
            stdin: image.into(),
            ..RunRequest::new(include_str!("scale_figure.py"))
        };
        let mut result = Client::find_or_start(self.socket, &|_| {}).await?.run_unstored(request, &[]).await?;
        match (result.outcome(), result.artifacts.pop()) {
            (Outcome::Ok, Some(artifact)) => Ok(artifact.content.into()),
            (Outcome::Ok, None) => Err("it is damaged".into()),
            _ => Err(format!("Pillow could not scale it down ({}); save it as a smaller PNG", result.reason).into()),
        }
    }
}

struct Fitted {
    bytes: Vec<u8>,
    media_type: &'static str,
    is_scaled: bool,
}

fn read_output(run: &StoredRun, name: &str, max_bytes: u64) -> Result<Vec<u8>, ToolError> {
    let mut bytes = Vec::new();
    run.open_output(name)?.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Taken from the content and not the name, because a model API refuses the whole turn for a wrong media type.
fn media_type(bytes: &[u8]) -> Option<&'static str> {
    IMAGE_TYPES.iter().find(|(start, _)| bytes.starts_with(start)).map(|(_, media_type)| *media_type)
}

/// A PNG has its width and height at a fixed offset, so an ordinary chart needs no second jail.
fn is_small_png(bytes: &[u8]) -> bool {
    let side = |offset: usize| Some(u32::from_be_bytes(*bytes.get(offset..)?.first_chunk()?));
    let is_small = [16, 20].into_iter().all(|offset| side(offset).is_some_and(|side| (1..=MAX_PIXELS).contains(&side)));
    bytes.starts_with(PNG_START) && bytes.ends_with(PNG_END) && is_small
}
