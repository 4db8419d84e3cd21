use super::*;
use crate::testing::at;

fn offer(token: &str, count: usize) -> Event {
    let gpu = HelloGpu { name: "Simulated".into(), vendor: "amd".into(), vram_mb: 1, driver: None, count };
    Event::Offered(Some(Offer { token: Token::parse(token).unwrap(), gpu, gpus: Vec::new() }))
}

fn message(text: &str) -> Event {
    Event::Received(ServerMessage::parse(text))
}

fn welcome() -> Event {
    message(r#"{"type":"welcome"}"#)
}

fn feed(session: &mut Machine, seconds: f64, event: Event) -> String {
    format!("{:?}", session.handle(at(seconds), event))
}

fn connecting() -> Machine {
    let mut session = Machine::new(1);
    session.handle(at(0.0), offer("a", 1));
    assert_eq!(feed(&mut session, 0.0, Event::Tick), "[Connect]");
    session
}

fn connected() -> Machine {
    let mut session = connecting();
    assert_eq!(feed(&mut session, 0.0, Event::Opened), "[SendHello]");
    assert_eq!(feed(&mut session, 0.0, welcome()), "[SendStatus]");
    session
}

const TIMED_OUT: &str = "[End(Retry(Timeout)), Close(1001)]";

#[test]
fn statuses_keep_to_their_grid_however_late_a_tick_is() {
    let mut session = connected();
    assert_eq!(feed(&mut session, 4.9, Event::Tick), "[]");
    assert_eq!(feed(&mut session, 5.4, Event::Tick), "[SendStatus]");
    assert_eq!(session.deadline(), Some(at(10.0)));

    assert_eq!(feed(&mut session, 29.8, Event::Tick), "[SendStatus]");
    assert_eq!(session.deadline(), Some(at(35.0)), "no burst after a stall");
}

#[test]
fn turning_busy_sends_a_status_at_once_and_the_next_five_seconds_later() {
    let mut session = connected();
    assert_eq!(feed(&mut session, 1.2, Event::TurnedBusy), "[SendStatus]");
    assert_eq!(session.deadline(), Some(at(6.2)));
    assert_eq!(feed(&mut connecting(), 1.2, Event::TurnedBusy), "[]");
}

#[test]
fn a_second_welcome_brings_no_extra_status() {
    assert_eq!(feed(&mut connected(), 1.0, welcome()), "[]");
}

#[test]
fn gives_up_connecting_after_15_seconds() {
    let mut session = connecting();
    assert_eq!(feed(&mut session, 14.9, Event::Tick), "[]");
    assert_eq!(feed(&mut session, 15.0, Event::Tick), TIMED_OUT);
}

#[test]
fn retries_when_no_welcome_comes_within_15_seconds() {
    let mut session = connecting();
    feed(&mut session, 2.0, Event::Opened);
    feed(&mut session, 10.0, Event::Heard);
    assert_eq!(feed(&mut session, 16.9, Event::Tick), "[]");
    assert_eq!(feed(&mut session, 17.0, Event::Tick), TIMED_OUT);
    assert!((at(18.0)..=at(18.2)).contains(&session.deadline().unwrap()));
}

#[test]
fn leaves_a_server_that_is_silent_for_50_seconds_but_not_one_that_pings() {
    let mut session = connected();
    feed(&mut session, 20.0, Event::Heard);
    assert_eq!(feed(&mut session, 69.0, Event::Tick), "[SendStatus]");
    assert_eq!(feed(&mut session, 70.0, Event::Tick), TIMED_OUT);
}

#[test]
fn backoff_starts_over_only_after_a_welcomed_session_lasted_10_seconds() {
    for (lasted, shortest, longest) in [(9.0, 1.6, 2.4), (10.0, 1.0, 1.2)] {
        let mut session = connecting();
        assert_eq!(feed(&mut session, 0.0, Event::ConnectFailed { retry_after: None }), "[End(Retry(ConnectFailed))]");
        for event in [Event::Tick, Event::Opened, welcome()] {
            feed(&mut session, 2.0, event);
        }
        assert_eq!(feed(&mut session, 2.0 + lasted, Event::Closed(1012)), "[End(Retry(Closed))]");
        assert!((at(shortest)..=at(longest)).contains(&(session.deadline().unwrap() - at(2.0 + lasted))));
    }
}

#[test]
fn a_fatal_close_stops_that_token_until_a_new_one_comes() {
    for fatal in Fatal::ALL {
        let mut session = connected();
        assert_eq!(feed(&mut session, 1.0, Event::Closed(fatal.close_code())), format!("[End(Stop({fatal:?}))]"));
        for event in [Event::Offered(None), offer("a", 2), Event::Resumed] {
            feed(&mut session, 2.0, event);
            assert_eq!(session.deadline(), None);
        }
        feed(&mut session, 3.0, offer("b", 1));
        assert_eq!(feed(&mut session, 3.0, Event::Tick), "[Connect]");
    }
}

#[test]
fn an_error_message_alone_stops_it_and_the_close_that_follows_is_not_a_second_ending() {
    let mut session = connected();
    assert_eq!(feed(&mut session, 1.0, message(r#"{"type":"error","code":"later"}"#)), "[]");
    let actions = feed(&mut session, 1.0, message(r#"{"type":"error","code":"unpaired"}"#));
    assert_eq!(actions, "[End(Stop(Removed)), Close(1000)]");
    assert_eq!(feed(&mut session, 1.0, Event::Closed(4001)), "[]");
}

#[test]
fn a_fatal_close_that_crosses_our_own_still_counts() {
    let mut session = connected();
    assert_eq!(feed(&mut session, 1.0, offer("a", 2)), "[End(Retry(GpusChanged)), Close(1000)]");
    assert_eq!(feed(&mut session, 1.0, Event::Closed(4002)), "[End(Stop(Replaced))]");
    assert_eq!(session.deadline(), None);
}

#[test]
fn a_verdict_on_the_old_token_does_not_stop_the_new_one() {
    let mut session = connected();
    assert_eq!(feed(&mut session, 1.0, offer("b", 1)), "[Close(1001)]");
    feed(&mut session, 1.0, Event::Closed(4001));
    assert_eq!(feed(&mut session, 1.0, Event::Tick), "[Connect]");
}

#[test]
fn an_oversized_message_or_a_suspend_costs_one_reconnect() {
    assert_eq!(feed(&mut connected(), 1.0, Event::Violated(1009)), "[End(Retry(ProtocolError)), Close(1009)]");
    assert_eq!(feed(&mut connected(), 1.0, Event::Resumed), TIMED_OUT);
}

#[test]
fn every_job_is_declined() {
    assert_eq!(feed(&mut connected(), 1.0, message(r#"{"type":"job","id":7}"#)), "[Decline(RawValue(7))]");
}

fn offer_of(gpus: &[&str]) -> Event {
    let Event::Offered(Some(offer)) = offer("a", gpus.len()) else { unreachable!() };
    Event::Offered(Some(Offer { gpus: gpus.iter().map(ToString::to_string).collect(), ..offer }))
}

#[test]
fn a_gpu_that_leaves_or_returns_is_no_failure_and_reconnects_at_most_once_a_second() {
    let mut session = connected();
    assert_eq!(feed(&mut session, 0.2, offer_of(&["x"])), "[Close(1000)]");
    assert_eq!(session.deadline(), Some(at(1.0)));

    for event in [Event::Tick, Event::Opened, welcome()] {
        feed(&mut session, 1.0, event);
    }
    assert_eq!(feed(&mut session, 7.0, offer_of(&["x", "y"])), "[Close(1000)]");
    assert_eq!(session.deadline(), Some(at(7.0)));
}

#[test]
fn retry_after_is_honoured_up_to_30_seconds_whatever_the_gpus_do() {
    for (asked, waited) in [(7.0, 7.0), (120.0, 30.0)] {
        let mut session = connecting();
        feed(&mut session, 0.0, Event::ConnectFailed { retry_after: Some(at(asked)) });
        assert_eq!(session.deadline(), Some(at(waited)));

        feed(&mut session, 1.0, Event::Offered(None));
        feed(&mut session, 2.0, offer("a", 1));
        assert_eq!(session.deadline(), Some(at(waited)));
    }
}
