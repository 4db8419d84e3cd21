use std::io::Write;
use std::process::{Command, Stdio};

use super::MIB;
use super::host::Host;
use crate::lines::{Answer, Op, Request};
use crate::{Description, ErrorKind, Reading};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/plugin/drm_plugin.py");

#[test]
#[ignore = "needs python3"]
fn the_example_plugin_answers_from_the_tree_and_blames_a_bad_gpu_alone() {
    let host = Host::new();
    host.amd(0, "0000:03:00.0").set("gpu_busy_percent", "rubbish");
    host.amd(1, "0000:04:00.0");
    host.pci_device("0000:05:00.0", "1A03:2000", "ast").node("card2");
    let mut plugin = Command::new(EXAMPLE);
    let plugin = plugin.env("SYSFS_ROOT", &host.sys).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let keys = vec!["card0".to_owned(), "card1".to_owned()];
    for (op, gpus) in [(Op::List, &[][..]), (Op::Describe, &keys[1..]), (Op::Read, &keys)] {
        let request = serde_json::to_string(&Request::new(op, gpus.to_vec())).unwrap();
        writeln!(plugin.stdin.as_ref().unwrap(), "{request}").unwrap();
    }

    let output = plugin.wait_with_output().unwrap().stdout;
    let mut lines = output.split_inclusive(|byte| *byte == b'\n');
    let mut next = |op, gpu| Answer::decode(lines.next().unwrap(), op, gpu).unwrap();

    assert_eq!(next(Op::List, None), Answer::Listed(keys));
    let pci = "0000:04:00.0".parse().ok();
    let memory_total_bytes = Some(24560 * MIB);
    let gpu = Description { pci, memory_total_bytes, ..Description::new("GPU at 0000:04:00.0", "amd") };
    assert_eq!(next(Op::Describe, Some("card1")), Answer::Described(gpu));
    assert!(matches!(next(Op::Read, Some("card0")), Answer::Error(error) if error.kind == ErrorKind::Failed));
    let reading = Reading { compute_percent: Some(5.0), memory_used_bytes: Some(1000 * MIB), ..Reading::default() };
    assert_eq!(next(Op::Read, Some("card1")), Answer::Read(reading));
    assert_eq!(lines.next(), None);
}
