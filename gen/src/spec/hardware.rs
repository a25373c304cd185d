//! The rules of a spec's `hardware` section.

use super::file::{HardwareSettings, LayerHardware, OutputKind, StreamKind, WeightKind};
use super::key::{Key, Mistake};
use hw::board::{BOARDS, Board};
use hw::cost::Resources;
use hw::design::{BlockShape, Fabric, Family};
use hw::target::{TARGETS, Target};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_MULTIPLIERS: usize = 65_536;

const MAX_PORT_BITS: usize = 4096;

/// The most of any one resource in a chip.
const MAX_CAPACITY: usize = 100_000_000;

/// A chip that Systole does not know, from its data sheet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Chip {
    /// Its LUTs.
    pub logic_cells: usize,
    /// By default, one for each LUT.
    pub flip_flops: Option<usize>,
    pub dsp_blocks: usize,
    pub block_rams: usize,
    /// 4 by default.
    pub lut_inputs: Option<usize>,
    /// Whether LUTs can serve as small RAMs; true by default.
    pub lut_ram: Option<bool>,
    /// The signed bits of a DSP block's two factors; [18, 18] by default.
    pub multiplier_bits: Option<[u32; 2]>,
    pub block_ram: BlockRam,
}

/// A block RAM's widest shape. The others each have twice the words and half the bits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BlockRam {
    pub words: usize,
    pub bits: usize,
    /// The bits of its narrowest shape; 1 by default.
    pub narrowest_bits: Option<usize>,
}

impl Chip {
    fn target(self) -> Target {
        let (Self { logic_cells, dsp_blocks, block_rams, .. }, BlockRam { words, bits, narrowest_bits }) =
            (self, self.block_ram);
        let [first, second] = self.multiplier_bits.unwrap_or([18, 18]);
        let fabric = Fabric {
            lut_inputs: self.lut_inputs.unwrap_or(4),
            has_lut_ram: self.lut_ram.unwrap_or(true),
            narrow_factor_bits: first.min(second),
            wide_factor_bits: first.max(second),
            has_unsigned_dsp: false,
            widest_ram: BlockShape { words, bits },
            narrowest_ram_bits: narrowest_bits.unwrap_or(1),
        };
        let capacity =
            Resources { logic_cells, flip_flops: self.flip_flops.unwrap_or(logic_cells), dsp_blocks, block_rams };
        Target {
            name: "the described chip",
            family: Family::Described(fabric),
            capacity,
            nextpnr: &[],
            clock_pin: None,
        }
    }

    fn check(self, key: &Key) -> Result<(), Mistake> {
        let Target { family, capacity, .. } = self.target();
        let fabric = family.fabric();
        let numbers = [
            ("logic_cells", capacity.logic_cells, 1..=MAX_CAPACITY),
            ("flip_flops", capacity.flip_flops, 1..=MAX_CAPACITY),
            ("dsp_blocks", capacity.dsp_blocks, 0..=MAX_CAPACITY),
            ("block_rams", capacity.block_rams, 0..=MAX_CAPACITY),
            ("lut_inputs", fabric.lut_inputs, 3..=8),
            ("multiplier_bits", fabric.narrow_factor_bits as usize, 2..=64),
            ("multiplier_bits", fabric.wide_factor_bits as usize, 2..=64),
            ("block_ram.words", fabric.widest_ram.words, 16..=1 << 20),
            ("block_ram.bits", fabric.widest_ram.bits, 1..=1024),
            ("block_ram.narrowest_bits", fabric.narrowest_ram_bits, 1..=fabric.widest_ram.bits),
        ];
        numbers.into_iter().try_for_each(|(name, value, range)| key.join(name).bounded(value, range).map(drop))
    }
}

impl LayerHardware {
    pub(super) fn check(self, key: &Key) -> Result<(), Mistake> {
        key.field("multipliers").bounded(self.multipliers, 1..=MAX_MULTIPLIERS).map(drop)
    }
}

fn one_of(key: Key, given: &Option<String>, known: &[&str]) -> Result<(), Mistake> {
    given
        .as_deref()
        .filter(|given| !known.contains(given))
        .map_or(Ok(()), |given| Err(key.unknown_choice(given, known)))
}

