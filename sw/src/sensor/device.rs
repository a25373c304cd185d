//! The `sensor:` section of a spec.

use super::{Energy, Kernel, Levels};
use crate::data::{Error, Invalid, require, within};
use crate::graph::Shape;
use crate::window::{Axis, Window};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::path::Path;

pub(super) const MAX_TIME_MS: f32 = 1e9;
pub(super) const MIN_STRETCH: f32 = 0.1;
pub(super) const MAX_FACILITATION: f32 = 10.0;
pub(super) const MAX_KERNEL_SIDE: usize = 15;
pub(super) const MAX_MAPS: usize = 64;
const MAX_STACKED_FRAMES: usize = 64;
const MAX_CURRENT_NA: f32 = 1e9;

/// The optoelectronic front end. The defaults are assumptions, and describe no measured device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sensor {
    /// When false, pixels follow the light at once and leave no trail.
    pub memory: bool,
    /// The time constant of a rising photocurrent.
    pub rise_ms: f32,
    /// The time constant of a falling photocurrent.
    pub decay_ms: f32,
    /// Below 1, the decay is stretched: exp(-(t / `decay_ms`) to this power).
    pub decay_stretch: f32,
    /// A second decay constant.
    pub slow_decay_ms: Option<f32>,
    /// The share of the decaying photocurrent that has `slow_decay_ms`.
    pub slow_share: f32,
    /// The rise constant of that share, which builds up over a train of pulses: `rise_ms` unless given.
    pub slow_rise_ms: Option<f32>,
    /// The share of the photocurrent that never decays.
    pub persistent_share: f32,
    /// What a pulse of full light adds to the response to the next one, as a share of the first response.
    pub facilitation: f32,
    /// The time constant with which that gain fades in the dark: `decay_ms` unless given.
    pub facilitation_ms: Option<f32>,
    /// Starts the pixels settled on a scene's first light, object and all, and not on its background or on darkness.
    pub start_settled: bool,
    /// The photocurrent goes as the light to this power.
    pub light_exponent: f32,
    /// A pixel's settled photocurrent under full light; negative if light lowers the current.
    pub photocurrent_na: f32,
    /// A pixel's current with no light.
    pub dark_current_na: f32,
    /// Takes each pixel's dark current off before the ADC. Its shot noise stays.
    pub subtract_dark: bool,
    /// The readout's bandwidth, which sets the shot noise; 0 turns it off.
    pub bandwidth_hz: f32,
    /// The RMS noise of one reading.
    pub read_noise_na: f32,
    /// The standard deviation of the pixels' gain, as a share of its mean.
    pub variation: f32,
    /// The share of pixels that give no current.
    pub dead_pixels: f32,
    /// Reads every frame with one array, in place of a fresh draw of the gains, dead pixels and cells for each.
    pub fixed_array: bool,
    /// The photocurrent kernel: a name, a matrix, a list of matrices, or `trained`.
    pub kernel: Kernel,
    /// The side of a trained kernel.
    pub kernel_size: usize,
    /// The number of output maps of a trained kernel.
    pub maps: usize,
    /// The kernel's step, in pixels.
    pub stride: usize,
    /// A cell's responsivities: a count spread evenly from -1 to 1, a measured list, or a CSV file of one.
    pub levels: Levels,
    /// Whether each measured level can also be set with the opposite sign.
    pub mirror_levels: bool,
    /// Makes each weight the difference of two devices. `levels` is then one device's potentiation curve.
    pub device_pairs: bool,
    /// The standard deviation of a device's programmed responsivity, as a share of its largest.
    pub programming_error: f32,
    /// A programmed device falls as the time in seconds to minus this power. Training comes before the drift.
    pub drift_exponent: f32,
    /// The standard deviation of `drift_exponent` among devices, as a share of it.
    pub drift_variation: f32,
    /// The time from programming to the test.
    pub drift_time_s: f32,
    /// The ADC's resolution.
    pub adc_bits: u32,
    /// The current of the ADC's largest code. Unless given, it follows from the kernel.
    pub adc_full_scale_na: Option<f32>,
    /// The decay time that scenes are timed for where nothing else times them: the sensor's own unless given.
    pub nominal_decay_ms: Option<f32>,
    /// The time between frames. Unless given, it is an animation's own, or else suits the scene and the decay.
    pub frame_ms: Option<f32>,
    /// Converts the change in current over the last `frame_ms`.
    pub frame_difference: bool,
    /// Reads this many frames for each inference, and gives them to the network as channels.
    pub stacked_frames: usize,
    /// The value in a data file that means full light: unless given, the training set's largest, hot pixels aside.
    pub white: Option<f32>,
    /// The constants of the energy estimate.
    pub energy: Energy,
}

