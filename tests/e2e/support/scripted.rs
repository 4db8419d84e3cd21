//! A far end that does what the sandbox never would.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use super::PATIENCE;

pub const CODE: &str = "TEST-C0DE";

/// The test takes each connection and answers it by hand.
pub struct Server {
    pub url: String,
    connections: Receiver<TcpStream>,
}

pub struct Request {
    stream: TcpStream,
    pub body: Value,
}

pub struct Session(pub WebSocket<TcpStream>);

impl Server {
    pub fn start() -> Self {
        let (listener, (sender, connections)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let url = format!("http://{}", listener.local_addr().unwrap());
        thread::spawn(move || listener.incoming().flatten().try_for_each(|stream| sender.send(stream)));
        Self { url, connections }
    }

    #[track_caller]
    fn accept(&self) -> TcpStream {
        let stream = self.connections.recv_timeout(PATIENCE).expect("a connection comes");
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    #[track_caller]
    pub fn request(&self) -> Request {
        Request::read(self.accept())
    }

    pub fn requests(self) -> impl Iterator<Item = Request> {
        self.connections.into_iter().map(Request::read)
    }

    #[track_caller]
    pub fn session(&self) -> Session {
        Session(tungstenite::accept(self.accept()).unwrap())
    }

    /// A session that has been welcomed and has sent its first status.
    #[track_caller]
    pub fn welcome(&self) -> Session {
        let mut session = self.session();
        assert_eq!(session.receive().unwrap()["type"], "hello");
        session.send(json!({"type": "welcome", "workerId": "w-1", "name": "rig", "config": {}}));
        assert_eq!(session.receive().unwrap()["type"], "status");
        session
    }
}

impl Request {
    fn read(stream: TcpStream) -> Self {
        let mut reader = BufReader::new(stream);
        let head = (&mut reader).lines().map(|line| line.unwrap().to_lowercase()).take_while(|line| !line.is_empty());
        let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse::<usize>().ok()).sum();
        let mut body = vec![0; length];
        reader.read_exact(&mut body).unwrap();
        Self { stream: reader.into_inner(), body: serde_json::from_slice(&body).unwrap_or_default() }
    }

    /// `head` is the status, and any header lines.
    pub fn reply(mut self, head: &str, body: &str) {
        // The agent may hang up on a reply that it has seen enough of.
        let _ = self
            .stream
            .write_all(format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
    }

    pub fn issue(self, token: &str) {
        let body = json!({"token": token, "workerId": "w-1", "name": self.body["name"]});
        self.reply("200 OK", &body.to_string());
    }

    pub fn reply_without_end(mut self) {
        self.stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        while self.stream.write_all(&[b' '; 4096]).is_ok() {}
    }
}

impl Session {
    pub fn send(&mut self, message: impl ToString) {
        self.0.send(Message::text(message.to_string())).unwrap();
    }

    /// The next message, or the close code.
    pub fn receive(&mut self) -> Result<Value, u16> {
        match self.0.read().unwrap() {
            Message::Text(text) => Ok(serde_json::from_str(&text).unwrap()),
            Message::Close(frame) => {
                let _ = self.0.flush();
                Err(frame.unwrap().code.into())
            }
            _ => self.receive(),
        }
    }

    /// What comes next, statuses aside.
    pub fn answer(&mut self) -> Result<Value, u16> {
        self.receive().and_then(|message| if message["type"] == "status" { self.answer() } else { Ok(message) })
    }
}
