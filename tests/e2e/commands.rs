//! The commands that need no server of the test's.

use std::process::Command;

use crate::support::process::{Process, run_with_input};
use crate::support::rig::{NO_SERVER, Rig};
use crate::support::scripted::CODE;
use crate::support::{assert_says, wait_until};

const COMMANDS: [&str; 17] = [
    "pause", "unpause", "enroll", "export", "top", "fleet", "run", "pair", "unpair", "gpus", "status", "check",
    "doctor", "release", "resume", "demo", "sandbox",
];

#[test]
fn the_piped_demo_shows_the_whole_story_in_plain_lines_and_leaves_nothing_behind() {
    let rig = Rig::new(NO_SERVER);
    rig.gpus(&["init 9"]);
    std::fs::create_dir(rig.path("tmp")).unwrap();
    let mut demo = Process::start(rig.command(&["demo"]).env("TMPDIR", rig.path("tmp")));
    wait_until("the reconnect", || demo.stdout().contains("reconnected"));
    demo.stop().says(&["SIMULATED", "/metrics", "paired", "status: ", "was sent config", "declined job"]);
    assert_says(demo.stdout(), &["demo-gpu1 was taken back by simulated-job (", "a job holds 600 MiB"]);
    assert!(!demo.stdout().contains('\x1b'));
    assert_eq!((rig.path("tmp").read_dir().unwrap().count(), rig.path("state").exists()), (0, false));
}

#[test]
fn the_demo_ends_by_itself_after_its_duration() {
    Rig::new(NO_SERVER).run(&["demo", "--duration", "300ms"]).exits(0).says(&["this machine's own"]);
}

#[test]
fn completions_and_the_man_page_name_every_command() {
    let rig = Rig::new(NO_SERVER);
    for arguments in [&["completions", "bash"][..], &["completions", "zsh"], &["completions", "fish"], &["man"]] {
        let text = rig.run(arguments).exits(0).says(&COMMANDS).stdout().replace("\\-", "-");
        assert_says(&text, &["token-file"]);
        assert!(!text.contains("__probe") && !text.contains("__simulated"));
    }
}

#[test]
#[ignore = "needs bash and groff"]
fn bash_and_groff_take_the_completions_and_the_man_page() {
    let rig = Rig::new(NO_SERVER);
    let script = rig.run(&["completions", "bash"]).stdout()
        + r#"COMP_WORDS=(meris-agent doc) COMP_CWORD=1
             $(complete -p meris-agent | sed 's/.*-F \([^ ]*\).*/\1/') meris-agent doc meris-agent
             echo "${COMPREPLY[@]}""#;
    assert_eq!(run_with_input(&mut Command::new("bash"), &script).exits(0).stdout(), "doctor\n");
    let mut groff = run_with_input(Command::new("groff").args(["-man", "-ww", "-z"]), &rig.run(&["man"]).stdout());
    assert_eq!(groff.exits(0).stderr(), "");
}

#[test]
fn check_shows_each_source_and_hides_the_codes() {
    let mut rig = Rig::new(NO_SERVER);
    rig.variables.insert("MERIS_NAME", "007".into());
    let mut check = rig.set("pairing.codes", [CODE]).run(&["check", "--mode", "per-card"]);
    check.exits(0).says(&["007", "MERIS_NAME", "--mode", "agent.toml", "default"]);
    assert!(!check.stdout().contains(CODE));
}

#[test]
fn a_mistyped_key_is_named_with_its_file_and_the_nearest_real_one() {
    let mut rig = Rig::new(NO_SERVER);
    rig.set("busy.windw", "5s");
    for command in ["run", "check", "doctor", "gpus"] {
        rig.run(&[command]).exits(2).says(&["busy.windw", "agent.toml", "busy.window"]);
    }
}
