//! Both ends of a board's serial line. A design for a board has one input and one output.

use crate::error::{At, Error, Result};
use crate::hardware::Hardware;
use hw::board::protocol::{self, COUNT, COUNTED_FRAMES, ESCAPE, FILLER, NUMBER_BYTES};
use hw::board::{BAUD, Board, Link};
use hw::circuit::Module;
use hw::design::Design;
use serial2::SerialPort;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A reply that is lost or damaged is asked for again.
const ATTEMPTS: usize = 3;
/// Allowed for USB and the operating system, on top of the design's own time.
const SLACK: Duration = Duration::from_secs(2);
/// An FTDI chip holds a short reply back for 16 ms, in which the line carries this many bytes.
const BYTES_HELD: usize = 1600;
/// The replies to a batch wait in the operating system's buffer, which may be no larger than this.
const MOST_REPLY_BYTES: usize = 2048;
const MOST_BATCH_FRAMES: usize = 64;
const CHECKSUM_BYTES: usize = 2;

impl Hardware {
    /// `design`, which is this hardware's, behind the board's UART bridge.
    pub fn board_top(&self, design: &Design, board: &Board) -> Module {
        let (input, period) = (&self.streams.inputs[0], board.clock(self.clock_mhz).period());
        let (beat_bytes, frame_bytes) = (input.lanes * input.element_bytes(), input.frame_bytes());
        let link = Link { period, beat_bytes, frame_bytes, signature: self.signature };
        design.placement.apply(hw::board::top(&format!("{}_uart_top", design.name), &design.elaborate(), &link))
    }

    /// The bytes that pass on the line while the board works on a frame and replies, with a margin.
    fn answer_bytes(&self) -> usize {
        let cycles = self.latency_cycles + self.cycles_per_frame + 3 * self.streams.inputs[0].frame_bytes();
        let working = cycles as f64 / (1e6 * self.clock_mhz) * f64::from(BAUD) / 10.0;
        (1.1 * (working + (self.streams.outputs[0].frame_bytes() + CHECKSUM_BYTES) as f64)) as usize + 4
    }
}

pub struct Connection<'a> {
    port: SerialPort,
    path: PathBuf,
    hardware: &'a Hardware,
}

impl<'a> Connection<'a> {
    /// Also sends the weights, if they are loadable.
    pub fn open(path: &Path, hardware: &'a Hardware) -> Result<Self> {
        let mut port = SerialPort::open(path, BAUD)
            .map_err(|error| Error::input(format!("{} does not open as a serial port: {error}", path.display())))?;
        let bytes = 2 * hardware.streams.inputs[0].frame_bytes() + 2 * COUNTED_FRAMES * hardware.answer_bytes();
        let timeout = SLACK + Duration::from_secs_f64(10.0 * bytes as f64 / f64::from(BAUD));
        port.set_read_timeout(timeout).and_then(|()| port.set_write_timeout(timeout)).at(path)?;
        let connection = Self { port, path: path.into(), hardware };
        if hardware.weights.is_some() {
            let is_taken =
                |number: &[u8]| if number == [0; NUMBER_BYTES] { Ok(()) } else { Err("refused the weights") };
            connection.ask(&protocol::load(&hardware.weight_image), &[], NUMBER_BYTES, is_taken)?;
        }
        Ok(connection)
    }

    /// Sends a request, and returns as many bytes of the reply as come in time.
    fn transfer(&self, request: &[u8], length: usize) -> Result<Vec<u8>> {
        self.port.discard_input_buffer().and_then(|()| self.port.write_all(request)).at(&self.path)?;
        let (mut reply, mut filled) = (vec![0; length], 0);
        while filled < length {
            match self.port.read(&mut reply[filled..]) {
                Ok(0) => break,
                Err(error) if error.kind() == ErrorKind::TimedOut => break,
                count => filled += count.at(&self.path)?,
            }
        }
        reply.truncate(filled);
        Ok(reply)
    }

