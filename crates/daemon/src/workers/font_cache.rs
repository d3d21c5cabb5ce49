//! Where there is no template, copies matplotlib's font cache from a profile's first worker to the others.

use std::{ffi::OsString, fs, io, path::PathBuf};

use anvil_jail::Jail;

/// The name and content of each file in the cache.
pub struct FontCache(Vec<(OsString, Vec<u8>)>);

impl FontCache {
    /// The value for MPLCONFIGDIR.
    pub fn directory(jail: &Jail) -> PathBuf {
        jail.layout.temporary[0].join(".matplotlib")
    }

    /// The jail must not have been sent any code. Otherwise one run could pass files to another.
    pub fn read_from(jail: &Jail) -> Self {
        let _ids = jail.user.use_for_files();
        let entries = fs::read_dir(Self::directory(jail)).into_iter().flatten().flatten();
        Self(entries.filter_map(|entry| Some((entry.file_name(), fs::read(entry.path()).ok()?))).collect())
    }

    pub fn write_to(&self, jail: &Jail) -> io::Result<()> {
        let (directory, _ids) = (Self::directory(jail), jail.user.use_for_files());
        self.0.iter().try_for_each(|(name, content)| {
            fs::create_dir_all(&directory).and_then(|()| fs::write(directory.join(name), content))
        })
    }
}
