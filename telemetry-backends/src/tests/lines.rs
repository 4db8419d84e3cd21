use proptest::prelude::*;
use serde_json::json;

use super::seeded;
use crate::lines::{Answer, Op};
use crate::{ErrorKind, Reading, Throttle};

fn decode(line: &str, op: Op) -> Result<Answer, String> {
    Answer::decode(line.as_bytes(), op, (op != Op::List).then_some("a"))
}

#[test]
fn a_bad_line_s_author_is_told_what_is_wrong() {
    let too_many = json!({"v": 1, "cards": (0..1025).map(|n| n.to_string()).collect::<Vec<_>>()}).to_string();
    for (line, op, words) in [
        ("Traceback (most recent call last):", Op::List, "not one JSON object"),
        (r#"{"cards":[]}"#, Op::List, "missing field `v`"),
        (r#"{"v":2,"cards":[]}"#, Op::List, "speaks version 1"),
        (r#"{"v":1,"cards":["a","a"]}"#, Op::List, "twice"),
        (r#"{"v":1,"cards":["\u001b"]}"#, Op::List, "printable"),
        (&too_many, Op::List, "limit is 1024"),
        (r#"{"v":1,"card":"b","reading":{}}"#, Op::Read, "in the order asked"),
        (r#"{"v":1,"card":"a"}"#, Op::Read, "neither \"reading\" nor \"error\""),
        (r#"{"v":1,"card":"a","reading":{"compute_percent":"5"}}"#, Op::Read, "reading.compute_percent"),
        (r#"{"v":1,"card":"a","description":{"name":"x"}}"#, Op::Describe, "missing field `vendor`"),
    ] {
        let complaint = decode(line, op).unwrap_err();
        assert!(complaint.contains(words), "{complaint}");
    }
}

#[test]
fn what_a_later_version_adds_is_tolerated() {
    let line = r#"{"v":1,"card":"a","new":1,"reading":{"new":1,"throttled":["new"],"power_watts":null}}"#;
    let reading = Reading { throttled: Some(vec![Throttle::Other]), ..Reading::default() };
    assert_eq!(decode(line, Op::Read), Ok(Answer::Read(reading)));
    let error = decode(r#"{"v":1,"error":{"kind":"new","message":""}}"#, Op::List);
    assert!(matches!(error, Ok(Answer::Error(error)) if error.kind == ErrorKind::Failed));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn random_bytes_are_refused_with_a_reason(bytes: Vec<u8>) {
        prop_assert!(!Answer::decode(&bytes, Op::Read, Some("a")).unwrap_err().is_empty());
    }

    #[test]
    fn a_damaged_line_is_refused_or_means_the_same_when_sent_again(
        at: prop::sample::Index,
        damage in r#"[\[\]{}",:0-9e.a-]{0,3}"#,
    ) {
        let mut line = r#"{"v":1,"card":"a","reading":{"compute_percent":5,"memory_used_bytes":70,"xids":[79]}}"#.to_owned();
        let at = at.index(line.len());
        line.replace_range(at..=at, &damage);
        if let Ok(answer) = decode(&line, Op::Read) {
            let mut again = Vec::new();
            answer.clone().encode(Some("a".into()), &mut again).unwrap();
            prop_assert_eq!(Answer::decode(&again, Op::Read, Some("a")), Ok(answer));
        }
    }
}
