//! The properties that the daemon's handling of a worker's control channel must have for any input.

use std::{io::Write, os::unix::net::UnixStream, sync::LazyLock};

use anvil_jail::{Control, MAX_MESSAGE_BYTES};
use anvil_policy::{Isolation, Layer, Layout, MAX_DENIALS, Roots, Rules, load_profiles};
use tokio::runtime::{Builder, Runtime};

use super::event_loop::WorkerMessage;
use crate::observations::ObservationLog;

const MAX_TEXT_BYTES: usize = 8 * 1024;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_io().build().unwrap());
static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let profile = load_profiles(None).unwrap().remove(0);
    Rules::kernel_only(
        &profile,
        Isolation::Full,
        &Roots::new(&[], &profile.files, Layout::default_for(Isolation::Full)).into(),
    )
});

/// An input that begins with `{` is split at each NUL and framed as messages. Any other input is sent as it is.
pub fn control(input: &[u8]) {
    let frame = |message: &[u8]| [&(message.len() as u32).to_be_bytes(), message].concat();
    let is_framed = !input.starts_with(b"{");
    let sent = if is_framed { input.to_vec() } else { input.split(|&byte| byte == 0).flat_map(frame).collect() };
    let (log, limits) = (ObservationLog::new(&RULES, None), RULES.profile.limits.defaults());
    RUNTIME.block_on(async {
        let (mut control, worker) = Control::pair(MAX_MESSAGE_BYTES).unwrap();
        let mut worker = UnixStream::from(worker);
        // Writes as much as the socket holds.
        worker.set_nonblocking(true).and_then(|()| worker.write(&sent)).unwrap();
        drop(worker);
        while let Ok((message, attachment)) = control.receive_with_attachment().await {
            assert!(attachment.len() < MAX_MESSAGE_BYTES);
            match message {
                WorkerMessage::WantsStdin | WorkerMessage::Ready => {}
                WorkerMessage::Refused(refusal) => log.note_refusal(Layer::Hook, refusal),
                WorkerMessage::Ended(end) => assert!(end.verdict(&log, &RULES, &limits).reason.len() < MAX_TEXT_BYTES),
                WorkerMessage::Called { .. } => {}
            }
        }
    });
    let observed = log.take(&RULES);
    assert!(observed.denials.len() <= MAX_DENIALS && observed.notices().len() <= 2);
    assert!(observed.denials.iter().all(|denial| denial.message.len() + denial.hint.len() < MAX_TEXT_BYTES));
}
