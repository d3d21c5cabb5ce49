//! The files that are written for a jail, in place of the host's.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anvil_policy::{ACCOUNT_FILES, JAIL_VENV, SCRIPT_WRAPPERS, TEMPORARY_DIRECTORIES};

use super::host::Host;

const NSSWITCH: &str = "/etc/nsswitch.conf";
/// Enough for the lines in which an installer names a script's interpreter.
const SHEBANG_BYTES: u64 = 512;

/// Each file's path and text.
pub fn generated_files(host: &Host, has_processes: bool) -> Vec<(PathBuf, String)> {
    if !has_processes {
        // With this, libc never opens /etc/passwd or /etc/hosts. So any attempt to open them is the script's own.
        return vec![(NSSWITCH.into(), "passwd: none\ngroup: none\nshadow: none\nhosts: dns\n".into())];
    }
    let (uid, gid, home) = (host.user.uid, host.user.gid, TEMPORARY_DIRECTORIES[0]);
    let accounts = [
        format!("anvil:x:{uid}:{gid}:anvil:{home}:/bin/sh\n"),
        format!("anvil:x:{gid}:\n"),
        "127.0.0.1 localhost anvil\n".to_owned(),
    ];
    let nsswitch = (NSSWITCH, "passwd: files\ngroup: files\nshadow: none\nhosts: files dns\n".to_owned());
    let system = ACCOUNT_FILES.into_iter().zip(accounts).chain([nsswitch]).map(|(path, text)| (path.into(), text));
    system.chain(script_wrappers(&host.interpreter.scripts_directory)).collect()
}

/// A script such as `pytest` names the host's interpreter, which does not see the packages that a jail has installed.
fn script_wrappers(directory: &Path) -> Vec<(PathBuf, String)> {
    let wrapper = |name: &str, arguments: &str| {
        (Path::new(SCRIPT_WRAPPERS).join(name), format!("#!/bin/sh\nexec {JAIL_VENV}/bin/python {arguments} \"$@\"\n"))
    };
    let interpreter = directory.join("python").display().to_string();
    let scripts = fs::read_dir(directory).into_iter().flatten().flatten().filter_map(|entry| {
        let (path, mut start) = (entry.path(), Vec::new());
        path.is_file().then(|| File::open(&path)?.take(SHEBANG_BYTES).read_to_end(&mut start))?.ok()?;
        let is_python = start.starts_with(b"#!") && String::from_utf8_lossy(&start).contains(&interpreter);
        is_python.then_some(wrapper(entry.file_name().to_str()?, &shlex::try_quote(path.to_str()?).ok()?))
    });
    scripts.chain(["pip", "pip3"].map(|name| wrapper(name, "-m pip"))).collect()
}
