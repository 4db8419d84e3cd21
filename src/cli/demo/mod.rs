//! The real agent against a built-in server, with nothing left behind.

mod story;

use std::cell::RefCell;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use tokio::task::spawn_local;
use tokio::time::sleep;

use self::story::Story;
use super::{Outcome, output, success_if};
use crate::daemon::{Daemon, Inbox, once, stop_signal};
use crate::net::listener;
use crate::os::clock::Clock;
use crate::sandbox::{self, Happening, Registry, simulated};
use crate::state_folder::Folder;
use crate::ui::top::{Model, Top};
use meris_core::config::{Config, GpuChoice, Kubernetes, Metrics, Mode, OnFatal};
use meris_core::state::State;

const ANY_LOCAL_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
const NAME: &str = "demo";

#[derive(Args)]
pub struct Arguments {
    /// Stop after this long, such as 20s [default: at Ctrl-C]
    #[arg(long, value_name = "D", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
}

pub async fn run(mut config: Config, arguments: Arguments) -> Outcome {
    let signal = stop_signal()?;
    let clock = Clock::start();
    let events = Events { clock, model: Rc::default(), is_live: output::has_screen() };
    let state_dir = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
    let listener = listener::bind(ANY_LOCAL_PORT)?;
    isolate(&mut config, listener.local_addr()?, state_dir.path())?;
    let gpus = choose_gpus(&mut config).await?;

    let observer = events.clone();
    let sandbox = Rc::new(RefCell::new(Registry::new(clock, move |happening| observer.tell(happening))));
    for _ in 0..gpus.count {
        config.pairing.codes.extend(sandbox.borrow_mut().issue_code().parse().ok());
    }
    spawn_local(sandbox::serve(listener, None, sandbox.clone()));

    let server = config.server.clone();
    let daemon = Daemon::start(config).await?;
    let address = daemon.listen.context("the demo's agent has no metrics port")?;
    let agent = daemon.inbox();
    let captions = vec![
        format!("The real agent, against a sandbox server on {server}"),
        format!("GPUs: {}", gpus.origin),
        format!("Metrics: http://{address}/metrics"),
    ];
    let story = Story { sandbox, agent: agent.clone(), folder: Folder::at(state_dir.path()), events: events.clone() };

    let time_left = arguments.duration.unwrap_or(Duration::MAX).saturating_sub(clock.now());
    let mut outcome = Ok(());
    let until_the_end = async {
        outcome = tokio::select! {
            biased;
            shown = show(&events, captions, agent) => shown,
            Err(error) = story.play() => Err(error),
            () = story.tell_of_arrivals() => Ok(()),
            () = signal => Ok(()),
            () = sleep(time_left) => Ok(()),
        };
    };
    daemon.run(until_the_end).await;
    outcome?;
    success_if(true)
}

/// The user's settings still say how to read the GPUs. Their tokens and lending rules play no part.
fn isolate(config: &mut Config, server: SocketAddr, state_dir: &Path) -> anyhow::Result<()> {
    config.server = format!("http://{server}").try_into().map_err(anyhow::Error::msg)?;
    config.name = NAME.into();
    config.mode = Mode::PerCard;
    config.on_fatal = OnFatal::Hold;
    config.state_dir = state_dir.into();
    config.metrics = Metrics { listen: Some(ANY_LOCAL_PORT), token_file: None, tls_cert: None, tls_key: None };
    config.pairing.codes.clear();
    config.pairing.codes_file = None;
    config.pairing.tokens_file = None;
    config.kubernetes = Kubernetes::default();
    config.gpus.rules.clear();
    config.busy.withhold = false;
    config.lend.dry_run = false;
    config.lend.schedule = None;
    config.lend.max_temperature = None;
    config.lend.check.clear();
    config.lend.on_battery = true;
    config.lend.when_faulty = true;
    Ok(())
}

struct Gpus {
    count: usize,
    origin: &'static str,
}

async fn choose_gpus(config: &mut Config) -> anyhow::Result<Gpus> {
    let survey = once::survey(config, State::default()).await?;
    let count = survey.gpus.iter().filter(|gpu| gpu.lent).count();
    if count > 0 {
        return Ok(Gpus { count, origin: "this machine's own" });
    }
    let plugin = simulated::plugin();
    config.telemetry.backends = vec![plugin.name.clone()];
    config.telemetry.plugins = vec![plugin];
    config.gpus = GpuChoice::default();
    // What runs on this machine runs on no simulated GPU.
    config.busy.games = false;
    config.busy.programs.clear();
    config.busy.jobs = true;
    Ok(Gpus { count: 2, origin: "SIMULATED, as this machine has none to lend" })
}

/// Ends only if the user quits the live view.
async fn show(events: &Events, captions: Vec<String>, agent: Inbox) -> anyhow::Result<()> {
    if !events.is_live {
        output::say(captions.join("\n"))?;
        return std::future::pending().await;
    }
    events.model.borrow_mut().captions = captions;
    let mut top = Top::new(events.model.clone());
    top.watch(NAME, async move || agent.view().await.ok_or_else(|| "the agent has stopped".to_owned()));
    top.show(output::layout().color).await.context("cannot draw on the terminal")
}

/// Where what happens is told: in the live view, or in plain lines for a pipe.
#[derive(Clone)]
struct Events {
    clock: Clock,
    model: Rc<RefCell<Model>>,
    is_live: bool,
}

impl Events {
    fn tell(&self, Happening { device, what, is_status }: Happening) {
        let line = format!("{:5.1} s  {device} {what}", self.clock.now().as_secs_f64());
        if !self.is_live {
            let _ = output::say(line);
        } else if !is_status {
            self.model.borrow_mut().add_event(line);
        }
    }
}
