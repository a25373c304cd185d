//! What a simulation found.

use serde::{Deserialize, Serialize};
use std::fmt;

/// Timing, activity and peaks are those of one run of frames. They do not depend on the frames' values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub frames: usize,
    /// The frames in which any layer or the output differed, or that never came out.
    pub mismatches: usize,
    /// In the earliest frame that has one, the fault nearest the input.
    pub fault: Option<Fault>,
    /// Over all runs.
    pub cycles: u64,
    /// From one frame's last output beat to the next one's, over the middle half of a run.
    pub cycles_per_frame: f64,
    /// From the first input beat to that frame's last output beat.
    pub latency_cycles: u64,
    pub layers: Vec<Activity>,
    pub fifos: Vec<FifoPeak>,
}

impl Outcome {
    pub(super) fn followed_by(mut self, later: Self) -> Self {
        self.frames += later.frames;
        self.mismatches += later.mismatches;
        self.fault = self.fault.or(later.fault);
        self.cycles += later.cycles;
        self
    }
}

/// How a layer spends the cycles of a frame, over the middle half of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    pub layer: String,
    pub busy: f64,
    /// Waiting for input.
    pub starved: f64,
    /// Waiting for room for its output.
    pub blocked: f64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FifoPeak {
    /// The names of the instances that lead to it, joined by dots. The first is its layer's.
    pub path: String,
    pub depth: usize,
    /// The most beats that it held or had promised room for.
    pub peak: usize,
}

/// Where a fault shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Layer(String),
    /// One of the design's own, such as `m_axis`.
    Port(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub place: Place,
    pub frame: usize,
    /// Within the frame's run.
    pub cycle: u64,
    pub problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    Differs {
        element: usize,
        expected: i64,
        found: i64,
    },
    Hangs,
    ExtraBeat,
    /// Such as `tlast`.
    Misplaced(&'static str),
    /// `tready` was low for a source that cannot wait.
    HoldsBack,
    /// `tvalid` fell before `tready` rose.
    Withdrawn,
    /// `frame_error` or `weights_error` rose with no cause.
    FalseAlarm,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Layer(layer) => write!(f, "layer {layer}")?,
            Place::Port(port) => write!(f, "port {port}")?,
        }
        write!(f, ", frame {}, cycle {}: ", self.frame, self.cycle)?;
        match self.problem {
            Problem::Differs { element, expected, found } => {
                write!(f, "element {element} is {found}, and the reference gives {expected}")
            }
            Problem::Hangs => write!(f, "its output stops"),
            Problem::ExtraBeat => write!(f, "it sends more beats than its frames have"),
            Problem::Misplaced(marker) => write!(f, "{marker} is misplaced"),
            Problem::HoldsBack => write!(f, "it holds the video source back"),
            Problem::Withdrawn => write!(f, "tvalid falls before its beat is taken"),
            Problem::FalseAlarm => write!(f, "it rises, though all that was sent is whole"),
        }
    }
}
