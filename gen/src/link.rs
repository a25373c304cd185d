//! Both ends of a board's serial line. A design for a board has one input and one output.

use crate::error::{At, Error, Result};
use crate::hardware::Hardware;
use hw::board::{BAUD, Board, Link, protocol};
use hw::circuit::Module;
use hw::design::Design;
use serial2::SerialPort;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A reply that is lost or damaged is asked for again.
const ATTEMPTS: usize = 3;
/// Allowed for USB and the operating system, on top of the frame's own time.
const SLACK: Duration = Duration::from_secs(2);

impl Hardware {
    /// `design`, which is this hardware's, behind the board's UART bridge.
    pub fn board_top(&self, design: &Design, board: &Board) -> Module {
        let input = &self.streams.inputs[0];
        let (beat_bytes, frame_bytes) = (input.lanes * input.element_bytes(), input.frame_bytes());
        let link = Link { period: board.period(), beat_bytes, frame_bytes, signature: self.signature };
        design.placement.apply(hw::board::top(&format!("{}_uart_top", design.name), &design.elaborate(), &link))
    }
}

pub struct Connection<'a> {
    port: SerialPort,
    path: PathBuf,
    hardware: &'a Hardware,
}

impl<'a> Connection<'a> {
    pub fn open(path: &Path, hardware: &'a Hardware) -> Result<Self> {
        let mut port = SerialPort::open(path, BAUD)
            .map_err(|error| Error::input(format!("{} does not open as a serial port: {error}", path.display())))?;
        let bits = 20 * hardware.streams.inputs[0].frame_bytes();
        let seconds = bits as f64 / f64::from(BAUD) + hardware.latency_cycles as f64 / (1e6 * hardware.clock_mhz);
        let timeout = SLACK + Duration::from_secs_f64(2.0 * seconds);
        port.set_read_timeout(timeout).and_then(|()| port.set_write_timeout(timeout)).at(path)?;
        Ok(Self { port, path: path.into(), hardware })
    }

    /// One frame's output codes.
    pub fn exchange(&self, codes: &[i32]) -> Result<Vec<i32>> {
        let Hardware { streams, signature, .. } = self.hardware;
        let (input, output) = (&streams.inputs[0], &streams.outputs[0]);
        let frame: Vec<u8> =
            codes.iter().flat_map(|code| code.to_le_bytes().into_iter().take(input.element_bytes())).collect();
        let (mut reply, mut fault) = (vec![0; output.frame_bytes() + 2], "");
        for _ in 0..ATTEMPTS {
            self.port
                .discard_input_buffer()
                .and_then(|()| self.port.write_all(&protocol::request(&frame)))
                .at(&self.path)?;
            match self.port.read_exact(&mut reply) {
                Err(error) if error.kind() == ErrorKind::TimedOut => fault = "gave no whole reply",
                outcome => {
                    outcome.at(&self.path)?;
                    let (values, checksum) = reply.split_at(reply.len() - 2);
                    if checksum == protocol::checksum(*signature, &frame, values) {
                        return Ok(values
                            .chunks(output.element_bytes())
                            .map(|bytes| code(bytes, output.signed))
                            .collect());
                    }
                    fault = "replied with a wrong checksum";
                }
            }
        }
        Err(Error::failed(format!("the board on {} {fault}, {ATTEMPTS} times", self.path.display()))
            .help("load this build's bitstream; an iCEBreaker's UART is the second of its two ports"))
    }
}

fn code(bytes: &[u8], signed: bool) -> i32 {
    let top = bytes[bytes.len() - 1];
    let sign = if signed && top >= 0x80 { -1 } else { 0 };
    bytes.iter().rev().fold(sign, |high, &low| high << 8 | i32::from(low))
}
