//! The device model's response to pulses of full light, in closed form.

// The parameters. Time constants are logarithms, which keeps them positive.
pub(super) const DARK: usize = 0;
pub(super) const HEIGHT: usize = 1;
pub(super) const RISE: usize = 2;
pub(super) const DECAY: usize = 3;
pub(super) const STRETCH: usize = 4;
pub(super) const SLOW_DECAY: usize = 5;
pub(super) const SLOW_SHARE: usize = 6;
/// The logarithm of the slow share's rise constant over the fast one's.
pub(super) const SLOW_RISE: usize = 7;
pub(super) const PERSISTENT: usize = 8;
/// The baseline's slope.
pub(super) const DRIFT: usize = 9;
/// The share of the photocurrent that earlier light has left at time 0.
pub(super) const LEFT_OVER: usize = 10;
pub(super) const FACILITATION: usize = 11;
/// The logarithm of the facilitation's time constant over the decay's.
pub(super) const FADING: usize = 12;
/// From here on, the parameters of the [`Light`].
pub(super) const LIGHT: usize = 13;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Light {
    /// The parameters are the times at which it goes on and off, in turn.
    Edges,
    /// This many equal pulses. The parameters are the first one's edges, and the start of the last.
    Train(usize),
}

impl Light {
    /// When each pulse starts and ends, in order.
    pub fn pulses(self, parameters: &[f64]) -> Vec<[f64; 2]> {
        let edges = &parameters[LIGHT..];
        let mut pulses: Vec<[f64; 2]> = match self {
            Self::Edges => edges.as_chunks().0.to_vec(),
            Self::Train(count) => {
                let period = (edges[2] - edges[0]) / (count - 1) as f64;
                (0..count).map(|pulse| [edges[0], edges[1]].map(|edge| edge + period * pulse as f64)).collect()
            }
        };
        let mut latest = 0.0;
        for edge in pulses.as_flattened_mut() {
            latest = edge.max(latest);
            *edge = latest;
        }
        pulses
    }

    /// The photocurrent at `times`, which ascend from 0, as a share of the settled one.
    pub fn photocurrents(self, parameters: &[f64], times: &[f64]) -> Vec<f64> {
        let (pulses, rate) = (self.pulses(parameters), |index: usize| (-parameters[index]).exp());
        let (slow, persistent) = (parameters[SLOW_SHARE], parameters[PERSISTENT]);
        let parts = [
            ((1.0 - persistent) * (1.0 - slow), rate(RISE), rate(DECAY), parameters[STRETCH]),
            ((1.0 - persistent) * slow, rate(RISE) * rate(SLOW_RISE), rate(SLOW_DECAY), 1.0),
            (persistent, rate(RISE), 0.0, 1.0),
        ];
        let (mut sums, fading) = (vec![0.0; times.len()], rate(DECAY) * rate(FADING));
        for (share, rise, decay, stretch) in parts.into_iter().filter(|part| part.0 != 0.0) {
            let after = |state: f64, time: f64, is_lit: bool, gain: f64| match is_lit {
                true => 1.0 + gain - (1.0 + gain - state) * (-time * rise).exp(),
                false if stretch == 1.0 => state * (-time * decay).exp(),
                false => state * (-(time * decay).powf(stretch)).exp(),
            };
            let mut edges = pulses.as_flattened().iter().peekable();
            let (mut state, mut since, mut is_lit, mut gain) = (parameters[LEFT_OVER], 0.0, false, 0.0);
            for (sum, &time) in sums.iter_mut().zip(times) {
                while let Some(&edge) = edges.next_if(|&&edge| edge < time) {
                    state = after(state, edge - since, is_lit, gain);
                    gain =
                        if is_lit { gain + parameters[FACILITATION] } else { gain * ((since - edge) * fading).exp() };
                    (since, is_lit) = (edge, !is_lit);
                }
                *sum += share * after(state, time - since, is_lit, gain);
            }
        }
        sums
    }

    pub fn currents(self, parameters: &[f64], times: &[f64]) -> Vec<f64> {
        let current =
            |(share, time): (f64, &f64)| parameters[DARK] + parameters[DRIFT] * time + parameters[HEIGHT] * share;
        self.photocurrents(parameters, times).into_iter().zip(times).map(current).collect()
    }
}
