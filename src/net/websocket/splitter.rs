//! Rewrites incoming frames as small fragments, and tracks the size of the message that they belong to.
//!
//! tungstenite grows its read buffer to the largest frame that it has seen, and never shrinks it. Given small
//! fragments, it collects a large message in a buffer of its own, which is freed with the message.

use std::collections::VecDeque;
use std::io::Cursor;

use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

use super::Violation;
use meris_core::protocol::close;
use meris_core::protocol::messages::MAX_MESSAGE_BYTES;

/// A multiple of 4, so that a frame's 4-byte mask lines up with each of its fragments.
pub const MAX_FRAGMENT_BYTES: usize = 4 << 10;
/// A message up to this size needs no room in the budget.
const SMALL_MESSAGE_BYTES: usize = 64 << 10;

pub struct Splitter {
    position: Position,
    /// The payload that the current message's frames have announced so far.
    message_bytes: usize,
    room_needed: Option<usize>,
}

/// What the next byte belongs to.
enum Position {
    /// The reply to the upgrade, which ends with an empty line.
    HttpHead {
        is_line_empty: bool,
    },
    /// A frame's header, of which these bytes have come.
    Header(Vec<u8>),
    Payload(Frame),
}

struct Frame {
    header: FrameHeader,
    bytes_left: usize,
    bytes_left_in_fragment: usize,
}

impl Splitter {
    pub fn before_upgrade() -> Self {
        Self { position: Position::HttpHead { is_line_empty: false }, ..Self::after_upgrade() }
    }

    pub fn after_upgrade() -> Self {
        Self { position: Position::Header(Vec::new()), message_bytes: 0, room_needed: None }
    }

    /// The most that the current message can grow to, if it is a large one.
    pub fn room_needed(&self) -> Option<usize> {
        self.room_needed
    }

    /// Moves the start of `input` to `output`, and returns how many bytes it took.
    /// It stops after each header and each fragment, so that the caller can check [`Self::room_needed`].
    pub fn feed(&mut self, input: &[u8], output: &mut VecDeque<u8>) -> Result<usize, Violation> {
        let taken = match &mut self.position {
            Position::HttpHead { .. } => self.copy_http_head(input, output),
            Position::Header(_) => self.read_header(input, output)?,
            Position::Payload(frame) => frame.copy_payload(input, output),
        };
        self.end_frame_if_complete();
        Ok(taken)
    }

    fn copy_http_head(&mut self, input: &[u8], output: &mut VecDeque<u8>) -> usize {
        let mut taken = 0;
        for &byte in input {
            let Position::HttpHead { is_line_empty } = &mut self.position else { break };
            match byte {
                b'\n' if *is_line_empty => self.position = Position::Header(Vec::new()),
                b'\n' => *is_line_empty = true,
                b'\r' => {}
                _ => *is_line_empty = false,
            }
            output.push_back(byte);
            taken += 1;
        }
        taken
    }

    fn read_header(&mut self, input: &[u8], output: &mut VecDeque<u8>) -> Result<usize, Violation> {
        let mut taken = 0;
        for &byte in input {
            let Position::Header(bytes) = &mut self.position else { break };
            bytes.push(byte);
            taken += 1;
            let parsed = FrameHeader::parse(&mut Cursor::new(bytes)).map_err(|_| Violation(close::PROTOCOL_ERROR))?;
            if let Some((header, length)) = parsed {
                self.start_frame(header, length, output)?;
            }
        }
        Ok(taken)
    }

    fn start_frame(&mut self, header: FrameHeader, length: u64, output: &mut VecDeque<u8>) -> Result<(), Violation> {
        let length = usize::try_from(length).unwrap_or(usize::MAX);
        if is_data(&header) {
            self.grow_message(length, header.is_final)?;
        }
        let mut frame = Frame { header, bytes_left: length, bytes_left_in_fragment: 0 };
        frame.start_fragment(frame.header.opcode, output);
        self.position = Position::Payload(frame);
        Ok(())
    }

    fn grow_message(&mut self, length: usize, is_last_frame: bool) -> Result<(), Violation> {
        self.message_bytes = self.message_bytes.saturating_add(length);
        if self.message_bytes > MAX_MESSAGE_BYTES {
            return Err(Violation(close::TOO_BIG));
        }
        if self.message_bytes > SMALL_MESSAGE_BYTES && self.room_needed.is_none() {
            // The room is taken all at once. If it were taken frame by frame, sessions could each hold a part and
            // wait for each other's.
            self.room_needed = Some(if is_last_frame { self.message_bytes } else { MAX_MESSAGE_BYTES });
        }
        Ok(())
    }

    fn end_frame_if_complete(&mut self) {
        let Position::Payload(Frame { header, bytes_left: 0, .. }) = &self.position else { return };
        if is_data(header) && header.is_final {
            self.message_bytes = 0;
            self.room_needed = None;
        }
        self.position = Position::Header(Vec::new());
    }
}

impl Frame {
    fn start_fragment(&mut self, opcode: OpCode, output: &mut VecDeque<u8>) {
        let length = self.bytes_left.min(MAX_FRAGMENT_BYTES);
        let is_final = self.header.is_final && length == self.bytes_left;
        let header = FrameHeader { is_final, opcode, ..self.header };
        header.format(length as u64, output).expect("writing to memory can't fail");
        self.bytes_left_in_fragment = length;
    }

    fn copy_payload(&mut self, input: &[u8], output: &mut VecDeque<u8>) -> usize {
        if self.bytes_left_in_fragment == 0 {
            self.start_fragment(OpCode::Data(Data::Continue), output);
        }
        let taken = input.len().min(self.bytes_left_in_fragment);
        output.extend(&input[..taken]);
        self.bytes_left -= taken;
        self.bytes_left_in_fragment -= taken;
        taken
    }
}

/// Pings, pongs and close frames may come between a message's frames, and are no part of it.
fn is_data(header: &FrameHeader) -> bool {
    matches!(header.opcode, OpCode::Data(_))
}
