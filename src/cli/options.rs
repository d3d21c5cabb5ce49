//! The options that several commands share.

use std::{collections::BTreeMap, path::Path, time::Duration};

use anvil_client::{HiddenFiles, ReviewOptions, StoredRun};
use anvil_protocol::{Dialect, DiffOptions, Limits, RunRequest};
use anvil_sheets::Selection;

use crate::agent;

#[derive(clap::Args)]
pub struct ModelOptions {
    /// The model's name [default: ANVIL_MODEL or OPENAI_MODEL, then the configuration]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// An OpenAI-compatible endpoint [default: OPENAI_BASE_URL, then the configuration, then OpenAI's]
    #[arg(long)]
    url: Option<String>,
    /// How long to wait for each of the model's replies
    #[arg(long, value_name = "SECONDS", default_value_t = agent::DEFAULT_REPLY_SECONDS, value_parser = clap::value_parser!(u32).range(1..))]
    reply_timeout: u32,
    /// The size of the model's context [default: 32000 for a hosted model, and otherwise 4000]
    #[arg(long = "context", value_name = "TOKENS", env = "ANVIL_MODEL_CONTEXT", value_parser = clap::value_parser!(u32).range(1000..))]
    pub context_tokens: Option<u32>,
}

impl ModelOptions {
    pub fn reply_timeout(&self) -> Duration {
        Duration::from_secs(self.reply_timeout.into())
    }

    pub fn choice(&self) -> agent::ModelChoice {
        agent::ModelChoice { url: self.url.clone(), model: self.model.clone() }
    }
}

#[derive(clap::Args)]
pub struct InputOptions {
    /// Also send a directory's hidden entries and virtual environments, such as .env and .git
    #[arg(long)]
    hidden: bool,
}

impl InputOptions {
    pub fn hidden(&self) -> HiddenFiles {
        if self.hidden { HiddenFiles::Included } else { HiddenFiles::LeftOut }
    }
}

#[derive(clap::Args)]
pub struct PolicyOptions {
    /// One of the daemon's profiles
    #[arg(long, value_name = "NAME", default_value = RunRequest::DEFAULT_PROFILE)]
    profile: String,
    /// Ask the profile for network or eval. Repeat it for more than one
    #[arg(long = "capability", value_name = "NAME", value_delimiter = ',')]
    capabilities: Vec<String>,
}

impl PolicyOptions {
    /// A request to run `code` with these options.
    pub fn request(&self, code: &str) -> RunRequest {
        RunRequest { profile: self.profile.clone(), capabilities: self.capabilities.clone(), ..RunRequest::new(code) }
    }
}

#[derive(clap::Args)]
pub struct RunOptions {
    #[command(flatten)]
    policy: PolicyOptions,
    /// Turn off explaining layers, to see the kernel hold without them
    #[arg(long, value_name = "precheck,hook", value_delimiter = ',')]
    skip: Vec<String>,
    /// Set an environment variable for the code. NAME alone passes yours on. Repeat it for more than one
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = parse_variable)]
    env: Vec<(String, String)>,
    /// Make `random` and numpy give the same numbers each time
    #[arg(long, value_name = "NUMBER")]
    seed: Option<u64>,
    #[command(flatten)]
    limits: LimitOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits (the profile sets each default and maximum)")]
struct LimitOptions {
    /// Time on the clock
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<f64>,
    /// Processor time, summed over threads
    #[arg(long, value_name = "SECONDS")]
    cpu_time: Option<f64>,
    /// How many cores' worth of time the run may use at once, such as 0.5
    #[arg(long, value_name = "CORES")]
    cpu_share: Option<f64>,
    /// Resident memory
    #[arg(long, value_name = "MB")]
    memory: Option<f64>,
    /// The size of any one file
    #[arg(long, value_name = "MB")]
    file_size: Option<f64>,
    /// All files together, inputs included
    #[arg(long, value_name = "MB")]
    disk: Option<f64>,
    /// Files and directories, inputs included
    #[arg(long, value_name = "COUNT")]
    file_count: Option<u32>,
    /// Threads, the main one included
    #[arg(long, value_name = "COUNT")]
    threads: Option<u32>,
    /// Processes at once, if the profile allows any
    #[arg(long, value_name = "COUNT")]
    processes: Option<u32>,
    /// Open file descriptors
    #[arg(long, value_name = "COUNT")]
    descriptors: Option<u32>,
    /// What is kept of stdout, and of stderr. Without this, a pipe or a file gets all of stdout
    #[arg(long, value_name = "MB")]
    output_size: Option<f64>,
}

