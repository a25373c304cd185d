//! The mean of a few runs, and how far it can be trusted.

use std::f64::consts::FRAC_PI_2;

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub count: usize,
    pub mean: f64,
    /// The sample standard deviation, if there are several values.
    pub deviation: Option<f64>,
}

impl Sample {
    /// `None` if there are no values.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let values = Vec::from_iter(values);
        let (count, mean) = (values.len(), values.iter().sum::<f64>() / values.len() as f64);
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        (count > 0).then(|| Self { count, mean, deviation: (count > 1).then(|| (squares / (count - 1) as f64).sqrt()) })
    }

    /// Half the width of the mean's 95% confidence interval, by Student's t.
    pub fn margin(&self) -> Option<f64> {
        Some(self.deviation? * t_95(self.count - 1) / (self.count as f64).sqrt())
    }
}

/// The t that 95% of Student's distribution lies within. With t = sqrt(degrees) tan(angle), the density of the angle
/// goes as its cosine to the power of `degrees` - 1.
fn t_95(degrees: usize) -> f64 {
    const STEPS: usize = 10_000;
    let angle = |step: f64| FRAC_PI_2 * step / STEPS as f64;
    let density = |step: usize| angle(step as f64 + 0.5).cos().powi(degrees as i32 - 1);
    let (mut left, mut step) = (0.95 * (0..STEPS).map(density).sum::<f64>(), 0);
    while left > density(step) {
        (left, step) = (left - density(step), step + 1);
    }
    (degrees as f64).sqrt() * angle(step as f64 + left / density(step)).tan()
}

#[test]
fn intervals_match_the_table_of_t() {
    for (degrees, t) in [(1, 12.706), (2, 4.303), (4, 2.776), (9, 2.262), (1000, 1.962)] {
        assert!((t_95(degrees) - t).abs() < 1e-3, "{} at {degrees}", t_95(degrees));
    }
    assert!((Sample::of([1.0, 2.0, 3.0]).unwrap().margin().unwrap() - 2.484).abs() < 1e-3);
    assert_eq!(Sample::of([1.0]).unwrap().margin(), None);
}
