//! Puts secrets in the place of their placeholders in a request's headers, and takes them out of the response again.

use std::{io::Write, sync::Arc};

use anvil_jail::Step;
use anvil_policy::{Profile, Refusal, Rule, Secret, Secrets};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    HeaderMap, Response, Version,
    body::{Body, Frame, Incoming},
    ext::ReasonPhrase,
    header::{ACCEPT_ENCODING, ACCEPT_RANGES, CONTENT_ENCODING, CONTENT_LENGTH, HeaderValue, IF_RANGE, RANGE},
};

use super::{BoxError, ProxyError, redaction::Redactor, relay::ProxyResponse, upstream::Target};
use crate::error::RunError;

/// gzip can expand this a thousand times.
const COMPRESSED_PIECE_BYTES: usize = 1024;

/// The secrets of one run or session. They are read when it begins.
pub struct SecretValues {
    profile: Arc<Profile>,
    /// Each secret's placeholder and value, in the profile's order.
    values: Vec<(String, String)>,
    /// `None` if there is no secret.
    redactor: Option<Arc<Redactor>>,
}

impl SecretValues {
    pub fn read(profile: &Arc<Profile>) -> Result<Self, RunError> {
        let values = profile.secrets.iter().map(|(name, secret)| Ok((Secrets::placeholder(name), secret.read(name)?)));
        let values = values.collect::<Result<Vec<_>, RunError>>()?;
        // The error of a pattern may quote it.
        let redactor = (!values.is_empty()).then(|| Redactor::new(&values).map_err(|_| "they are too long"));
        let redactor = redactor.transpose().step("prepare to hide the secrets")?.map(Arc::new);
        Ok(Self { profile: profile.clone(), values, redactor })
    }

    pub fn has_any_for(&self, target: &Target) -> bool {
        self.bound_to(target).next().is_some()
    }

    /// Changes nothing unless a secret is for `target`.
    pub fn insert(&self, headers: &mut HeaderMap, target: &Target) -> Result<(), ProxyError> {
        for (secret, (placeholder, value)) in self.bound_to(target) {
            for header in headers.values_mut() {
                let Some(filled) = fill(header, placeholder, value) else { continue };
                if !(target.is_tls || secret.allows_http(&target.host)) {
                    return Err(ProxyError::Refused(Refusal::new(Rule::UnencryptedSecret, target)));
                }
                *header = filled.try_into()?;
            }
        }
        if self.has_any_for(target) {
            // An echo of a value could not be recognised if it came in parts, or compressed.
            headers.remove(RANGE);
            headers.remove(IF_RANGE);
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        Ok(())
    }

    /// Passes the response on as it is, unless a secret is for `target`.
    pub fn redact(&self, response: Response<Incoming>, target: &Target) -> Result<ProxyResponse, ProxyError> {
        let Some(redactor) = self.redactor.clone().filter(|_| self.has_any_for(target)) else {
            return Ok(response.map(|body| body.map_err(BoxError::from).boxed_unsync()));
        };
        let (mut head, body) = response.into_parts();
        head.extensions.remove::<ReasonPhrase>();
        head.headers.remove(ACCEPT_RANGES);
        let telling = head.headers.keys().filter(|name| redactor.redact(name.as_ref()) != name.as_str().as_bytes());
        Vec::from_iter(telling.cloned()).into_iter().for_each(|name| drop(head.headers.remove(name)));
        for value in head.headers.values_mut() {
            *value = redactor.redact(value.as_bytes()).try_into()?;
        }
        let codings =
            Vec::from_iter(head.headers.get_all(CONTENT_ENCODING).iter().map(|it| it.as_bytes().to_ascii_lowercase()));
        let decoder = match codings.join(&b',').as_slice() {
            _ if body.is_end_stream() => None,
            b"" | b"identity" => None,
            b"gzip" | b"x-gzip" => Some(MultiGzDecoder::new(Vec::new())),
            _ => return Err(format!("{target} compressed its answer, so it cannot be searched for a secret").into()),
        };
        // The answer to HEAD has no body, and keeps its length.
        if !body.is_end_stream() {
            // With chunks in place of the length, the jail can still tell a whole body from one that broke off.
            head.version = Version::HTTP_11;
            head.headers.remove(CONTENT_LENGTH);
            head.headers.remove(CONTENT_ENCODING);
        }
        let body = RedactedBody { body: Some(body), decoder, unread: Bytes::new(), held: Vec::new(), redactor };
        let frames = stream::try_unfold(body, async |mut body| {
            Ok::<_, BoxError>(body.next_piece().await?.map(|piece| (Frame::data(piece), body)))
        });
        Ok(Response::from_parts(head, StreamBody::new(frames).boxed_unsync()))
    }

    fn bound_to(&self, target: &Target) -> impl Iterator<Item = (&Secret, &(String, String))> {
        let secrets = self.profile.secrets.iter().map(|(_, secret)| secret).zip(&self.values);
        secrets.filter(|(secret, _)| secret.hosts.allows_host(&target.host, target.port))
    }
}

/// `None` unless the header has the placeholder, either as it is or within Basic credentials.
fn fill(header: &HeaderValue, placeholder: &str, value: &str) -> Option<String> {
    let replace = |text: &str| text.contains(placeholder).then(|| text.replace(placeholder, value));
    let text = str::from_utf8(header.as_bytes()).ok()?;
    replace(text).or_else(|| {
        let (scheme, encoded) = text.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
        let credentials = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
        Some(format!("{scheme} {}", BASE64_STANDARD.encode(replace(&credentials)?)))
    })
}

/// A response's body without its secrets, and without any trailers.
struct RedactedBody {
    /// `None` once it has ended.
    body: Option<Incoming>,
    decoder: Option<MultiGzDecoder<Vec<u8>>>,
    unread: Bytes,
    /// The end of what has been read, which could be the start of a secret.
    held: Vec<u8>,
    redactor: Arc<Redactor>,
}

impl RedactedBody {
    async fn next_piece(&mut self) -> Result<Option<Bytes>, BoxError> {
        while self.unread.is_empty() {
            let Some(body) = &mut self.body else { return Ok(None) };
            let Some(frame) = body.frame().await else {
                self.body = None;
                self.held.extend(self.decoder.take().map(MultiGzDecoder::finish).transpose()?.unwrap_or_default());
                return Ok(Some(self.redactor.redact(&self.held).into()));
            };
            self.unread = frame?.into_data().unwrap_or_default();
        }
        match &mut self.decoder {
            Some(decoder) => {
                decoder.write_all(&self.unread.split_to(self.unread.len().min(COMPRESSED_PIECE_BYTES)))?;
                decoder.flush()?;
                self.held.append(decoder.get_mut());
            }
            None => self.held.extend_from_slice(&std::mem::take(&mut self.unread)),
        }
        Ok(Some(self.redactor.take_redacted(&mut self.held).into()))
    }
}
