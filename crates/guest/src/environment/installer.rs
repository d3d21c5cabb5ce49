//! Installs, lists and removes an environment's packages, with uv or with the environment's own pip.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::Command,
};

use nix::unistd::Uid;
use serde::{Deserialize, Serialize};

use super::{EnvironmentError, tool::ToolRunner};

const UV_ADVICE: &str = "uv does not read pip's settings. To install with pip, set ANVIL_INSTALLER=pip";

#[derive(Deserialize, Serialize)]
pub struct Package {
    pub name: String,
    pub version: String,
}

pub struct Installer<'a> {
    pub runner: ToolRunner<'a>,
    python: PathBuf,
    /// `None` for pip.
    uv: Option<PathBuf>,
}

impl<'a> Installer<'a> {
    /// Chooses uv if it is on the PATH, unless `ANVIL_INSTALLER` says otherwise.
    pub fn choose(python: PathBuf, runner: ToolRunner<'a>) -> Result<Self, EnvironmentError> {
        let uv = match &*std::env::var_os("ANVIL_INSTALLER").unwrap_or_default().to_string_lossy() {
            "" => which::which("uv").ok(),
            "uv" => Some("uv".into()),
            "pip" => None,
            other => return Err(EnvironmentError::UnknownInstaller(other.to_owned())),
        };
        Ok(Self { runner, python, uv })
    }

    pub fn uv(&self) -> Option<&Path> {
        self.uv.as_deref()
    }

    pub fn install(&self, requirements: &[&str]) -> Result<(), EnvironmentError> {
        self.install_with(&[], requirements)
    }

    /// uv has no `--prefer-binary`. Where the newest scipy has no wheel, it would compile that and not take an older one.
    pub fn install_stock(&self, names: &[&str]) -> Result<(), EnvironmentError> {
        self.install_with(if self.uv.is_some() { &["--only-binary=:all:"] } else { &[] }, names)
    }

    pub fn uninstall(&self, names: &BTreeSet<String>) -> Result<(), EnvironmentError> {
        let mut command = self.command("uninstall");
        command.args(self.uv.is_none().then_some("--yes")).arg("--").args(names);
        self.runner.run(self.name(), command)
    }

    /// The installed packages, in the order of their normalized names.
    pub fn list(&self) -> Result<Vec<Package>, EnvironmentError> {
        let output = self.runner.stdout_of(self.name(), self.command("list").arg("--format=json"))?;
        // A package's start-up code may print before pip does.
        let Ok(mut packages) = serde_json::from_str::<Vec<Package>>(output.lines().last().unwrap_or_default()) else {
            return Err(EnvironmentError::Tool { tool: self.name(), output });
        };
        packages.iter_mut().for_each(|package| package.name = normalized(&package.name));
        packages.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(packages)
    }

    /// The installed packages that require `name`.
    pub fn dependents(&self, name: &str) -> Result<BTreeSet<String>, EnvironmentError> {
        let output = self.runner.stdout_of(self.name(), self.command("show").args(["--", name]))?;
        let listed = output.lines().rev().find_map(|line| line.strip_prefix("Required-by:")).unwrap_or_default();
        Ok(listed.split([',', ' ']).filter(|name| !name.is_empty()).map(normalized).collect())
    }

    fn install_with(&self, options: &[&str], requirements: &[&str]) -> Result<(), EnvironmentError> {
        let mut command = self.command("install");
        if self.uv.is_some() {
            // A jail cannot write bytecode, so every run would compile what it imports. And a hard link would let an
            // edit in any other environment change this one.
            command.args(["--compile-bytecode", "--link-mode=copy"]);
            // A file from the cache keeps its mode, and root's jails may be unable to read it.
            command.args(Uid::effective().is_root().then_some("--no-cache"));
        } else {
            command.arg("--prefer-binary");
        }
        command.args(options).arg("--").args(requirements);
        self.runner.run(self.name(), command).map_err(|error| match error {
            EnvironmentError::Tool { tool, output } if self.uv.is_some() => {
                EnvironmentError::Tool { tool, output: format!("{output}\n{UV_ADVICE}") }
            }
            other => other,
        })
    }

    fn command(&self, action: &str) -> Command {
        let mut command = Command::new(self.uv.as_ref().unwrap_or(&self.python));
        if self.uv.is_some() {
            // Without `--project`, a uv.toml in the working directory could choose the index.
            command.args(["pip", action, "--project=/", "--color=never", "--python"]).arg(&self.python);
        } else {
            command.args(["-I", "-m", "pip", action, "--disable-pip-version-check", "--no-input"]);
        }
        command
    }

    fn name(&self) -> &'static str {
        if self.uv.is_some() { "uv" } else { "pip" }
    }
}

/// A package's name as PEP 503 compares it: `python-docx` for `Python_Docx`.
pub fn normalized(name: &str) -> String {
    let words = Vec::from_iter(name.split(['-', '_', '.']).filter(|word| !word.is_empty()));
    words.join("-").to_lowercase()
}
