//! Numbers as the reports write them.

/// A share from 0 to 1.
pub fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

pub fn count(value: impl TryInto<u64>) -> String {
    let digits = value.try_into().unwrap_or_default().to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Whole from 100 up, and to three figures or so below.
pub fn rate(value: f64) -> String {
    match value {
        100.0.. => count(value.round() as u64),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

pub fn duration(nanoseconds: f64) -> String {
    let (size, unit) = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")]
        .into_iter()
        .find(|(size, _)| nanoseconds >= *size)
        .unwrap_or((1.0, "ns"));
    format!("{} {unit}", rate(nanoseconds / size))
}

/// `used`, and its share of `capacity` if there is one.
pub fn usage(used: usize, capacity: Option<usize>) -> String {
    capacity.map_or(count(used), |capacity| format!("{} ({:.0}%)", count(used), 100.0 * used as f64 / capacity as f64))
}

#[test]
fn numbers_are_grouped_and_rounded() {
    assert_eq!([0_u64, 999, 1000, 1_234_567].map(count), ["0", "999", "1,000", "1,234,567"]);
    assert_eq!([0.256, 37.04, 10_432.6].map(rate), ["0.26", "37.0", "10,433"]);
    assert_eq!([72.5, 1000.0, 2.5e8].map(duration), ["72.5 ns", "1.00 µs", "250 ms"]);
    assert_eq!(usage(1400, Some(5280)), "1,400 (27%)");
}
