//! What every kind of block supplies, and what the rest of Systole makes of it.

use super::price::{MultiplierUse, Prices};
use super::rule::{Invalid, equals, positive};
use super::{Block, Flow, Pace, Stream, input_port};
use crate::circuit::{Builder, Net, Pipeline, Range};

/// A block is plain data. All but [`Self::candidates`] assume that it passes [`Block::check`].
pub trait Contract {
    /// The block's name in the Verilog, and what it does.
    fn title(&self) -> (&'static str, &'static str);

    /// Its rules, beyond those that every stream keeps.
    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid>;

    fn output(&self, inputs: &[Stream]) -> Stream;

    /// When it reads and writes.
    fn pace(&self, inputs: &[Stream]) -> Pace;

    /// Its logic. The output's `valid` has the cycle in which a step's beat can leave, from that step's start.
    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b>;

    /// The blocks of this kind that compute the same within the goal's cycles, each with its price. The inputs come
    /// with the lanes that their senders give them, and the planner adds gearboxes for those that a candidate wants.
    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>>;

    fn takes_several_inputs(&self) -> bool {
        false
    }

    /// Whether an input's beat may hold more than one pixel.
    fn takes_several_pixels(&self) -> bool {
        false
    }

    /// The sizes that the schedule sets.
    fn storage(&mut self) -> Storage<'_> {
        Storage::default()
    }

    /// Puts so many of its multipliers in DSP blocks: a whole number of the candidate's batches.
    fn set_dsp_blocks(&mut self, _count: usize) {}

    /// For a block that is slow to describe: a small one with the same ports and memories, and an estimate of what that
    /// leaves out. The planner searches with these, and then describes the design that it chose.
    fn stand_in(&self, _inputs: &[Stream], _pipeline: Pipeline) -> Option<(Block, Logic)> {
        None
    }

    /// How it is built, in a few words for reports, if there is a choice.
    fn method(&self) -> Option<String> {
        None
    }
}

/// An estimate of what part of a block takes.
#[derive(Clone, Copy, Debug)]
pub struct Logic {
    pub logic_cells: usize,
    pub flip_flops: usize,
}

/// In beats.
#[derive(Default)]
pub struct Storage<'a> {
    /// The input that the block's line buffer holds.
    pub buffer: Option<&'a mut usize>,
    /// The output that may be under way.
    pub queue: Option<&'a mut usize>,
}

/// What the planner asks of a layer.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    /// The most cycles that a frame may take.
    pub cycles: usize,
    pub prices: Prices,
    /// Holds zero and each of the layer's weights. This and `sums` are worked out once, for all the goals that are tried.
    pub weights: Range,
    /// Holds the layer's sums before they are requantised.
    pub sums: Range,
    /// The [signed digits](super::digit_count) of the weights.
    pub digits: usize,
}

impl Goal {
    /// Whether a frame of `stream` passes in time on so many lanes.
    pub fn allows(self, stream: Stream, lanes: usize) -> bool {
        Stream { lanes, ..stream }.beats() <= self.cycles
    }
}

/// One way to size a block.
pub struct Candidate<'a> {
    /// The lanes that each input must have.
    pub lanes: usize,
    /// The price of all but its multipliers, in logic cells.
    pub cells: f64,
    pub multipliers: MultiplierUse,
    /// Whether it leaves its input waiting for some cycles after each beat.
    pub pauses_input: bool,
    /// Makes the block. Only the chosen candidate is made, since a block may hold many weights.
    pub build: Box<dyn Fn() -> Block + 'a>,
}

impl<'a> Candidate<'a> {
    /// One with no multipliers.
    pub fn new<T: Into<Block>>(lanes: usize, cells: f64, build: impl Fn() -> T + 'a) -> Self {
        let build = Box::new(move || build().into());
        Self { lanes, cells, multipliers: MultiplierUse::default(), pauses_input: false, build }
    }

    /// For a block that has nothing to choose: itself, on the first of `lanes` if there is any.
    pub fn only<T: Clone + Into<Block>>(block: &'a T, lanes: impl IntoIterator<Item = usize>) -> Vec<Self> {
        Vec::from_iter(lanes.into_iter().next().map(|lanes| Self::new(lanes, 0.0, || block.clone())))
    }
}

impl Block {
    /// Whether the block can be built for these inputs.
    pub fn check(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        let check = || {
            positive([("the number of inputs", inputs.len())])?;
            if !self.takes_several_inputs() {
                equals("the number of inputs", inputs.len(), 1)?;
            }
            for input in inputs {
                input.check()?;
                if !self.takes_several_pixels() {
                    equals("the pixels in a beat", input.pixels_per_beat(), 1)?;
                }
            }
            self.rules(inputs)
        };
        check().map_err(|invalid| invalid.within(self.title().0))
    }

    /// The cycles from a step of a job until its beat can leave, read off the block's circuit.
    pub fn latency(&self, inputs: &[Stream], pipeline: Pipeline) -> usize {
        Builder::outline(pipeline, |b| {
            let flows: Vec<_> = inputs.iter().map(|&stream| Flow::outside(b, stream)).collect();
            self.circuit(inputs, &flows).valid.cycle()
        })
    }

    /// Describes the block as a module, whose instance is named with `number`.
    pub fn describe<'b>(&self, number: usize, streams: &[Stream], flows: &[Flow<'b>]) -> Flow<'b> {
        if let Self::Reshape(_) = self {
            return flows[0].clone();
        }
        let ((kind, doc), output) = (self.title(), self.output(streams));
        flows[0].valid.builder().module(&format!("{kind}_{number}"), kind, doc, || {
            let inputs: Vec<_> = flows.iter().enumerate().map(|(at, flow)| flow.enter(&input_port(at), None)).collect();
            let Flow { data, valid, ready } = self.circuit(streams, &inputs);
            let data = data.into_iter().map(Net::untimed).collect();
            Flow { data, valid: valid.untimed(), ready }.with_range(output.range).leave(None)
        })
    }
}
