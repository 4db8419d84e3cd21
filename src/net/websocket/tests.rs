//! A real [`Socket`] on a pipe in memory, with a made-up clock. The test is the server.

use tokio::io::{AsyncReadExt, DuplexStream, duplex};
use tokio::time::sleep;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use super::*;
use meris_core::testing::at;

// A frame's first byte. With `LAST` it ends its message.
const MORE: u8 = 0x00;
const TEXT: u8 = 0x01;
const CLOSE: u8 = 0x08;
const PING: u8 = 0x09;
const LAST: u8 = 0x80;

fn header(first_byte: u8, length: usize) -> Vec<u8> {
    match length {
        ..126 => vec![first_byte, length as u8],
        126..65_536 => [&[first_byte, 126][..], &(length as u16).to_be_bytes()].concat(),
        _ => [&[first_byte, 127][..], &(length as u64).to_be_bytes()].concat(),
    }
}

fn frame(first_byte: u8, payload: &[u8]) -> Vec<u8> {
    [&header(first_byte, payload.len()), payload].concat()
}

fn new_budget() -> &'static Budget {
    Box::leak(Box::new(Budget::new()))
}

async fn connect(budget: &'static Budget, pipe_bytes: usize) -> (Socket, DuplexStream) {
    let (client, server) = duplex(pipe_bytes);
    (Socket::after_upgrade(Box::new(client), Role::Client, budget).await, server)
}

/// A session that has been sent `bytes`, and has read what it could of them.
async fn session_reading(budget: &'static Budget, bytes: &[u8]) -> (Socket, DuplexStream) {
    let (mut socket, mut server) = connect(budget, 1 << 20).await;
    server.write_all(bytes).await.unwrap();
    assert!(timeout(at(0.01), socket.receive()).await.is_err(), "the message is not complete, or has no room");
    (socket, server)
}

/// Two sessions that have started on the largest message, and a third whose message has no room beside them.
async fn two_holding_and_one_waiting() -> [(Socket, DuplexStream); 3] {
    let budget = new_budget();
    let largest = header(TEXT | LAST, MAX_MESSAGE_BYTES);
    let in_fragments = [frame(TEXT, &[b'x'; 100_000]), frame(MORE | LAST, b"!")].concat();
    [
        session_reading(budget, &largest).await,
        session_reading(budget, &largest).await,
        session_reading(budget, &in_fragments).await,
    ]
}

async fn next_message(socket: &mut Socket) -> Incoming {
    loop {
        match socket.receive().await {
            Incoming::Control => {}
            other => return other,
        }
    }
}

