//! The ways to split a count into parts, from which blocks draw their candidates.

/// The sizes of part, from the smallest, that each split `total` into fewer parts than the one before.
pub fn part_sizes(total: usize) -> impl Iterator<Item = usize> + Clone {
    std::iter::successors(Some(1), move |&size| (size < total).then(|| total.div_ceil(total.div_ceil(size) - 1)))
}

pub fn divisors(total: usize) -> impl Iterator<Item = usize> + Clone {
    part_sizes(total).filter(move |&size| total.is_multiple_of(size))
}

pub fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
