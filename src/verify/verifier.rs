//! What every check needs: the daemon under test, the profile to use, and canaries.

use anvil_client::Client;
use anvil_policy::{Layer, Limit, RequestedLimits};
use anvil_protocol::{RunRequest, RunResult};

use super::control::ReachableCanaries;

pub struct Verifier<'a> {
    pub client: &'a Client,
    pub profile: &'a str,
    pub allows_processes: bool,
    pub canaries: &'a ReachableCanaries,
}

impl Verifier<'_> {
    pub fn request(&self, code: &str, limits: &[(Limit, f64)]) -> RunRequest {
        let limits: RequestedLimits = limits.iter().copied().collect();
        RunRequest { profile: self.profile.to_owned(), limits: Some(limits.into()), ..RunRequest::new(code) }
    }

    /// A request that skips the precheck and the audit hook, so that only the kernel can stop the code.
    pub fn kernel_only_request(&self, code: &str) -> RunRequest {
        RunRequest { skip: vec![Layer::Precheck.to_string(), Layer::Hook.to_string()], ..self.request(code, &[]) }
    }

    pub async fn run(&self, request: RunRequest) -> Result<RunResult, String> {
        self.run_with_files(request, &[]).await
    }

    /// Each file is a name and its content.
    pub async fn run_with_files(&self, request: RunRequest, files: &[(&str, &str)]) -> Result<RunResult, String> {
        self.client.run_unstored(request, files).await.map_err(|error| format!("it could not be tried: {error}"))
    }
}
