//! Levenberg-Marquardt within bounds, for parameters of a size near 1.

const MAX_STEPS: usize = 60;
const NUDGE: f64 = 1e-8;

/// A starting value and its bounds. Equal bounds hold it fixed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Parameter {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Parameter {
    pub fn within(value: f64, low: f64, high: f64) -> Self {
        Self { value: value.max(low).min(high), low, high }
    }

    pub fn free(value: f64) -> Self {
        Self::within(value, f64::NEG_INFINITY, f64::INFINITY)
    }

    pub fn fixed(value: f64) -> Self {
        Self::within(value, value, value)
    }

    pub fn is_free(&self) -> bool {
        self.low < self.high
    }
}

#[derive(Clone)]
pub(super) struct Solution {
    pub parameters: Vec<Parameter>,
    /// Standard errors, if the residuals are independent: 0 if fixed, and infinite where the data says nothing.
    pub errors: Vec<f64>,
    pub residuals: Vec<f64>,
}

/// Fits `model` to `measured`.
pub(super) fn minimise(model: impl Fn(&[f64]) -> Vec<f64>, measured: &[f64], start: &[Parameter]) -> Solution {
    let residuals_at = |at: &[f64]| -> Vec<f64> { measured.iter().zip(model(at)).map(|(y, fit)| y - fit).collect() };
    let mut values: Vec<f64> = start.iter().map(|parameter| parameter.value).collect();
    let mut residuals = residuals_at(&values);
    let (mut damping, mut curvature, mut moving) = (1e-3, Vec::new(), Vec::new());
    for _ in 0..MAX_STEPS {
        let (mut slopes, mut gradient) = (Vec::new(), Vec::new());
        moving.clear();
        for (index, bounds) in start.iter().enumerate().filter(|(_, parameter)| parameter.is_free()) {
            let mut nudged = values.clone();
            nudged[index] += NUDGE;
            let slope: Vec<f64> = residuals.iter().zip(residuals_at(&nudged)).map(|(a, b)| (a - b) / NUDGE).collect();
            let pull = dot(&slope, &residuals);
            // A parameter that is pushing against its bound is held for this step.
            if values[index] != if pull > 0.0 { bounds.high } else { bounds.low } {
                moving.push(index);
                gradient.push(pull);
                slopes.push(slope);
            }
        }
        curvature = slopes.iter().map(|row| slopes.iter().map(|column| dot(row, column)).collect()).collect();
        let (squares, mut gain) = (dot(&residuals, &residuals), 0.0);
        while gain == 0.0 && damping < 1e8 {
            let mut tried = values.clone();
            for (&index, step) in moving.iter().zip(solve(&curvature, damping, std::slice::from_ref(&gradient))) {
                tried[index] = (tried[index] + step[0]).max(start[index].low).min(start[index].high);
            }
            let left = residuals_at(&tried);
            if dot(&left, &left) < squares {
                gain = squares - dot(&left, &left);
                (values, residuals, damping) = (tried, left, damping / 5.0);
            } else {
                damping *= 8.0;
            }
        }
        if gain <= 1e-3 * squares / measured.len() as f64 {
            break;
        }
    }
    let noise = dot(&residuals, &residuals) / measured.len().saturating_sub(moving.len()) as f64;
    let unit = |at: usize| Vec::from_iter((0..moving.len()).map(|other| f64::from(other == at)));
    let inverse = solve(&curvature, 1e-12, &Vec::from_iter((0..moving.len()).map(unit)));
    let mut errors: Vec<f64> = start.iter().map(|bounds| if bounds.is_free() { f64::INFINITY } else { 0.0 }).collect();
    for (at, &index) in moving.iter().enumerate().filter(|&(at, _)| inverse[at][at] * noise >= 0.0) {
        errors[index] = (inverse[at][at] * noise).sqrt();
    }
    let parameters = start.iter().zip(values).map(|(&bounds, value)| Parameter { value, ..bounds }).collect();
    Solution { parameters, errors, residuals }
}

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Gauss-Jordan elimination, after the diagonal is raised by the share `damping`. A positive matrix needs no pivoting.
/// The result has a row for each unknown, and in it a value for each of `rights`.
fn solve(matrix: &[Vec<f64>], damping: f64, rights: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let mut rows = matrix.to_vec();
    for (at, row) in rows.iter_mut().enumerate() {
        row[at] += damping * (row[at] + 1e-9);
        row.extend(rights.iter().map(|right| right[at]));
    }
    for at in 0..rows.len() {
        let pivot: Vec<f64> = rows[at].iter().map(|entry| entry / rows[at][at]).collect();
        for row in &mut rows {
            let factor = row[at];
            row.iter_mut().zip(&pivot).for_each(|(entry, pivot)| *entry -= factor * pivot);
        }
        rows[at] = pivot;
    }
    rows.into_iter().map(|mut row| row.split_off(matrix.len())).collect()
}
