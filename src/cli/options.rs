//! The options that several commands share.

use anvil_client::Hidden;
use anvil_policy::Limit;
use anvil_protocol::mirrors::RunSpec;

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
    pub reply_timeout: u32,
}

impl ModelOptions {
    pub fn choice(&self) -> agent::Choice {
        agent::Choice { url: self.url.clone(), model: self.model.clone() }
    }
}

#[derive(clap::Args)]
pub struct InputOptions {
    /// Also send a directory's hidden entries and virtual environments, such as .env and .git
    #[arg(long)]
    hidden: bool,
}

impl InputOptions {
    pub fn hidden(&self) -> Hidden {
        if self.hidden { Hidden::Included } else { Hidden::LeftOut }
    }
}

#[derive(clap::Args)]
pub struct PolicyOptions {
    /// One of the daemon's profiles
    #[arg(long, value_name = "NAME", default_value = RunSpec::DEFAULT_PROFILE)]
    profile: String,
    /// Ask the profile for network or eval. Repeat it for more than one
    #[arg(long = "capability", value_name = "NAME", value_delimiter = ',')]
    capabilities: Vec<String>,
}

impl PolicyOptions {
    pub fn spec(&self, code: &str) -> RunSpec {
        RunSpec { profile: self.profile.clone(), capabilities: self.capabilities.clone(), ..RunSpec::new(code) }
    }
}

#[derive(clap::Args)]
pub struct RunOptions {
    #[command(flatten)]
    policy: PolicyOptions,
    /// Turn off explaining layers, to see the kernel hold without them
    #[arg(long, value_name = "precheck,hook", value_delimiter = ',')]
    skip: Vec<String>,
    #[command(flatten)]
    limits: Limits,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits (the profile sets each default and maximum)")]
struct Limits {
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
    /// Open file descriptors
    #[arg(long, value_name = "COUNT")]
    descriptors: Option<u32>,
    /// What is kept of stdout, and of stderr. Without this, a pipe or a file gets all of stdout
    #[arg(long, value_name = "MB")]
    output_size: Option<f64>,
}

impl RunOptions {
    pub fn spec(&self, code: &str) -> RunSpec {
        let Limits {
            timeout,
            cpu_time,
            cpu_share,
            memory,
            file_size,
            disk,
            file_count,
            threads,
            descriptors,
            output_size,
        } = self.limits;
        let limits = [
            (Limit::TimeoutSeconds, timeout),
            (Limit::CpuSeconds, cpu_time),
            (Limit::CpuShare, cpu_share),
            (Limit::MemoryMb, memory),
            (Limit::FileSizeMb, file_size),
            (Limit::DiskMb, disk),
            (Limit::FileCount, file_count.map(f64::from)),
            (Limit::Threads, threads.map(f64::from)),
            (Limit::Descriptors, descriptors.map(f64::from)),
            (Limit::OutputMb, output_size),
        ];
        let limits = limits.into_iter().filter_map(|(limit, value)| Some((limit, value?))).collect();
        RunSpec { limits, skip: self.skip.clone(), ..self.policy.spec(code) }
    }
}