    /// The `length` bytes of the reply to `frame`, if it is whole.
    fn checked<'r>(&self, frame: &[u8], reply: &'r [u8], length: usize) -> std::result::Result<&'r [u8], &'static str> {
        match reply.split_at_checked(length).filter(|(_, checksum)| checksum.len() == CHECKSUM_BYTES) {
            None => Err("gave no whole reply"),
            Some((values, checksum)) if checksum == protocol::checksum(self.hardware.signature, frame, values) => {
                Ok(values)
            }
            Some(_) => Err("replied with a wrong checksum"),
        }
    }

    /// Repeats a request until its reply is whole, and passes `check`. `frame` is what it holds, if anything.
    fn ask(
        &self,
        request: &[u8],
        frame: &[u8],
        length: usize,
        check: fn(&[u8]) -> std::result::Result<(), &'static str>,
    ) -> Result<Vec<u8>> {
        let mut fault = "";
        for _ in 0..ATTEMPTS {
            let reply = self.transfer(request, length + CHECKSUM_BYTES)?;
            match self.checked(frame, &reply, length).and_then(|values| check(values).map(|()| values)) {
                Ok(values) => return Ok(values.to_vec()),
                Err(cause) => fault = cause,
            }
        }
        Err(Error::failed(format!("the board on {} {fault}, {ATTEMPTS} times", self.path.display()))
            .help("load this build's bitstream; an iCEBreaker's UART is the second of its two ports"))
    }

    /// How many frames [`Self::exchange`] should be given at a time.
    pub fn batch_frames(&self) -> usize {
        let most = MOST_REPLY_BYTES / (self.hardware.streams.outputs[0].frame_bytes() + CHECKSUM_BYTES);
        if self.hardware.answer_bytes() > BYTES_HELD { 1 } else { most.clamp(1, MOST_BATCH_FRAMES) }
    }

    /// Each frame's output codes. The host waits only for the last reply: between requests, it sends filler for as long
    /// as the board needs. A frame whose reply is wrong then goes again by itself.
    pub fn exchange(&self, frames: &[Vec<i32>]) -> Result<Vec<Vec<i32>>> {
        let (input, output) = (&self.hardware.streams.inputs[0], &self.hardware.streams.outputs[0]);
        let bytes = |code: &i32| code.to_le_bytes().into_iter().take(input.element_bytes());
        let frames = Vec::from_iter(frames.iter().map(|codes| Vec::from_iter(codes.iter().flat_map(bytes))));
        let requests = Vec::from_iter(frames.iter().map(|frame| protocol::request(frame)));
        let (length, filler) = (output.frame_bytes(), vec![FILLER; self.hardware.answer_bytes()]);
        let replies = self.transfer(&requests.join(&filler[..]), frames.len() * (length + CHECKSUM_BYTES))?;
        let replies = replies.chunks(length + CHECKSUM_BYTES).chain(std::iter::repeat(&[][..]));
        let codes = |((frame, request), reply): ((&Vec<u8>, &Vec<u8>), &[u8])| {
            let values = match self.checked(frame, reply, length) {
                Ok(values) => values.to_vec(),
                Err(fault) if self.hardware.settings.is_continuous() => {
                    return Err(Error::failed(format!("the board on {} {fault}", self.path.display())).help(
                        "a frame sent again would enter the signal's history twice; reset the board, and start anew",
                    ));
                }
                Err(_) => self.ask(request, frame, length, |_| Ok(()))?,
            };
            Ok(values.chunks(output.element_bytes()).map(|bytes| code(bytes, output.signed)).collect())
        };
        frames.iter().zip(&requests).zip(replies).map(codes).collect()
    }

    /// The board's own count of the cycles in a frame, at full rate.
    pub fn cycles_per_frame(&self) -> Result<f64> {
        let cycles = code(&self.ask(&[ESCAPE, COUNT], &[], NUMBER_BYTES, |_| Ok(()))?, false) as u32;
        Ok(f64::from(cycles) / COUNTED_FRAMES as f64)
    }
}

fn code(bytes: &[u8], signed: bool) -> i32 {
    let top = bytes[bytes.len() - 1];
    let sign = if signed && top >= 0x80 { -1 } else { 0 };
    bytes.iter().rev().fold(sign, |high, &low| high << 8 | i32::from(low))
}
