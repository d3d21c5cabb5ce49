use super::{convert_all, same_fields, v1};
use crate::policy::{RunSpec, StepResult, StepSpec, Tool, ToolCall, ToolResult};

impl From<v1::OpenSession> for RunSpec {
    fn from(v1::OpenSession { profile, limits, capabilities, skip, rich_values, .. }: v1::OpenSession) -> Self {
        let request =
            v1::RunRequest { profile, limits, capabilities, skip, no_diff: true, ..v1::RunRequest::default() };
        Self { rich_values: Some(rich_values), ..request.into() }
    }
}

impl From<v1::Step> for StepSpec {
    fn from(v1::Step { code, timeout_seconds, tools, variables }: v1::Step) -> Self {
        Self { code, timeout_seconds, tools: convert_all(tools), variables: variables.into_iter().collect() }
    }
}

impl From<StepResult> for v1::StepResult {
    fn from(StepResult { result, value_json, state_lost }: StepResult) -> Self {
        Self { result: Some(result.into()), value_json, state_lost }
    }
}

same_fields!(Tool { name, ends_step });
same_fields!(ToolCall { id, name, arguments_json });
same_fields!(ToolResult { id, value_json, error_types, error_message });
