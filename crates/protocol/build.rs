//! Generates the Rust types for the gRPC API. `protox` parses the proto, so no `protoc` is needed.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;
use prost_types::{FileDescriptorSet, field_descriptor_proto::Label};

/// The messages that appear in JSON. Their field names are the JSON keys.
const JSON_MESSAGES: &str = "BlastRadius CapabilityDecision Cell CellChange ColumnChange Connection Denial Dialect \
    Diff DiffFile DiffOptions DiffSummary DiffWarning EditGroup LeftOut LineChange LiveRun Peak ProfileStatus \
    RejectedRung RowChange RowMove SheetDiff Stage StatusResponse Tool ToolResult Usage";

/// String fields that JSON leaves out when they are empty.
const OMITTED_IF_EMPTY: &str = "Cell.format Cell.formula Diff.error Diff.paired_by";

/// Message fields that are generated as `T` and not `Option<T>`. A missing one decodes as its default.
const ALWAYS_PRESENT: &str = "CellChange.new CellChange.old Diff.new Diff.old Diff.summary DiffOptions.new \
    DiffOptions.old RunResult.blast_radius RunResult.usage StepResult.result";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=proto");
    let mut descriptors = protox::compile(["anvil/v1/sandbox.proto"], ["proto"])?;
    // Reflection serves the proto as it is published, so this comes before any change to it.
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), descriptors.encode_to_vec())?;
    mark_always_present(&mut descriptors);

    let (derive_serde, only_with_grpc) =
        ("#[derive(serde::Deserialize, serde::Serialize)]", r#"#[cfg(feature = "grpc")]"#);
    let mut generator = tonic_prost_build::configure()
        .bytes(".")
        .btree_map(".")
        .client_mod_attribute(".", only_with_grpc)
        .server_mod_attribute(".", only_with_grpc)
        .enum_attribute(".anvil.v1.Outcome", format!(r#"{derive_serde} #[serde(rename_all = "snake_case")]"#))
        // A newer daemon may send an outcome that this build does not know. That is no success.
        .field_attribute(".anvil.v1.Outcome.OUTCOME_UNSPECIFIED", r#"#[serde(rename = "error", skip_deserializing)]"#);
    for message in JSON_MESSAGES.split_whitespace() {
        generator = generator.message_attribute(format!(".anvil.v1.{message}"), derive_serde);
    }
    for field in OMITTED_IF_EMPTY.split_whitespace() {
        let attribute = r#"#[serde(default, skip_serializing_if = "String::is_empty")]"#;
        generator = generator.field_attribute(format!(".anvil.v1.{field}"), attribute);
    }
    Ok(generator.compile_fds(descriptors)?)
}

/// prost generates a plain field for the label `required`. The encoding is the same.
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
