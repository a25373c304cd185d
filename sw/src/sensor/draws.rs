//! The random numbers of one frame.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

pub(super) enum Purpose {
    Scene = 1,
    Device,
    FixedArray,
}

/// A generator for each frame makes results independent of the thread count, and scenes independent of the device.
pub(super) fn stream(seed: u64, purpose: Purpose, set: usize, frame: usize) -> ChaCha8Rng {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream((purpose as u64) << 56 | (set as u64) << 48 | frame as u64);
    random
}

pub(super) fn normal(random: &mut impl Rng, deviation: f32) -> f32 {
    deviation * random.sample::<f32, _>(StandardNormal)
}

/// The generators behind one reading of the array.
pub(super) struct Draws {
    pub noise: ChaCha8Rng,
    /// The same for every frame.
    fixed_array: Option<ChaCha8Rng>,
}

impl Draws {
    pub fn new(seed: u64, set: usize, frame: usize, fixed_array: bool) -> Self {
        let fixed_array = fixed_array.then(|| stream(seed, Purpose::FixedArray, 0, 0));
        Self { noise: stream(seed, Purpose::Device, set, frame), fixed_array }
    }

    /// For the gains, the dead pixels, and the cells' errors and drift.
    pub fn array(&mut self) -> &mut ChaCha8Rng {
        self.fixed_array.as_mut().unwrap_or(&mut self.noise)
    }
}
