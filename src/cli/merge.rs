//! `anvil merge`.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anvil_client::Proposal;
use anvil_inspector::is_merged;
use anvil_sheets::{extension, is_invalid_package};

use super::{
    diff::print_diff,
    diff_output::ViewOptions,
    failure::Failure,
    options::{DialectOptions, GroupOptions},
    terminal::notify,
};

#[derive(clap::Args)]
pub struct Args {
    /// Your file, which stays as it is
    original: PathBuf,
    /// The same file after an edit
    edited: PathBuf,
    /// The merged file to create. It must not exist
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    groups: GroupOptions,
    #[command(flatten)]
    pub view: ViewOptions,
    #[command(flatten)]
    dialects: DialectOptions,
}

pub async fn merge(args: Args) -> Result<ExitCode, Failure> {
    let out = args.out.display();
    if args.out.symlink_metadata().is_ok() {
        return Err(Failure::usage(format_args!("{out} exists, and `anvil merge` replaces no file")));
    }
    let [wanted, given] = [&args.edited, &args.out].map(|path| extension(&path.to_string_lossy()));
    // Excel refuses a workbook whose extension does not match its content.
    if wanted != given && [&wanted, &given].iter().all(|extension| anvil_sheets::is_table(&format!("file.{extension}")))
    {
        return Err(Failure::usage(format_args!("{out} must end in .{wanted}, as {} does", args.edited.display())));
    }
    let (diff, bytes) =
        anvil_client::merge_files(&args.original, &args.edited, &args.dialects.options(), args.groups.selection())
            .await?;
    if !diff.error.is_empty() {
        return Err(Failure::usage(diff.error));
    }
    let (is_invalid, form) = (
        is_invalid_package(&diff),
        if is_merged(&diff) { "" } else { " as a copy of the edited file, with nothing merged" },
    );
    if !is_invalid {
        create(&args.out, &bytes).map_err(|error| Failure::usage(format_args!("cannot write to {out}: {error}")))?;
    }
    drop(bytes);
    print_diff(&args.view, &Proposal { diffs: vec![diff], ..Proposal::default() })?;
    notify(&if is_invalid {
        format!("{out} was not created, because Excel would not open it")
    } else {
        format!("created {out}{form}")
    });
    Ok(if is_invalid { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Leaves no part of the file behind if it fails.
fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    File::create_new(path)?.write_all(bytes).inspect_err(|_| drop(std::fs::remove_file(path)))
}
