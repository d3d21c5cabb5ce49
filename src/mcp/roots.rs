//! The directories whose files the model may name as inputs.

use std::{
    env,
    path::{Component, Path, PathBuf},
};

use anvil_client::{HiddenFiles, Inputs};
use rmcp::{Peer, RoleServer};
use url::Url;

/// Canonical paths, from `--root` and from the MCP client, or else the working directory.
#[derive(Clone)]
pub struct WorkspaceRoots(Vec<PathBuf>);

impl WorkspaceRoots {
    pub fn from_flags(paths: &[PathBuf]) -> Result<Self, String> {
        let resolve = |path: &PathBuf| {
            path.canonicalize().map_err(|error| format!("cannot use the root {}: {error}", path.display()))
        };
        paths.iter().map(resolve).collect::<Result<_, _>>().map(Self)
    }

    /// Adds the client's current roots. Call it for each tool call, since the user may have opened another folder.
    #[allow(deprecated, reason = "the protocol versions that this server speaks have roots")]
    pub async fn with_client_roots(mut self, client: &Peer<RoleServer>) -> Self {
        if client.peer_info().is_some_and(|info| info.capabilities.roots.is_some()) {
            let roots = client.list_roots().await.map(|listed| listed.roots).unwrap_or_default();
            let path = |uri: &str| Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok();
            self.0.extend(roots.iter().filter_map(|root| path(&root.uri)?.canonicalize().ok()));
        } else if self.0.is_empty() {
            self.0.extend(project_directory());
        }
        self
    }

    /// The inputs for the `files` that the model named. The run begins in the root that contains the first of them, or
    /// else in the first root, so new files are created there.
    pub fn inputs(&self, files: &[String], hidden: HiddenFiles) -> Result<Inputs, String> {
        let located = files.iter().map(|file| self.locate(Path::new(file))).collect::<Result<Vec<_>, _>>()?;
        let mut directories = self.0.iter().filter(|root| root.is_dir() && root.to_str().is_some());
        let first = directories.clone().find(|root| located.first().is_some_and(|(_, path)| path.starts_with(root)));
        let start = first.or(directories.next()).cloned();
        let named = located.iter().map(|(name, path)| (&**name, &**path));
        Inputs::from_named(named, hidden, start).map_err(|error| error.to_string())
    }

    /// Returns a file's name in the jail and its canonical path. The error is the same for a missing file and for one
    /// outside the roots, so the model cannot probe what exists there.
    fn locate(&self, given: &Path) -> Result<(PathBuf, PathBuf), String> {
        let within = |root: &PathBuf| {
            let path = root.join(given).canonicalize().ok()?;
            let below = self.0.iter().find_map(|root| path.strip_prefix(root).ok())?;
            let parts = given.components().filter(|part| *part != Component::CurDir);
            let name = if parts.clone().all(|part| matches!(part, Component::Normal(_))) {
                parts.collect()
            } else if below.as_os_str().is_empty() && path.is_file() {
                // The root itself is a single file.
                path.file_name()?.into()
            } else {
                below.to_owned()
            };
            Some((name, path))
        };
        self.0.iter().find_map(within).ok_or_else(|| match self.0.as_slice() {
            [] => "no file can be read: the client gave no roots, and `anvil mcp` was given no --root. The user can \
                   open a project's directory in the client, or add --root"
                .to_owned(),
            roots => format!(
                "'{}' is missing, or is outside the roots: {}",
                given.display(),
                Vec::from_iter(roots.iter().map(|root| root.to_string_lossy())).join(", ")
            ),
        })
    }
}

/// Codex has no roots, but starts its servers in the project's directory. Desktop apps may start them in `/` or in the
/// home directory, which would give the model all of the user's files.
fn project_directory() -> Option<PathBuf> {
    let (directory, home) = (Path::new(".").canonicalize().ok()?, env::home_dir()?.canonicalize().ok()?);
    (!home.starts_with(&directory)).then_some(directory)
}
