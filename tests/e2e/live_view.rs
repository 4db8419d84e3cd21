//! `top`, `status` and the demo on a terminal.

use std::path::Path;
use std::process::Command;

use rustix::process::Signal;

use crate::support::rig::{NO_SERVER, Rig};
use crate::support::sandbox::Sandbox;
use crate::support::terminal::Terminal;
use crate::support::{assert_says, replace_file, wait_until};

/// How a color starts, as crossterm writes it.
const COLOR: &str = "\x1b[38;5;";

#[test]
fn top_shows_this_machine_from_before_its_agent_starts() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    let mut top = Terminal::run(&rig.command(&["top"]));
    top.wait_for_text("runs");
    let _agent = rig.start_until(&["connected"]);
    top.wait_for_text("memory");
    assert_says(top.output(), &[COLOR]);
}

#[test]
fn top_shows_another_host_without_color_under_no_color() {
    let sandbox = Sandbox::start();
    let agent_rig = Rig::paired(&sandbox);
    let agent = agent_rig.start_until(&["connected"]);
    let rig = Rig::new(NO_SERVER);
    let mut top = Terminal::run(rig.command(&["top", &agent.address.to_string()]).env("NO_COLOR", "1"));
    top.wait_for_text("Simulated");
    assert!(!top.output().contains(COLOR));
}

fn start_top(rig: &Rig) -> Terminal {
    let mut top = Terminal::run(&rig.command(&["top"]));
    top.wait_for_text("quit");
    assert!(!top.is_restored());
    top
}

#[test]
fn top_restores_the_terminal_after_a_key() {
    let rig = Rig::new(NO_SERVER);
    for key in ["q", "\x03"] {
        let mut top = start_top(&rig);
        top.press(key);
        assert_eq!(top.exit_code(), Some(0), "{key:?}");
        assert!(top.is_restored(), "{key:?}");
    }
}

#[test]
fn top_restores_the_terminal_after_a_signal() {
    let rig = Rig::new(NO_SERVER);
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT] {
        let mut top = start_top(&rig);
        top.signal(signal);
        assert_eq!(top.exit_code(), Some(0), "{signal:?}");
        assert!(top.is_restored(), "{signal:?}");
    }
}

#[test]
fn top_ends_without_a_crash_when_its_window_closes() {
    let rig = Rig::new(NO_SERVER);
    let mut top = start_top(&rig);
    top.hang_up();
    assert!(matches!(top.exit_code(), Some(0 | 1)));
}

#[test]
fn ctrl_z_gives_the_shell_its_terminal_and_fg_takes_it_again() {
    let rig = Rig::new(NO_SERVER);
    let mut shell = Command::new("sh");
    shell.args(["-mc", r#""$0" top; echo prompt; read line; fg"#]).arg(&rig.program);
    shell.env("PATH", "/usr/bin:/bin").env("MERIS_CONFIG", rig.path("agent.toml"));
    let mut terminal = Terminal::run(&shell);
    terminal.wait_for_text("quit");

    terminal.press("\x1a");
    terminal.wait_for_text("prompt");
    assert!(terminal.is_restored());

    terminal.forget_output();
    terminal.press("\n");
    terminal.wait_for_text("quit");
    wait_until("raw mode", || !terminal.is_restored());
    terminal.press("q");
    assert_eq!(terminal.exit_code(), Some(0));
    assert!(terminal.is_restored());
}

#[test]
fn top_says_so_when_its_output_is_no_terminal() {
    let mut top = Rig::new(NO_SERVER).run(&["top"]);
    top.exits(2).says(&["needs a terminal", "meris-agent status"]);
    assert_eq!(top.stdout(), "");
}

#[test]
fn status_fits_its_terminal_and_has_color_unless_told_not_to() {
    let rig = Rig::with_token(NO_SERVER, "mw_any");
    let _agent = rig.start_until(&["backoff"]);
    let mut plain = Terminal::run(rig.command(&["status"]).env("NO_COLOR", "1"));
    assert_eq!(plain.exit_code(), Some(1));
    let text = plain.output();
    assert!(!text.contains('\x1b') && text.lines().all(|line| line.chars().count() <= 80), "{text}");
    assert_says(text, &["not ready", "firewall"]);

    Terminal::run(&rig.command(&["status"])).wait_for_text(COLOR);
}

#[test]
fn the_demo_shows_the_live_view_with_its_events() {
    let rig = Rig::new(NO_SERVER);
    rig.gpus(&["init 9"]);
    let mut demo = Terminal::run(&rig.command(&["demo"]));
    for text in ["SIMULATED", "memory", "events", "paired"] {
        demo.wait_for_text(text);
    }
    demo.press("q");
    assert_eq!(demo.exit_code(), Some(0));
    assert!(demo.is_restored());
}

#[test]
fn the_demo_pauses_a_gpu_and_brings_it_back_whatever_the_users_rules() {
    let mut rig = Rig::new(NO_SERVER);
    let marker = rig.path("the check ran");
    let socket = rig.path("kubelet.sock");
    let tokens = rig.path("tokens.csv");
    replace_file(&tokens, "name,token\ndemo-gpu0,mw_theusers\n");
    rig.set("lend.max_temperature", 30).set("lend.check", [Path::new("touch"), &marker]);
    rig.set("kubernetes.socket", &socket).set("pairing.tokens_file", &tokens).set("metrics.listen", "off");
    rig.gpus(&["init 9"]);

    let mut demo = rig.spawn(&["demo"]);
    wait_until("the return", || demo.stdout().contains("is back"));

    let story = demo.stop().stdout();
    let (_, since_the_pause) = story.split_once("was paused by its owner").unwrap();
    let (during, _) = since_the_pause.split_once("is back").unwrap();
    assert_says(during, &["demo-gpu0 disconnected", "demo-gpu0 reconnected"]);
    assert!(!during.contains("demo-gpu1 disconnected"), "{story}");
    assert!(!marker.exists() && !socket.exists());
}