impl RunOptions {
    /// A request to run `code` with these options.
    pub fn request(&self, code: &str) -> RunRequest {
        let options = &self.limits;
        let limits = Limits {
            timeout_seconds: options.timeout,
            cpu_seconds: options.cpu_time,
            cpu_share: options.cpu_share,
            memory_mb: options.memory,
            file_size_mb: options.file_size,
            disk_mb: options.disk,
            file_count: options.file_count,
            threads: options.threads,
            processes: options.processes,
            descriptors: options.descriptors,
            output_mb: options.output_size,
        };
        let env = self.env.iter().cloned().collect();
        RunRequest { limits: Some(limits), skip: self.skip.clone(), env, seed: self.seed, ..self.policy.request(code) }
    }
}

fn parse_variable(given: &str) -> Result<(String, String), std::env::VarError> {
    match given.split_once('=') {
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
        None => Ok((given.to_owned(), std::env::var(given)?)),
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "CSV and text (give an option twice: for the old file, and then for the new one)")]
pub struct DialectOptions {
    /// One character, or "tab". It makes a file of any name a table [default: guessed]
    #[arg(long, value_name = "CHARACTER")]
    delimiter: Vec<String>,
    /// Such as utf-8, utf-16le or windows-1252 [default: guessed]
    #[arg(long, value_name = "NAME")]
    encoding: Vec<String>,
    /// The decimal mark: "." or "," [default: guessed]
    #[arg(long, value_name = "MARK")]
    decimal: Vec<String>,
}

#[derive(clap::Args)]
pub struct AgainstOptions {
    /// Take outputs for new versions of this input, or one output as OUTPUT=INPUT [default: the one at its path]
    #[arg(long, value_name = "INPUT")]
    against: Vec<String>,
}

#[derive(clap::Args)]
pub struct GroupOptions {
    /// Take only this group of changes, by its id in the review
    #[arg(long, value_name = "GROUP", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave out this group of changes
    #[arg(long, value_name = "GROUP", value_delimiter = ',')]
    except: Vec<String>,
}

#[derive(clap::Args)]
pub struct ReviewArgs {
    /// Take the script's own bytes, and do not merge its edits into your files
    #[arg(long, conflicts_with_all = ["only", "except"])]
    as_written: bool,
    #[command(flatten)]
    groups: GroupOptions,
    #[command(flatten)]
    against: AgainstOptions,
}

impl GroupOptions {
    pub fn selection(&self) -> Selection {
        Selection { only: self.only.clone(), except: self.except.clone() }
    }
}

impl ReviewArgs {
    pub fn options(&self, run: &StoredRun) -> ReviewOptions {
        let against = self.against.pairs(|path| run.input_name_of(path));
        ReviewOptions { against, as_written: self.as_written, selection: self.groups.selection() }
    }
}

impl DialectOptions {
    pub fn options(&self) -> DiffOptions {
        let dialect = |pick: fn(&[String]) -> Option<&String>| {
            let [delimiter, encoding, decimal] =
                [&self.delimiter, &self.encoding, &self.decimal].map(|given| pick(given).cloned().unwrap_or_default());
            let delimiter = if ["tab", "\\t"].contains(&delimiter.as_str()) { "\t".to_owned() } else { delimiter };
            Dialect { delimiter, encoding, decimal }
        };
        DiffOptions { old: dialect(<[_]>::first), new: dialect(<[_]>::last), ..DiffOptions::default() }
    }
}

impl AgainstOptions {
    /// The pairs as in `DiffOptions::against`. `name_of` maps the path of a user's file to its name in the jail.
    pub fn pairs(&self, name_of: impl Fn(&Path) -> Option<String>) -> BTreeMap<String, String> {
        let pair = |given: &String| {
            // Try the whole value as a path first, since a file's name may contain "=".
            if let Some(input) = name_of(Path::new(given)) {
                return (String::new(), input);
            }
            let (output, input) = given.split_once('=').unwrap_or(("", given));
            (output.trim_start_matches("./").to_owned(), name_of(Path::new(input)).unwrap_or(input.to_owned()))
        };
        self.against.iter().map(pair).collect()
    }
}
