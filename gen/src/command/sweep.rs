//! `systole sweep`, and what it shares with `systole controls`.

use super::console::{self, Console};
use std::path::PathBuf;
use systole::Result;
use systole::spec::Document;
use systole::sweep::{Batch, Shard, Sweep, Swept, Varied};

#[derive(clap::Args)]
pub struct Args {
    /// A YAML spec
    #[arg(value_name = "SPEC.yaml")]
    spec: PathBuf,
    /// A key of the spec and its values; with several, every combination is run
    #[arg(long, value_name = "KEY=A,B,C")]
    set: Vec<Varied>,
    /// Train once, as the spec says, and test that network at each of these values
    #[arg(long, value_name = "KEY=A,B,C")]
    test_at: Vec<Varied>,
    /// Also train a network at each value of --test-at, to compare
    #[arg(long, requires = "test_at")]
    retrain: bool,
    /// How many seeds to run for each combination, counting up from the spec's
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    seeds: u16,
    #[command(flatten)]
    sharing: Sharing,
    /// The folder for the runs, tables and plots
    #[arg(short, long, value_name = "DIR", default_value = "out/sweep")]
    output: PathBuf,
}

#[derive(clap::Args)]
pub struct Sharing {
    /// Do only the Ith of N shares of the runs; the same command without --shard then makes the tables
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Take finished runs from these other folders too
    #[arg(long, value_name = "DIR", num_args = 1..)]
    merge: Vec<PathBuf>,
}

impl Sharing {
    pub fn batch(self, seeds: u16, root: PathBuf) -> Batch {
        Batch { seeds: seeds.into(), shard: self.shard, merged: self.merge, root }
    }
}

pub fn run(Args { spec, set, test_at, retrain, seeds, sharing, output }: Args) -> Result<()> {
    let (sweep, batch) = (Sweep { varied: set, tested: test_at, retrain }, sharing.batch(seeds, output));
    let swept = sweep.run(&Document::open(&spec)?, &batch, &Console::default())?;
    print(&swept, &batch)
}

pub fn print(swept: &Swept, batch: &Batch) -> Result<()> {
    let mut lines = Vec::from_iter((!swept.table.is_empty()).then(|| systole::report::table(&swept.table)));
    lines.extend(swept.notes.iter().cloned());
    lines.extend(swept.failures.iter().map(|failure| format!("failed: {failure}")));
    let next =
        if batch.shard.is_some() { "run again without --shard for the tables in" } else { "tables and plots are in" };
    lines.push(format!("{} runs, {} done before; {next} {}", swept.runs, swept.reused, batch.root.display()));
    console::print(&lines.join("\n"))
}