#[tokio::test(start_paused = true)]
async fn messages_arrive_whole_however_they_are_framed_and_delivered() {
    let mut random = fastrand::Rng::with_seed(1);
    for characters in [0, 1, 42, 1365, 1366, 4096, 30_000] {
        // Three bytes a character, so that fragments end inside some.
        let text = "€".repeat(characters);
        let (start, end) = text.as_bytes().split_at(random.usize(..=text.len()));
        let whole = frame(TEXT | LAST, text.as_bytes());
        let bytes = [whole, frame(TEXT, start), frame(MORE, end), frame(PING | LAST, b""), frame(MORE | LAST, b"")];
        for pipe_bytes in [7, 1 << 20] {
            let (mut socket, mut server) = connect(new_budget(), pipe_bytes).await;
            let read_both = async { [next_message(&mut socket).await, next_message(&mut socket).await] };
            let bytes = bytes.concat();
            let (written, messages) = tokio::join!(server.write_all(&bytes), read_both);
            written.unwrap();
            assert!(messages.iter().all(|message| *message == Incoming::Text(text.as_str().into())), "{characters}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_servers_end_unmasks_a_message_that_was_split() {
    let (client, server) = duplex(1 << 20);
    let mut client = Socket::after_upgrade(Box::new(client), Role::Client, new_budget()).await;
    let mut server = Socket::accepted(Box::new(server)).await;
    let text = "0123456789".repeat(1001);
    assert!(client.send(text.as_str()).await);
    assert_eq!(server.receive().await, Incoming::Text(text.into()));
}

#[tokio::test(start_paused = true)]
async fn a_frame_that_comes_with_the_upgrades_reply_is_received() {
    let (client, mut server) = duplex(1 << 20);
    let text = "x".repeat(10_000);
    let answer = async {
        let mut request = [0; 1024];
        let length = server.read(&mut request).await.unwrap();
        let request = str::from_utf8(&request[..length]).unwrap();
        let key = request.lines().find_map(|line| line.strip_prefix("Sec-WebSocket-Key: ")).unwrap();
        let head = format!(
            "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: {}\r\n\r\n",
            derive_accept_key(key.as_bytes())
        );
        server.write_all(&[head.into_bytes(), frame(TEXT | LAST, text.as_bytes())].concat()).await.unwrap();
    };
    let address = Server::try_from("http://127.0.0.1:9".to_owned()).unwrap();
    let (socket, ()) = tokio::join!(Socket::upgrade(&address, Box::new(client)), answer);
    assert_eq!(socket.unwrap().receive().await, Incoming::Text(text.into()));
}

#[tokio::test(start_paused = true)]
async fn a_refused_upgrade_says_how_long_to_wait() {
    let (client, mut server) = duplex(1 << 20);
    server.write_all(b"HTTP/1.1 429 Busy\r\nRetry-After: 120\r\n\r\nlater").await.unwrap();
    let address = Server::try_from("http://127.0.0.1:9".to_owned()).unwrap();
    let error = Socket::upgrade(&address, Box::new(client)).await.err().unwrap();
    assert_eq!(error.retry_after(), Some(at(120.0)));
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_bad_frame_has_its_close_code() {
    let cases = [
        (frame(TEXT | LAST, b"\xff"), close::INVALID_DATA),
        ([frame(TEXT, b"a"), frame(MORE | LAST, b"\xe2\x82")].concat(), close::INVALID_DATA),
        (frame(CLOSE | LAST, b"\x03\xe8\xff"), close::INVALID_DATA),
        (header(TEXT | LAST, MAX_MESSAGE_BYTES + 1), close::TOO_BIG),
        (header(TEXT | LAST, usize::MAX), close::TOO_BIG),
        ([frame(TEXT, b"a"), header(MORE | LAST, MAX_MESSAGE_BYTES)].concat(), close::TOO_BIG),
        (frame(0x03 | LAST, b""), close::PROTOCOL_ERROR),
        (frame(MORE | LAST, b"a"), close::PROTOCOL_ERROR),
        (frame(PING | LAST, &[0; 10_000]), close::PROTOCOL_ERROR),
    ];
    for (bytes, code) in cases {
        let (mut socket, mut server) = connect(new_budget(), 1 << 20).await;
        server.write_all(&bytes).await.unwrap();
        assert_eq!(socket.receive().await, Incoming::Violation(code), "{:?}", &bytes[..2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_message_is_given_up_within_4_seconds_when_another_waits_for_its_room() {
    let [(mut stalled, _server), _other, (mut waiting, _its_server)] = two_holding_and_one_waiting().await;
    assert_eq!(timeout(at(4.0), stalled.receive()).await, Ok(Incoming::Violation(close::TOO_BIG)));
    drop(stalled);
    assert!(matches!(waiting.receive().await, Incoming::Text(text) if text.len() == 100_001));
}

#[tokio::test(start_paused = true)]
async fn a_trickle_keeps_its_room_for_20_seconds_when_another_waits() {
    let [(mut slow, mut server), _other, _waiting] = two_holding_and_one_waiting().await;
    for _ in 0..19 {
        server.write_all(b"x").await.unwrap();
        assert!(timeout(at(1.0), slow.receive()).await.is_err());
    }
    assert_eq!(timeout(at(1.5), slow.receive()).await, Ok(Incoming::Violation(close::TOO_BIG)));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_message_that_is_in_nobodys_way_is_waited_for() {
    let budget = new_budget();
    let (mut stalled, mut server) = session_reading(budget, &frame(TEXT, &[b'x'; 100_000])).await;
    let _also_stalled = session_reading(budget, &header(TEXT | LAST, MAX_MESSAGE_BYTES)).await;

    // Together these are more than the room that is left, so each must give its room back.
    let (mut other, mut other_server) = connect(budget, 2 << 20).await;
    for _ in 0..5 {
        other_server.write_all(&frame(TEXT | LAST, &vec![b'x'; 1 << 20])).await.unwrap();
        assert!(matches!(timeout(at(1.0), other.receive()).await, Ok(Incoming::Text(_))));
    }

    assert!(timeout(at(60.0), stalled.receive()).await.is_err());
    server.write_all(&frame(MORE | LAST, b"!")).await.unwrap();
    assert!(matches!(stalled.receive().await, Incoming::Text(text) if text.len() == 100_001));
}

#[tokio::test(start_paused = true)]
async fn pongs_for_a_server_that_does_not_read_are_bounded_and_sending_works_once_it_does() {
    let (mut socket, mut server) = connect(new_budget(), 1024).await;
    for _ in 0..5000 {
        server.write_all(&frame(PING | LAST, &[0; 125])).await.unwrap();
        assert_eq!(socket.receive().await, Incoming::Control);
    }

    let mut received = Vec::new();
    let send_and_hang_up = async move { socket.send("a status".repeat(100)).await };
    let (was_sent, _) = tokio::join!(send_and_hang_up, server.read_to_end(&mut received));
    assert!(was_sent);
    assert!(received.len() < MAX_UNSENT_BYTES + 4096, "{} bytes were queued", received.len());
}

#[tokio::test(start_paused = true)]
async fn a_send_that_was_dropped_midway_is_finished_before_the_close_frame() {
    let (mut socket, server) = connect(new_budget(), 64).await;
    let text = "x".repeat(1000);
    assert!(timeout(at(1.0), socket.send(text.as_str())).await.is_err());

    let mut server = Socket::accepted(Box::new(server)).await;
    let read_both = async { [server.receive().await, server.receive().await] };
    let (_, received) = tokio::join!(socket.close(close::GOING_AWAY), read_both);
    assert_eq!(received, [Incoming::Text(text.into()), Incoming::Closed(close::GOING_AWAY)]);
}

#[tokio::test(start_paused = true)]
async fn the_close_code_of_a_server_that_does_not_read_is_still_found() {
    let (mut socket, mut server) = connect(new_budget(), 64).await;
    assert!(!socket.send("x".repeat(1000)).await);
    let close_later = async {
        sleep(at(0.1)).await;
        server.write_all(&frame(CLOSE | LAST, &4001_u16.to_be_bytes())).await.unwrap();
    };
    let (code, ()) = tokio::join!(socket.close(close::GOING_AWAY), close_later);
    assert_eq!(code, Some(4001));
}
