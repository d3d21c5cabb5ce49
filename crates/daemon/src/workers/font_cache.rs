//! Hands matplotlib's list of fonts from a profile's first worker to the others, where no template holds it for them.

use std::{ffi::OsString, fs, io, path::PathBuf};

use anvil_jail::Jail;

/// Names and contents.
pub struct FontCache(Vec<(OsString, Vec<u8>)>);

impl FontCache {
    /// For MPLCONFIGDIR.
    pub fn directory(jail: &Jail) -> PathBuf {
        jail.layout.temporary[0].join(".matplotlib")
    }

    /// Only for a jail that has been sent no code, so that no run can pass anything on to another.
    pub fn read_from(jail: &Jail) -> Self {
        let _ids = jail.user.for_files();
        let entries = fs::read_dir(Self::directory(jail)).into_iter().flatten().flatten();
        Self(entries.filter_map(|entry| Some((entry.file_name(), fs::read(entry.path()).ok()?))).collect())
    }

    pub fn write_to(&self, jail: &Jail) -> io::Result<()> {
        let (directory, _ids) = (Self::directory(jail), jail.user.for_files());
        self.0.iter().try_for_each(|(name, content)| {
            fs::create_dir_all(&directory).and_then(|()| fs::write(directory.join(name), content))
        })
    }
}
