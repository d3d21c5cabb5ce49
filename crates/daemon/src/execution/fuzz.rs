//! The rules for what a worker says on its control channel.

use std::{io::Write, os::unix::net::UnixStream, sync::LazyLock};

use anvil_jail::Control;
use anvil_policy::{Isolation, Layer, Layout, MAX_DENIALS, Roots, Rules, load_profiles};
use tokio::runtime::{Builder, Runtime};

use super::event_loop::Message;
use crate::{observations::Journal, workers::MAX_MESSAGE_BYTES};

const MAX_TEXT_BYTES: usize = 8 * 1024;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_io().build().unwrap());
static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let profile = load_profiles(None).unwrap().remove(0);
    Rules::kernel_only(
        &profile,
        Isolation::Full,
        &Roots::new(&[], &profile.files, Layout::usual(Isolation::Full)).into(),
    )
});

/// An input that begins with a brace is messages with a NUL between them. Any other is sent as it is.
pub fn control(input: &[u8]) {
    let frame = |message: &[u8]| [&(message.len() as u32).to_be_bytes(), message].concat();
    let is_framed = !input.starts_with(b"{");
    let sent = if is_framed { input.to_vec() } else { input.split(|&byte| byte == 0).flat_map(frame).collect() };
    let (journal, limits) = (Journal::new(None), RULES.profile.limits.defaults());
    RUNTIME.block_on(async {
        let (mut control, worker) = Control::pair(MAX_MESSAGE_BYTES).unwrap();
        let mut worker = UnixStream::from(worker);
        // As much as the socket holds.
        worker.set_nonblocking(true).and_then(|()| worker.write(&sent)).unwrap();
        drop(worker);
        while let Ok((message, attachment)) = control.receive_with_attachment().await {
            assert!(attachment.len() < MAX_MESSAGE_BYTES);
            match message {
                Message::Refused(refusal) => journal.note(Layer::Hook, refusal),
                Message::Ended(ending) => assert!(ending.judge(&journal, &RULES, &limits).1.len() < MAX_TEXT_BYTES),
                Message::Called { .. } => {}
            }
        }
    });
    let observed = journal.take(&RULES);
    assert!(observed.denials.len() <= MAX_DENIALS && observed.notices().count() <= 2);
    assert!(observed.denials.iter().all(|denial| denial.message.len() + denial.hint.len() < MAX_TEXT_BYTES));
}
