//! Forwards a script's output: unchanged to a pipe or a file, and escaped to a terminal.

use std::{
    cell::OnceCell,
    io::{self, ErrorKind, IsTerminal, Write},
    sync::Arc,
};

use anvil_policy::{MB, escape_text};
use anvil_protocol::Stream;
use bytes::Bytes;
use encoding_rs::{Decoder, UTF_8};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;

use super::failure::Failure;

/// How far a slow reader, such as a pager, may fall behind before the script has to wait for it.
const BACKLOG_BYTES: usize = 64 * MB as usize;

/// Writes on a thread of its own, so that a full pipe blocks neither the run nor Ctrl-C.
pub struct OutputForwarder {
    /// Started by the first output.
    writer: OnceCell<(mpsc::UnboundedSender<Piece>, JoinHandle<ForwardResult>)>,
    /// Has one permit for each byte that may be waiting to be written.
    backlog: Arc<Semaphore>,
    on_broken_pipe: CancellationToken,
}

struct Piece {
    stream: Stream,
    bytes: Bytes,
    /// Dropping the piece returns its bytes to the backlog.
    _permit: Option<OwnedSemaphorePermit>,
}

pub struct ForwardResult {
    /// Whether the script's output ended without a newline, where Anvil's next line would appear.
    pub is_mid_line: bool,
    pub written: Result<(), Failure>,
}

impl OutputForwarder {
    /// Cancels `on_broken_pipe` if the reader closes the pipe, as `head` does.
    pub fn new(on_broken_pipe: CancellationToken) -> Self {
        Self { writer: OnceCell::new(), backlog: Semaphore::new(BACKLOG_BYTES).into(), on_broken_pipe }
    }

    fn start_writer(&self) -> (mpsc::UnboundedSender<Piece>, JoinHandle<ForwardResult>) {
        let on_broken_pipe = self.on_broken_pipe.clone();
        let (pieces, mut received) = mpsc::unbounded_channel::<Piece>();
        let writer = tokio::task::spawn_blocking(move || {
            let (mut stdout, mut stderr) = (Sink::new(io::stdout()), Sink::new(io::stderr()));
            while let Some(piece) = received.blocking_recv() {
                match piece.stream {
                    Stream::Stdout => stdout.write(&piece.bytes),
                    Stream::Stderr => stderr.write(&piece.bytes),
                }
                if stdout.is_closed() || stderr.is_closed() {
                    on_broken_pipe.cancel();
                }
            }
            let is_mid_line = stderr.is_mid_line || (stdout.is_mid_line && io::stdout().is_terminal());
            ForwardResult { is_mid_line, written: stdout.finish("stdout").and(stderr.finish("stderr")) }
        });
        (pieces, writer)
    }

    pub async fn forward(&self, stream: Stream, bytes: Bytes) {
        let permit = self.backlog.clone().acquire_many_owned(bytes.len().min(BACKLOG_BYTES) as u32).await;
        // If the writer has failed, `finish` says so.
        let (pieces, _) = self.writer.get_or_init(|| self.start_writer());
        let _ = pieces.send(Piece { stream, bytes, _permit: permit.ok() });
    }

    /// Waits until all has been written.
    pub async fn finish(self) -> Result<ForwardResult, Failure> {
        let Some((pieces, writer)) = self.writer.into_inner() else {
            return Ok(ForwardResult { is_mid_line: false, written: Ok(()) });
        };
        drop(pieces);
        writer.await.map_err(Failure::internal)
    }
}

struct Sink<W> {
    writer: W,
    /// Set only for a terminal. It keeps state, since a character may be split between two pieces.
    decoder: Option<Decoder>,
    is_mid_line: bool,
    /// The first error. Nothing is written after it, since the output would then have a gap.
    failure: Option<io::Error>,
}

impl<W: Write + IsTerminal> Sink<W> {
    fn new(writer: W) -> Self {
        let decoder = writer.is_terminal().then(|| UTF_8.new_decoder_without_bom_handling());
        Self { writer, decoder, is_mid_line: false, failure: None }
    }

    fn write(&mut self, bytes: &[u8]) {
        if self.failure.is_some() {
            return;
        }
        self.is_mid_line = !bytes.ends_with(b"\n");
        let written = match &mut self.decoder {
            Some(decoder) => {
                let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
                let _ = decoder.decode_to_string(bytes, &mut text, false);
                self.writer.write_all(escape_text(&text).as_bytes())
            }
            None => self.writer.write_all(bytes),
        };
        self.failure = written.and_then(|()| self.writer.flush()).err();
    }

    fn is_closed(&self) -> bool {
        self.failure.as_ref().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    }

    fn finish(&self, name: &str) -> Result<(), Failure> {
        let failure = self.failure.as_ref().filter(|_| !self.is_closed());
        failure.map_or(Ok(()), |error| Err(Failure::internal(format_args!("cannot write to {name}: {error}"))))
    }
}
