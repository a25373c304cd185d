//! The rules of a spec's `hardware` section.

use super::file::{HardwareSettings, LayerHardware};
use super::key::{Key, Mistake};
use hw::board::{BOARDS, Board};
use hw::target::{TARGETS, Target};

const MAX_MULTIPLIERS: usize = 65_536;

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
            ("clock_mhz", self.clock_mhz, 0.001..=2000.0),
            ("max_utilisation", self.max_utilisation, 0.01..=1.0),
        ];
        for (name, value, range) in numbers {
            value.map(|value| key.field(name).bounded(value, range)).transpose()?;
        }
        if self.max_utilisation.is_some() && self.target.is_none() && self.board.is_none() {
            return Err(key.field("max_utilisation").mistake("this is a share of a chip, so it needs a `target`"));
        }
        if let Some(board) = self.board() {
            if self.target.as_deref().is_some_and(|target| !board.targets.contains(&target)) {
                return Err(key.field("target").mistake(format!(
                    "the {} has {}",
                    board.name,
                    board.targets.join(" or ")
                )));
            }
            if self.clock_mhz.is_some_and(|mhz| mhz != f64::from(board.clock_mhz)) {
                return Err(key
                    .field("clock_mhz")
                    .mistake(format!("the {} runs at {} MHz", board.name, board.clock_mhz)));
            }
        }
        self.layers.iter().try_for_each(|(name, layer)| layer.check(&key.field("layers").field(name)))
    }

    /// The chip that is named, or else the board's.
    pub fn target(&self) -> Option<&'static Target> {
        self.target.as_deref().or(self.board().map(|board| board.targets[0])).and_then(Target::named)
    }

    pub fn board(&self) -> Option<&'static Board> {
        self.board.as_deref().and_then(Board::named)
    }
}
