//! The defaults of a `RunRequest`, and the checks on it that need no profile.

use anvil_policy::{
    BadInput, RelativePath, check_args, check_code, check_environment, parse_capabilities, parse_skipped_layers,
};

use crate::RunRequest;

impl RunRequest {
    /// What an empty `script_name` means.
    pub const DEFAULT_SCRIPT_NAME: &str = "script.py";
    /// What an empty `profile` means.
    pub const DEFAULT_PROFILE: &str = "default";

    /// A request to run `code`, with the default script name and profile spelt out.
    pub fn new(code: &str) -> Self {
        Self {
            code: code.to_owned(),
            script_name: Self::DEFAULT_SCRIPT_NAME.to_owned(),
            profile: Self::DEFAULT_PROFILE.to_owned(),
            ..Self::default()
        }
    }

    /// Checks the code, the arguments, the environment, the names of capabilities and layers, and the script's name.
    pub fn check(&self) -> Result<(), BadInput> {
        check_code(&self.code)?;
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
