//! `history`: what each GPU did, from the record and from what the running agent hasn't saved yet.

mod export;
mod question;

use std::io::ErrorKind;
use std::process::ExitCode;

use anyhow::bail;
use clap::Args;
use jiff::tz::TimeZone;

pub use self::question::Question;
use super::socket::Call;
use super::{Located, Outcome, Usage, output};
use crate::config_loader::Location;
use crate::daemon::control::HISTORY_PATH;
use crate::os::clock::wall_time;
use crate::os::host;
use crate::state_folder::{Folder, history as stored};
use crate::ui::pages;
use meris_core::config::Selector;
use meris_core::history::{History, Millis, Record};

#[derive(Args)]
#[command(after_help = TIMES)]
pub struct Arguments {
    /// The start of the range [default: 24 h before its end]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// The end of the range [default: now]
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Show how each GPU stood at this moment, and why
    #[arg(long, value_name = "TIME", conflicts_with_all = ["since", "until"])]
    at: Option<String>,
    /// Only this GPU: its id, PCI address or device file, or its index. May be repeated
    #[arg(long, value_name = "SEL")]
    gpu: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print a row for each span, for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

const TIMES: &str = "TIME is a time ago (90m, 7d), the last such time of day (02:14), a date (2027-01-31), or a date and \
                     time (\"2027-01-31 02:14\"). It is in the host's zone unless it has an offset.";

pub async fn run(Located { location, config, .. }: Located, arguments: Arguments) -> Outcome {
    // Another folder's record would be a wrong answer.
    if let Some(doubt) = &location.doubt {
        bail!("{doubt}");
    }
    let zone = host::local_zone(config.as_ref());
    let now = wall_time().to_zoned_datetime(zone.clone());
    let question = match &arguments.at {
        Some(at) => Question::at(at, &now)?,
        None => Question::between(arguments.since.as_deref(), arguments.until.as_deref(), &now)?,
    };
    let now = now.timestamp().as_millisecond();

    let (mut record, mut warnings) = gather(&location, question, now).await?;
    if config.is_some_and(|config| config.history.keep.is_none()) {
        warnings.push("history.keep is \"off\", so nothing new is recorded".into());
    }
    for warning in warnings {
        output::warn(warning);
    }
    let has_a_record = record.gpus().next().is_some();
    if has_a_record && !arguments.gpu.is_empty() {
        record.keep_only(&selected_ids(&record, &arguments.gpu)?);
    }
    let history = match question {
        Question::Between(..) => record.history(),
        Question::At(moment) => record.at(moment),
    };

    if arguments.json {
        output::stream(|out| export::write_json(out, &history))?;
    } else if arguments.csv {
        output::stream(|out| export::write_csv(out, &history))?;
    } else if !history.gpus.is_empty() {
        output::say(text(&history, question, &zone, now))?;
    } else if has_a_record {
        output::say("the record doesn't go back that far")?;
    } else {
        let folder = location.state_dir.display();
        output::say(format_args!("there is no record of that time in {folder}; the agent keeps one while it runs"))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The part of the record that `question` needs, and warnings of what is missing from it.
pub async fn gather(location: &Location, question: Question, now: Millis) -> anyhow::Result<(Record, Vec<String>)> {
    let mut record = match question {
        Question::Between(from, to) => Record::between(from, to),
        // A span can have begun at any time before the moment, and last until now.
        Question::At(_) => Record::between(0, now),
    };
    // The agent is asked first. What it saves meanwhile is then read twice, which does no harm, instead of never.
    let unsaved = Call::get(HISTORY_PATH).send(location).await;
    let mut warnings = match stored::read(&Folder::at(&location.state_dir), &mut record) {
        Ok(warnings) => warnings,
        Err(error) if error.is(ErrorKind::PermissionDenied) => {
            bail!(
                "cannot read the history in {}; join the group meris-agent, or use sudo",
                location.state_dir.display()
            )
        }
        Err(error) => vec![error.to_string()],
    };
    match unsaved {
        Ok(lines) => {
            stored::read_lines(lines.unwrap_or_default().as_slice(), |line| record.add(line))?;
        }
        Err(error) => warnings.push(format!("the last minute may be missing: {error:#}")),
    }
    Ok((record, warnings))
}

/// An index or an address means the GPU that had it last.
fn selected_ids(record: &Record, names: &[String]) -> Result<Vec<String>, Usage> {
    let id_of = |name: &String| {
        let selector = Selector::new(name);
        let gpu = record.gpus().filter(|gpu| gpu.is(&selector)).last();
        let unknown = || Usage(format!("no GPU is {selector} in the record; `meris-agent history --json` lists them"));
        gpu.map(|gpu| gpu.id.clone()).ok_or_else(unknown)
    };
    names.iter().map(id_of).collect()
}

fn text(history: &History, question: Question, zone: &TimeZone, now: Millis) -> String {
    match question {
        Question::Between(..) => pages::history::render(history, zone, output::layout()),
        Question::At(_) => pages::history::render_moment(history, zone, now, output::layout()),
    }
}
