//! The ways to round a number to a code, in real numbers and in integers.

use super::Format;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rounding {
    /// To the nearest whole number, with ties to the even one.
    HalfEven,
    HalfAwayFromZero,
    HalfTowardZero,
    Floor,
    Ceiling,
    AwayFromZero,
    TowardZero,
    /// To the odd neighbour, unless the number is whole. A later rounding that drops two more bits then gives what
    /// it would have given for the number itself.
    ToOdd,
}

impl Rounding {
    pub const ALL: [Self; 8] = [
        Self::HalfEven,
        Self::HalfAwayFromZero,
        Self::HalfTowardZero,
        Self::Floor,
        Self::Ceiling,
        Self::AwayFromZero,
        Self::TowardZero,
        Self::ToOdd,
    ];

    /// Whether the result steps halfway between whole numbers. The others step at whole numbers.
    pub fn is_nearest(self) -> bool {
        matches!(self, Self::HalfEven | Self::HalfAwayFromZero | Self::HalfTowardZero)
    }

    /// What is added before rounding down.
    pub fn bias(self) -> f64 {
        if self.is_nearest() { 0.5 } else { 0.0 }
    }

    /// What to add to `floor`, which is a number plus the [bias](Self::bias), rounded down. `on_edge` says that
    /// nothing was dropped.
    pub fn correction(self, floor: i64, on_edge: bool) -> i64 {
        match self {
            Self::HalfEven => -i64::from(on_edge && floor % 2 != 0),
            Self::HalfAwayFromZero => -i64::from(on_edge && floor <= 0),
            Self::HalfTowardZero => -i64::from(on_edge && floor > 0),
            Self::Floor => 0,
            Self::Ceiling => i64::from(!on_edge),
            Self::AwayFromZero => i64::from(!on_edge && floor >= 0),
            Self::TowardZero => i64::from(!on_edge && floor < 0),
            Self::ToOdd => i64::from(!on_edge && floor % 2 == 0),
        }
    }

    pub fn apply(self, x: f64) -> f64 {
        let biased = x + self.bias();
        let floor = biased.floor();
        floor + self.correction(floor as i64, floor == biased) as f64
    }
}

/// Rounds `real / scale`, adds the zero point, and saturates.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quantiser {
    pub format: Format,
    pub rounding: Rounding,
}

impl From<Format> for Quantiser {
    fn from(format: Format) -> Self {
        Self { format, rounding: Rounding::HalfEven }
    }
}

impl Quantiser {
    pub fn code(&self, real: f32) -> i32 {
        let Format { low, high, scale, zero_point } = self.format;
        (self.rounding.apply((real / scale).into()) as i32).saturating_add(zero_point).clamp(low, high)
    }

    /// The real value of the code.
    pub fn apply(&self, real: f32) -> f32 {
        self.format.real(self.code(real))
    }
}

#[test]
fn each_rounding_gives_its_own_neighbour() {
    let numbers = [-2.5, -2.0, -1.5, -1.2, -0.5, 0.0, 0.5, 1.7, 2.0, 2.5];
    let expected = [
        [-2, -2, -2, -1, 0, 0, 0, 2, 2, 2],
        [-3, -2, -2, -1, -1, 0, 1, 2, 2, 3],
        [-2, -2, -1, -1, 0, 0, 0, 2, 2, 2],
        [-3, -2, -2, -2, -1, 0, 0, 1, 2, 2],
        [-2, -2, -1, -1, 0, 0, 1, 2, 2, 3],
        [-3, -2, -2, -2, -1, 0, 1, 2, 2, 3],
        [-2, -2, -1, -1, 0, 0, 0, 1, 2, 2],
        [-3, -2, -1, -1, -1, 0, 1, 1, 2, 3],
    ];
    assert_eq!(Rounding::ALL.map(|rounding| numbers.map(|x| rounding.apply(x) as i32)), expected);
}
