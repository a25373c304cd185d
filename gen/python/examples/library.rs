//! The Rust side of benches/python_predict.py: `library FOLDER COUNT` prints the seconds of each prediction that a line
//! of its input asks for, on so many frames of 28x28 bytes that are in memory.

use std::time::Instant;
use systole::stages::StoredModels;
use systole::{Arrays, Engine, Frames, predict, progress::Silent};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, folder, count] = &Vec::from_iter(std::env::args())[..] else { return Err("expected FOLDER COUNT".into()) };
    let (stored, count) = (StoredModels::open(folder.as_ref())?, count.parse::<usize>()?);
    let pixels = Vec::from_iter((0..count * 28 * 28).map(|at| (at * 37 % 251) as u8));
    for _ in std::io::stdin().lines() {
        let start = Instant::now();
        let arrays = Arrays::new("frames").with("x", &[count, 28, 28], &pixels)?;
        predict::run(stored.models(), Frames::Memory(&arrays), Engine::Fixed, &Silent)?;
        println!("{}", start.elapsed().as_secs_f64());
    }
    Ok(())
}