impl Default for Sensor {
    fn default() -> Self {
        Self {
            memory: true,
            rise_ms: 2.0,
            decay_ms: 50.0,
            decay_stretch: 1.0,
            slow_decay_ms: None,
            slow_share: 0.3,
            slow_rise_ms: None,
            persistent_share: 0.0,
            facilitation: 0.0,
            facilitation_ms: None,
            start_settled: false,
            light_exponent: 1.0,
            photocurrent_na: 10.0,
            dark_current_na: 0.1,
            subtract_dark: true,
            bandwidth_hz: 1e5,
            read_noise_na: 0.05,
            variation: 0.02,
            dead_pixels: 0.0,
            fixed_array: false,
            kernel: Kernel::default(),
            kernel_size: 3,
            maps: 1,
            stride: 1,
            levels: Levels::Count(15),
            mirror_levels: false,
            device_pairs: false,
            programming_error: 0.01,
            drift_exponent: 0.0,
            drift_variation: 0.3,
            drift_time_s: 86400.0,
            adc_bits: 8,
            adc_full_scale_na: None,
            nominal_decay_ms: None,
            frame_ms: None,
            frame_difference: false,
            stacked_frames: 1,
            white: None,
            energy: Energy::default(),
        }
    }
}

impl Sensor {
    /// Reads the levels if they are in a file, whose path is relative to `folder`.
    pub fn resolve(&mut self, folder: &Path) -> Result<(), Error> {
        if let Levels::File(file) = &self.levels {
            self.levels = Levels::read(&folder.join(file))?;
        }
        Ok(())
    }

