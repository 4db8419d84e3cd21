use std::cell::RefCell;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use clap::Args;
use serde_json::{Map, json};
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::{Outcome, output, success_if};
use crate::clock::Clock;
use crate::daemon::{Daemon, stop_signal};
use crate::net::listener;
use crate::process;
use crate::sandbox::{self, Happening, Push, Registry, Sandbox, simulated};
use crate::settings::{Config, Gpus, Mode, OnFatal};
use crate::state::State;
use crate::terminal::targets::Target;
use crate::terminal::top::{Model, Top};

const ANY_LOCAL_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
const SCENE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct Arguments {
    /// Stop after this long, such as 20s [default: at Ctrl-C]
    #[arg(long, value_name = "D", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
}

pub async fn run(mut config: Config, arguments: Arguments) -> Outcome {
    let (signal, clock, is_live) = (stop_signal()?, Clock::start(), output::has_screen());
    let (cards, which) = choose_cards(&mut config).await?;

    let model = Rc::<RefCell<Model>>::default();
    let events = model.clone();
    let sandbox = Rc::new(RefCell::new(Registry::new(clock, move |Happening { device, what, is_status }| {
        let line = format!("{:5.1} s  {device} {what}", clock.now().as_secs_f64());
        if !is_live {
            let _ = output::say(line);
        } else if !is_status {
            events.borrow_mut().add_event(line);
        }
    })));
    let (listener, state) = (listener::bind(ANY_LOCAL_PORT)?, tempfile::tempdir()?);
    config.server = format!("http://{}", listener.local_addr()?).try_into().map_err(anyhow::Error::msg)?;
    config.pairing.codes = (0..cards).filter_map(|_| sandbox.borrow_mut().issue_code().parse().ok()).collect();
    (config.pairing.codes_file, config.state_dir, config.metrics.listen) =
        (None, state.path().into(), Some(ANY_LOCAL_PORT));
    config.pairing.tokens_file = None;
    (config.name, config.on_fatal) = ("demo".into(), OnFatal::Hold);
    let agent = Daemon::start(config.clone()).await?;
    let metrics_address = agent.listen.unwrap_or(ANY_LOCAL_PORT);

    let captions = vec![
        format!("The real agent, against a sandbox server on {}", config.server),
        format!("Cards: {which}"),
        format!("Metrics: http://{}/metrics", metrics_address),
    ];
    spawn_local(sandbox::serve(listener, None, sandbox.clone()));
    spawn_local(play(sandbox));
    let mut target: Target = metrics_address.to_string().parse().map_err(anyhow::Error::msg)?;
    target.name = "demo".into();
    let show = async {
        if !is_live {
            output::say(captions.join("\n"))?;
            return std::future::pending().await;
        }
        model.borrow_mut().captions = captions;
        let mut top = Top::new(model);
        top.watch_remote(vec![target]);
        top.show(output::layout().color).await
    };
    let end = async {
        tokio::select! {
            () = signal => {}
            _ = show => {}
            () = sleep(arguments.duration.unwrap_or(Duration::MAX).saturating_sub(clock.now())) => {}
        }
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
            sleep(POLL).await;
        }
        sandbox.borrow_mut().push("demo-gpu0", push);
    }
}
