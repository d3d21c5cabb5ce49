//! The defaults of a `RunRequest`, and the checks on it that need no profile.

use anvil_policy::{
    BadInput, RelativePath, check_args, check_code, check_command, check_environment, parse_capabilities,
    parse_skipped_layers,
};

use crate::RunRequest;

impl RunRequest {
    /// What an empty `script_name` means.
    pub const DEFAULT_SCRIPT_NAME: &str = "script.py";
    /// What an empty `profile` means.
    pub const DEFAULT_PROFILE: &str = "default";
    /// The built-in profile that allows processes.
    pub const WORKBENCH_PROFILE: &str = "workbench";

    /// A request to run `code`, with the default script name and profile spelt out.
    pub fn new(code: &str) -> Self {
        Self {
            code: code.to_owned(),
            script_name: Self::DEFAULT_SCRIPT_NAME.to_owned(),
            profile: Self::DEFAULT_PROFILE.to_owned(),
            ..Self::default()
        }
    }

    /// The same request, for a command. The program's name stands in for the script's, as in a list of runs.
    pub fn with_command(self, command: Vec<String>) -> Self {
        let name = command.first().and_then(|program| program.rsplit('/').next());
        let script_name = name.filter(|name| RelativePath::new(name).is_ok()).unwrap_or("command").to_owned();
        Self { code: String::new(), script_name, command, ..self }
    }

    /// Checks the code or the command, the arguments, the environment, the names of capabilities and layers, and the script's name.
    pub fn check(&self) -> Result<(), BadInput> {
        match (self.code.is_empty() && self.args.is_empty(), self.command.is_empty()) {
            (_, true) => check_code(&self.code)?,
            (true, false) => check_command(&self.command)?,
            (false, false) => return Err(BadInput::CodeAndCommand),
        }
        check_args(&self.args)?;
        check_environment(&self.env, &self.time_zone)?;
        parse_capabilities(&self.capabilities)?;
        parse_skipped_layers(&self.skip)?;
        if !self.script_name.is_empty() {
            RelativePath::new(&self.script_name)?;
        }
        Ok(())
    }
}
