//! `enroll`: trades a sheet of codes for a sheet of tokens, on any machine.

mod in_flight;
mod pace;
mod plan;
mod progress;
mod report;
mod saver;
mod sender;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Args;
use tokio::signal::unix::{Signal, SignalKind, signal};

use self::in_flight::InFlight;
use self::plan::Job;
use self::report::{LineReport, Report, Verdict};
use self::saver::Saver;
use self::sender::Sender;
use super::args::Format;
use super::{Outcome, Usage, export, output, success_if};
use crate::net::Connector;
use crate::os::files::read_file;
use crate::sheets::codes::{self, Entry, Guess};
use crate::sheets::table::{MAX_FILE_BYTES, Table};
use meris_core::config::{Config, Server};

const SAVE_PATIENCE_SECONDS: u32 = 30;

#[derive(Args)]
pub struct Arguments {
    /// The sheet of codes, with lines such as rig-07,K7QD-3MXA. With --mode per-card, one line for each GPU
    #[arg(long, value_name = "FILE")]
    codes: PathBuf,
    /// The sheet of tokens to create or add to. Names that it has already are skipped
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    format: Format,
}

pub async fn run(config: Config, arguments: Arguments) -> Outcome {
    let path = &arguments.output;
    if path == "-" {
        bail!(Usage("`enroll` needs a file as --output, since a broken pipe would lose tokens".into()));
    }
    if config.lend.dry_run {
        bail!(Usage("a dry run spends no code; to enroll all the same, add --set lend.dry_run=false".into()));
    }
    let entries = read_codes(&arguments.codes)?;
    let connector = Connector::new(&config)?;
    let file = export::open_output(path, &config.server).context("no code was spent")?;
    let enrolled = file.text.names_for(&config.server)?;
    let plan = plan::plan(entries, config.mode, &enrolled)
        .map_err(|problem| Usage(format!("no code was spent: {}: {problem}", arguments.codes.display())))?;
    let has_room = file.text.check_room_for(plan.jobs.len()).and_then(|()| file.test_writing());
    has_room.map_err(|error| export::cannot_write(path, error)).context("no code was spent")?;
    let in_flight = open_in_flight(path, &config.server, &enrolled);

    let mut signals = StopSignals::listen()?;
    let sender = Sender::new(connector, Saver::new(path, &config.server, file), in_flight, &plan.jobs);
    tokio::select! {
        () = sender.send_all(&plan.jobs) => {}
        () = stop_on_signals(&sender, &mut signals) => {}
    }
    let (mut lines, mut saver, in_flight) = sender.finish();
    let saved = finish_saving(&mut saver, path, &mut signals).await;

    if let Some(in_flight) = in_flight {
        add_earlier_doubts(in_flight, &plan.jobs, &mut lines);
    }
    lines.extend(plan.settled);
    let report = Report::new(lines);
    output::either(arguments.format.json, &report.json(path), report.text(path))?;
    saved?;
    success_if(report.is_success())
}

fn open_in_flight(output: &Path, server: &Server, enrolled: &HashSet<String>) -> Option<InFlight> {
    let path = InFlight::path_beside(output);
    let warn = |error: &io::Error| {
        output::warn(format_args!(
            "cannot write {}: {error}; if this run is killed, look in the dashboard for devices that the output lacks",
            path.display()
        ));
    };
    InFlight::open(path.clone(), server, enrolled).inspect_err(warn).ok()
}

/// Marks each name for which a run that was killed may have made a device. Each run says so again, until
/// that name has its token.
fn add_earlier_doubts(in_flight: InFlight, jobs: &[Job], lines: &mut [LineReport]) {
    let mut told = HashSet::new();
    for job in jobs {
        let Ok(place) = lines.binary_search_by_key(&job.codes[0].0, |report| report.line) else { continue };
        lines[place].may_be_spent |= in_flight.was_left_in_doubt(&job.name);
        if lines[place].result == Verdict::Paired {
            told.insert(job.name.to_lowercase());
        }
    }
    in_flight.finish(&told);
}

fn read_codes(path: &Path) -> Result<Vec<(usize, Entry)>, Usage> {
    let shown = path.display();
    let read = || -> io::Result<Vec<_>> {
        let table = Table::new(read_file(path, MAX_FILE_BYTES)?)?;
        // A code that is spent on a rack's name is lost.
        codes::entries(&table, Guess::Refused).collect()
    };
    let entries = read().map_err(|error| Usage(format!("cannot read --codes {shown}: {error}")))?;
    if !entries.iter().any(|(_, entry)| matches!(entry, Entry::Named { .. })) {
        return Err(Usage(format!("{shown} has no line with a name and a code; write lines such as rig-07,K7QD-3MXA")));
    }
    Ok(entries)
}

/// The first signal lets the replies that are due arrive, as they may hold tokens. This returns at the second.
async fn stop_on_signals(sender: &Sender, signals: &mut StopSignals) {
    signals.next().await;
    sender.stop("the command was interrupted".into());
    sender.warn("interrupted; waiting up to 20 s for the codes in flight. Interrupting again may lose their tokens");
    signals.next_but_hangup().await;
}

/// Some tokens may exist only in this process, so the operator gets time to mend the disk.
async fn finish_saving(saver: &mut Saver, path: &Path, signals: &mut StopSignals) -> anyhow::Result<()> {
    let Err(error) = saver.catch_up() else { return Ok(()) };
    let problem = export::cannot_write(path, error);
    if let Ok(copy) = saver.rescue() {
        bail!("{problem}. This run's tokens are in {}; add its lines to the output", copy.display());
    }
    output::warn(format_args!("{problem} (some tokens are not saved yet; trying for {SAVE_PATIENCE_SECONDS} s)"));
    for _ in 0..SAVE_PATIENCE_SECONDS {
        tokio::select! {
            () = tokio::time::sleep(Duration::from_secs(1)) => {}
            () = signals.next_but_hangup() => break,
        }
        if saver.catch_up().is_ok() {
            return Ok(());
        }
    }
    bail!("{problem}. The paired devices that it lacks are orphaned: remove them in the dashboard")
}

struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
}

impl StopSignals {
    fn listen() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
        })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            _ = self.hangup.recv() => {}
        }
    }

    /// A dropped SSH session sends more than one hangup, and nobody has asked to give tokens up.
    async fn next_but_hangup(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}