impl HardwareSettings {
    pub(crate) fn check(&mut self) -> Result<(), Mistake> {
        let key = Key::parse("hardware");
        [&mut self.target, &mut self.board].into_iter().flatten().for_each(|name| *name = name.trim().to_lowercase());
        one_of(key.field("board"), &self.board, &BOARDS.map(|board| board.name))?;
        one_of(key.field("target"), &self.target, &TARGETS.each_ref().map(|target| target.name))?;
        self.multipliers.map_or(Ok(()), |multipliers| LayerHardware { multipliers }.check(&key))?;
        let numbers = [
            ("frames_per_second", self.frames_per_second, 0.001..=1e9),
            ("latency_ns", self.latency_ns, 1.0..=1e12),
            ("clock_mhz", self.clock_mhz, 0.001..=2000.0),
            ("max_utilisation", self.max_utilisation, 0.01..=1.0),
            ("max_adder_graphs", self.max_adder_graphs, 0.0..=1.0),
        ];
        for (name, value, range) in numbers {
            value.map(|value| key.field(name).bounded(value, range)).transpose()?;
        }
        if let Some(chip) = self.chip {
            chip.check(&key.field("chip"))?;
            if self.target.is_some() || self.board.is_some() {
                return Err(key
                    .field("chip")
                    .mistake("this describes a chip, so it takes the place of `target` and `board`"));
            }
        }
        for (name, share) in [("max_utilisation", self.max_utilisation), ("max_adder_graphs", self.max_adder_graphs)] {
            if share.is_some() && self.target().is_none() {
                return Err(key.field(name).mistake("this is a share of a chip, so it needs a `target`"));
            }
        }
        let lacks_target = |board: &&Board| self.target.as_deref().is_some_and(|it| !board.targets.contains(&it));
        if let Some(Board { name, targets, .. }) = self.board().filter(lacks_target) {
            return Err(key.field("target").mistake(format!("the {name} has {}", targets.join(" or "))));
        }
        self.check_ports(&key)?;
        self.layers.iter().try_for_each(|(name, layer)| layer.check(&key.field("layers").field(name)))
    }

    fn check_ports(&mut self, key: &Key) -> Result<(), Mistake> {
        self.video_timing.iter_mut().try_for_each(|timing| timing.check(&key.field("video_timing")))?;
        for (port, &bits) in &self.ports {
            key.field("ports").field(port).bounded(bits, 8..=MAX_PORT_BITS)?;
        }
        let (is_for_board, range) = (self.board.is_some(), self.pixel_range);
        let own_wires = "a board's UART bridge has the ports to itself; use `target` for its chip";
        let rules = [
            (
                "video_timing",
                self.video_timing.is_some() && self.stream.is_some_and(|it| it != StreamKind::Video),
                "this is for `stream: video`",
            ),
            ("stream", is_for_board && self.is_video(), own_wires),
            ("ports", is_for_board && !self.ports.is_empty(), own_wires),
            ("pixel_range", range.is_some() && self.output != Some(OutputKind::Pixels), "this is for `output: pixels`"),
            ("pixel_range", range.is_some_and(|[black, white]| black >= white), "black must be below white"),
        ];
        rules.into_iter().find(|rule| rule.1).map_or(Ok(()), |(name, _, rule)| Err(key.field(name).mistake(rule)))
    }

    pub fn is_loadable(&self) -> bool {
        self.weights == Some(WeightKind::Loadable)
    }

    /// Whether images travel as AXI4-Stream video.
    pub fn is_video(&self) -> bool {
        self.stream == Some(StreamKind::Video) || self.video_timing.is_some()
    }

    /// Whether frames are consecutive pieces of one signal.
    pub fn is_continuous(&self) -> bool {
        self.stream == Some(StreamKind::Continuous)
    }

    /// The chip that is named or described, or else the board's.
    pub fn target(&self) -> Option<Target> {
        let named = self.target.as_deref().or(self.board().map(|board| board.targets[0]));
        named.and_then(Target::named).or(self.chip.map(Chip::target))
    }

    /// The clock that is set. A board has the nearest that it can make to that, or to its family's usual clock.
    pub fn clock_mhz(&self) -> Option<f64> {
        let on_board = |(board, target): (&Board, Target)| {
            board.clock(self.clock_mhz.unwrap_or(target.family.data().usual_clock_mhz)).mhz
        };
        self.board().zip(self.target()).map(on_board).or(self.clock_mhz)
    }

    pub fn board(&self) -> Option<&'static Board> {
        self.board.as_deref().and_then(Board::named)
    }
}