    pub fn check(&self) -> Result<(), Invalid> {
        within("rise_ms", self.rise_ms, 0.0..=MAX_TIME_MS)?;
        within("decay_ms", self.decay_ms, 0.0..=MAX_TIME_MS)?;
        within("slow_decay_ms", self.slow_decay_ms.unwrap_or(0.0), 0.0..=MAX_TIME_MS)?;
        within("slow_share", self.slow_share, 0.0..=1.0)?;
        within("decay_stretch", self.decay_stretch, MIN_STRETCH..=1.0)?;
        within("slow_rise_ms", self.slow_rise_ms.unwrap_or(0.0), 0.0..=MAX_TIME_MS)?;
        require(self.slow_rise_ms.is_none() || self.slow_decay_ms.is_some(), "slow_rise_ms", "needs `slow_decay_ms`")?;
        within("persistent_share", self.persistent_share, 0.0..=1.0)?;
        within("facilitation", self.facilitation, 0.0..=MAX_FACILITATION)?;
        within("facilitation_ms", self.facilitation_ms.unwrap_or(1.0), 1e-9..=MAX_TIME_MS)?;
        require(self.facilitation_ms.is_none() || self.facilitation > 0.0, "facilitation_ms", "needs `facilitation`")?;
        within("light_exponent", self.light_exponent, 0.01..=10.0)?;
        let message = format!("its size must be from 0.000001 to {MAX_CURRENT_NA}, not {}", self.photocurrent_na);
        require((1e-6..=MAX_CURRENT_NA).contains(&self.unit_na()), "photocurrent_na", message)?;
        within("dark_current_na", self.dark_current_na, 0.0..=MAX_CURRENT_NA)?;
        within("bandwidth_hz", self.bandwidth_hz, 0.0..=1e12)?;
        within("read_noise_na", self.read_noise_na, 0.0..=MAX_CURRENT_NA)?;
        within("variation", self.variation, 0.0..=1.0)?;
        within("dead_pixels", self.dead_pixels, 0.0..=1.0)?;
        within("kernel_size", self.kernel_size, 1..=MAX_KERNEL_SIDE)?;
        within("maps", self.maps, 1..=MAX_MAPS)?;
        within("stride", self.stride, 1..=MAX_KERNEL_SIDE)?;
        within("programming_error", self.programming_error, 0.0..=1.0)?;
        within("drift_exponent", self.drift_exponent, 0.0..=1.0)?;
        within("drift_variation", self.drift_variation, 0.0..=1.0)?;
        within("drift_time_s", self.drift_time_s, 1.0..=1e10)?;
        within("adc_bits", self.adc_bits, 2..=16)?;
        within("adc_full_scale_na", self.adc_full_scale_na.unwrap_or(1.0), 1e-6..=MAX_CURRENT_NA)?;
        within("nominal_decay_ms", self.nominal_decay_ms.unwrap_or(0.0), 0.0..=MAX_TIME_MS)?;
        within("frame_ms", self.frame_ms.unwrap_or(1.0), 1e-6..=MAX_TIME_MS)?;
        within("stacked_frames", self.stacked_frames, 1..=MAX_STACKED_FRAMES)?;
        let is_plain = self.kernel.is_none() && !self.frame_difference;
        require(
            self.stacked_frames == 1 || is_plain,
            "stacked_frames",
            "needs `kernel: none`, and no `frame_difference`",
        )?;
        self.energy.check()?;
        within("white", self.white.unwrap_or(1.0), 1e-15..=1e15)?;
        self.levels.check()?;
        if self.device_pairs {
            require(!self.mirror_levels, "mirror_levels", "a pair of devices has both signs already; remove this")?;
            self.levels.check_curve()?;
        }
        self.kernel.check(&self.responsivities())
    }

    /// The shape of the pixels' currents: a pixel has its channels for each stacked frame, the earliest first.
    pub(super) fn stacked(&self, array: Shape) -> Shape {
        Shape { channels: array.channels * self.stacked_frames, ..array }
    }

    /// The shape of the ADC's frames, for an array of this shape.
    pub fn output(&self, array: Shape) -> Shape {
        let array = self.stacked(array);
        let channels = if self.kernel.is_trained() { self.maps } else { self.kernel.matrices().len() * array.channels };
        Shape::new(array.height.div_ceil(self.stride), array.width.div_ceil(self.stride), channels)
    }

    /// How the kernel moves over the array. Beyond its edge there is no current.
    pub fn window(&self, array: Shape) -> Window {
        let sides = self.kernel.matrices().first().map_or([self.kernel_size; 2], |rows| [rows.len(), rows[0].len()]);
        let axis = |size, input| Axis::valid(size, self.stride).same(input);
        Window { rows: axis(sides[0], array.height), columns: axis(sides[1], array.width) }
    }

    /// The size of the photocurrent under full light. Simulated currents are shares of it.
    pub fn unit_na(&self) -> f32 {
        self.photocurrent_na.abs()
    }

    /// The distinct levels of a cell in ascending order, in their own unit.
    pub(super) fn level_values(&self) -> Vec<f32> {
        if self.device_pairs { self.levels.differences() } else { self.levels.values(self.mirror_levels) }
    }

    /// The levels in ascending order, as shares of the largest.
    pub fn responsivities(&self) -> Vec<f32> {
        let levels = self.level_values();
        let largest = levels.iter().fold(0.0, |largest: f32, level| largest.max(level.abs()));
        levels.iter().map(|level| level / largest).collect()
    }
}
