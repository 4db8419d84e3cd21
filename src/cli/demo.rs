use std::cell::RefCell;
use std::io::{IsTerminal, stdout};
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use clap::Args;
use serde_json::{Map, json};
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::output::{self, figure};
use super::{Outcome, success_if};
use crate::clock::Clock;
use crate::daemon::{Agent, stop_signal};
use crate::net::listener;
use crate::observe::sessions::SessionReport;
use crate::observe::snapshot::Snapshot;
use crate::process;
use crate::sandbox::{self, Happening, Push, Registry, Sandbox, simulated};
use crate::settings::{Config, Gpus, Mode, OnFatal};
use crate::state::State;

const ANY_LOCAL_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
const SCENE: Duration = Duration::from_secs(3);
const REDRAW: Duration = Duration::from_millis(250);
const EVENTS_SHOWN: usize = 11;

#[derive(Args)]
pub struct Arguments {
    /// Stop after this long, such as 20s [default: at Ctrl-C]
    #[arg(long, value_name = "D", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
}

pub async fn run(mut config: Config, arguments: Arguments) -> Outcome {
    let (signal, clock, is_live) = (stop_signal()?, Clock::start(), stdout().is_terminal());
    let (cards, which) = choose_cards(&mut config).await?;

    let events = Rc::<RefCell<Vec<String>>>::default();
    let log = events.clone();
    let sandbox = Rc::new(RefCell::new(Registry::new(clock, move |Happening { device, what, is_status }| {
        let line = format!("{:5.1} s  {device} {what}", clock.now().as_secs_f64());
        match is_live {
            true => log.borrow_mut().extend((!is_status).then_some(line)),
            false => drop(output::say(line)),
        }
    })));
    let (listener, state) = (listener::bind(ANY_LOCAL_PORT)?, tempfile::tempdir()?);
    config.server = format!("http://{}", listener.local_addr()?).try_into().map_err(anyhow::Error::msg)?;
    config.pairing.codes = (0..cards).filter_map(|_| sandbox.borrow_mut().issue_code().parse().ok()).collect();
    (config.pairing.codes_file, config.state_dir, config.metrics.listen) =
        (None, state.path().into(), Some(ANY_LOCAL_PORT));
    config.pairing.tokens_file = None;
    (config.name, config.on_fatal) = ("demo".into(), OnFatal::Hold);
    let agent = Agent::start(&config).await?;

    let heading = format!(
        "The real agent, against a sandbox server on {}\nCards: {which}\nMetrics: http://{}/metrics",
        config.server, agent.listen
    );
    spawn_local(sandbox::serve(listener, None, sandbox.clone()));
    spawn_local(play(sandbox));
    let screen = if is_live {
        Some(spawn_local(draw(heading, agent.snapshot(), events)))
    } else {
        output::say(heading).map(|()| None)?
    };
    let end = async {
        tokio::select! {
            () = signal => {}
            () = sleep(arguments.duration.unwrap_or(Duration::MAX).saturating_sub(clock.now())) => {}
        }
        screen.inspect(|screen| screen.abort());
    };
    agent.run(end).await;
    success_if(true)
}

/// How many cards there are to lend, and in words which.
async fn choose_cards(config: &mut Config) -> std::io::Result<(usize, &'static str)> {
    config.mode = Mode::PerCard;
    match process::survey(config, &State::default())
        .await?
        .inventory
        .cards
        .values()
        .filter(|card| card.is_lendable())
        .count()
    {
        0 => {
            let plugin = simulated::plugin();
            (config.telemetry.backends, config.telemetry.plugins) = (vec![plugin.name.clone()], vec![plugin]);
            config.gpus = Gpus::default();
            Ok((2, "SIMULATED, as this machine has none to lend"))
        }
        real => Ok((real, "this machine's own")),
    }
}

/// What an owner and the service might do to the first card.
async fn play(sandbox: Sandbox) {
    let half = Map::from_iter([("allocation".to_owned(), json!(50))]);
    for push in [Push::Config(half), Push::Job, Push::Close(1012)] {
        sleep(SCENE).await;
        while !sandbox.borrow().devices().first().is_some_and(|device| device.connected) {
            sleep(REDRAW).await;
        }
        sandbox.borrow_mut().push("demo-gpu0", push);
    }
}

async fn draw(heading: String, snapshot: Rc<Snapshot>, events: Rc<RefCell<Vec<String>>>) {
    let _ = output::say("\x1b[2J");
    loop {
        let header = ["SESSION", "STATE", "LOAD", "MEMORY", "TEMP", "BUSY", "LENT", "STATUSES", "DECLINED"];
        let table = output::table(header, snapshot.report().sessions.iter().map(row));
        let recent = events.borrow().rchunks(EVENTS_SHOWN).next().unwrap_or_default().join("\n");
        let screen = format!("{heading}\n\n{table}\n\n{recent}\n\nCtrl-C ends the demo.");
        // Each line overwrites the old one, as clearing the screen first would flicker.
        let _ = output::say(format_args!("\x1b[H{}\x1b[J", screen.replace('\n', "\x1b[K\n")));
        sleep(REDRAW).await;
    }
}

fn row(session: &SessionReport) -> [String; 9] {
    let status = session.last_status;
    [
        session.name.clone(),
        session.state.name().into(),
        figure(status.and_then(|status| status.gpu_util).map(f64::from), "%"),
        figure(status.and_then(|status| status.vram_used_mb).map(|mib| mib as f64), " MiB"),
        figure(status.and_then(|status| status.temp_c).map(f64::from), " °C"),
        status.map_or("?", |status| if status.busy { "yes" } else { "no" }).into(),
        figure(session.allocation_percent, "%"),
        session.statuses_sent.to_string(),
        session.jobs_declined.to_string(),
    ]
}
