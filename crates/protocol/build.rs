//! Generates the Rust types for the gRPC API. `protox` parses the proto, so no `protoc` is needed.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;
use prost_types::{FileDescriptorSet, field_descriptor_proto::Label};

const DERIVE_SERDE: &str = "#[derive(serde::Deserialize, serde::Serialize)]";
const DERIVE_SERIALIZE: &str = "#[derive(serde::Serialize)]";

/// The messages that Anvil stores, or passes between its processes, as JSON. Their field names are the JSON keys.
const READ_AND_WRITTEN_AS_JSON: &str = "BlastRadius CapabilityDecision Cell CellChange ChangeGroup ColumnChange ColumnSum \
    Connection Denial Dialect Diff DiffFile DiffOptions DiffSummary DiffWarning EditGroup FormulaResult LeftOut \
    LineChange MergeReport Peak RowChange RowMove SheetDiff Split SplitFile Stage Uncalculated Usage";

/// The messages that Anvil prints, or sends to a worker, as JSON, and never reads back.
const ONLY_WRITTEN_AS_JSON: &str =
    "Command LearnedTemplate LiveRun ProfileStatus RejectedRung StatusResponse Tool ToolResult";

/// String fields that JSON leaves out when they are empty.
const OMITTED_IF_EMPTY: &str =
    "Cell.format Cell.formula ColumnChange.id Denial.program Diff.error Diff.paired_by EditGroup.id RowChange.id";

/// Message fields that are generated as `T` and not `Option<T>`. A missing one decodes as its default.
const ALWAYS_PRESENT: &str = "CellChange.new CellChange.old Diff.new Diff.old Diff.summary DiffOptions.new \
    DiffOptions.old RunResult.blast_radius RunResult.usage StepResult.result";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=proto");
    let mut descriptors = protox::compile(["anvil/v1/sandbox.proto"], ["proto"])?;
    // Reflection serves the proto as it is published, so save the descriptors before changing them.
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), descriptors.encode_to_vec())?;
    mark_always_present(&mut descriptors);

    let only_with_grpc = r#"#[cfg(feature = "grpc")]"#;
    let mut generator = tonic_prost_build::configure()
        .bytes(".")
        .btree_map(".")
        .client_mod_attribute(".", only_with_grpc)
        .server_mod_attribute(".", only_with_grpc)
        .enum_attribute(".anvil.v1.Outcome", format!(r#"{DERIVE_SERDE} #[serde(rename_all = "snake_case")]"#))
        // A newer daemon may send an outcome that this build does not know. It is shown as an error.
        .field_attribute(".anvil.v1.Outcome.OUTCOME_UNSPECIFIED", r#"#[serde(rename = "error", skip_deserializing)]"#)
        .field_attribute(".anvil.v1.Command.stdin", "#[serde(skip)]")
        .field_attribute(".anvil.v1.Denial.model_hint", "#[serde(default)]")
        .field_attribute(".anvil.v1.Diff.merge", r#"#[serde(default, skip_serializing_if = "Option::is_none")]"#);
    for (messages, derive) in [(READ_AND_WRITTEN_AS_JSON, DERIVE_SERDE), (ONLY_WRITTEN_AS_JSON, DERIVE_SERIALIZE)] {
        for message in messages.split_whitespace() {
            generator = generator.message_attribute(format!(".anvil.v1.{message}"), derive);
        }
    }
    for field in OMITTED_IF_EMPTY.split_whitespace() {
        let attribute = r#"#[serde(default, skip_serializing_if = "String::is_empty")]"#;
        generator = generator.field_attribute(format!(".anvil.v1.{field}"), attribute);
    }
    Ok(generator.compile_fds(descriptors)?)
}

/// Labels the fields in `ALWAYS_PRESENT` as `required`, for which prost generates no `Option`.
/// The wire format is the same.
fn mark_always_present(descriptors: &mut FileDescriptorSet) {
    for message in descriptors.file.iter_mut().flat_map(|file| &mut file.message_type) {
        let message_name = message.name().to_owned();
        for field in &mut message.field {
            let name = format!("{message_name}.{}", field.name());
            if ALWAYS_PRESENT.split_whitespace().any(|listed| listed == name) {
                field.set_label(Label::Required);
            }
        }
    }
}
