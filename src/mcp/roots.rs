//! The directories whose files a model may name.

use std::path::{Component, Path, PathBuf};

use anvil_client::{Hidden, Inputs};
use rmcp::{Peer, RoleServer};
use url::Url;

/// With links resolved.
#[derive(Clone)]
pub struct Roots(Vec<PathBuf>);

impl Roots {
    pub fn from_flags(paths: &[PathBuf]) -> Result<Self, String> {
        let resolve = |path: &PathBuf| {
            path.canonicalize().map_err(|error| format!("cannot use the root {}: {error}", path.display()))
        };
        paths.iter().map(resolve).collect::<Result<_, _>>().map(Self)
    }

    /// The client is asked each time, since its user may have opened another folder.
    #[allow(deprecated, reason = "the protocol versions that this server speaks have roots")]
    pub async fn with_those_of(mut self, client: &Peer<RoleServer>) -> Self {
        if client.peer_info().is_some_and(|info| info.capabilities.roots.is_some()) {
            let roots = client.list_roots().await.map(|listed| listed.roots).unwrap_or_default();
            let path = |uri: &str| Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok();
            self.0.extend(roots.iter().filter_map(|root| path(&root.uri)?.canonicalize().ok()));
        }
        self
    }

    /// New files belong in the root that holds the first of `files`, or else in the first root.
    pub fn inputs(&self, files: &[String], hidden: Hidden) -> Result<Inputs, String> {
        let found = files.iter().map(|file| self.locate(Path::new(file))).collect::<Result<Vec<_>, _>>()?;
        let mut directories = self.0.iter().filter(|root| root.is_dir() && root.to_str().is_some());
        let first = directories.clone().find(|root| found.first().is_some_and(|(_, path)| path.starts_with(root)));
        let start = first.or(directories.next()).cloned();
        let named = found.iter().map(|(name, path)| (&**name, &**path));
        Inputs::from_named(named, hidden, start).map_err(|error| error.to_string())
    }

    /// Gives the name in the jail, and the file. The answer never tells whether something outside the roots exists.
    fn locate(&self, given: &Path) -> Result<(PathBuf, PathBuf), String> {
        let within = |root: &PathBuf| {
            let path = root.join(given).canonicalize().ok()?;
            let below = self.0.iter().find_map(|root| path.strip_prefix(root).ok())?;
            let parts = given.components().filter(|part| *part != Component::CurDir);
            let name = match parts.clone().all(|part| matches!(part, Component::Normal(_))) {
                true => parts.collect(),
                // A root may be a single file.
                false if below.as_os_str().is_empty() && path.is_file() => path.file_name()?.into(),
                false => below.to_owned(),
            };
            Some((name, path))
        };
        self.0.iter().find_map(within).ok_or_else(|| match self.0.as_slice() {
            [] => "no file can be read: the client gave no roots, and `anvil mcp` was given no --root".to_owned(),
            roots => format!(
                "'{}' is missing, or is outside the roots: {}",
                given.display(),
                Vec::from_iter(roots.iter().map(|root| root.to_string_lossy())).join(", ")
            ),
        })
    }
}
