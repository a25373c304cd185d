//! A folder to work in, with a tiny spec and its data.

use serde_json::Value;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use sw::float::Op;
use sw::graph::Shape;
use sw::ops::{Dense, Filters};
use tempfile::TempDir;

pub const SYSTOLE: &str = env!("CARGO_BIN_EXE_systole");

/// Trains in milliseconds, and routes in seconds.
pub const TINY: &str = "\
input: {height: 4, width: 4}
data: {train: frames.npz}
layers:
  - conv: {filters: 2, kernel: 3, activation: relu}
  - dense: {units: 2}
training: {epochs: 8, batch_size: 8, learning_rate: 0.02}
hardware: {multipliers: 2}
";

/// Spread evenly from -1 to 1, in no order.
pub fn noise(at: usize) -> f32 {
    ((at * at * 31 + at * 7919) % 10_007) as f32 / 5003.0 - 1.0
}

pub fn dense(inputs: usize, units: usize) -> Op {
    let weights = (0..inputs * units).map(|at| noise(at + 50 * units)).collect();
    Op::Dense(Dense { filters: Filters { weights, bias: vec![0.0; units], steps: None } })
}

pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.status, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn fails(self, status: i32, message: &str) {
        assert!(self.status == Some(status) && self.stderr.contains(message), "{:?}: {}", self.status, self.stderr);
    }
}

pub struct Project(TempDir);

impl Project {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Holds `tiny.yaml`, `frames.npz`, and like frames in `other.npz`.
    pub fn tiny() -> Self {
        let project = Self::empty();
        project.write("tiny.yaml", TINY);
        project.write_frames_of_contrast("frames.npz", 200, 150);
        project.write_frames("other.npz", 200);
        project
    }

    /// Noisy 4x4 frames whose top or bottom half is the brighter. None is among those that `frames.npz` starts with.
    pub fn write_frames(&self, name: &str, frames: usize) {
        self.write_frames_of_contrast(name, frames, 149);
    }

    fn write_frames_of_contrast(&self, name: &str, frames: usize, contrast: usize) {
        let pixel = |at: usize| (at * 7919 % 101 + if at % 16 / 8 == at / 16 % 2 { contrast } else { 0 }) as u8;
        let mut file = sw::data::NpzWriter::new(File::create(self.path(name)).unwrap());
        file.array("x", &[frames, 4, 4], &Vec::from_iter((0..frames * 16).map(pixel))).unwrap();
        file.array("y", &[frames], &Vec::from_iter((0..frames as u32).map(|frame| frame % 2))).unwrap();
        file.finish().unwrap();
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        systole::folder::write(&self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path());
        command
    }

    /// Runs `systole` with the words of `line`.
    pub fn run(&self, line: &str) -> Run {
        Run::of(self.command(SYSTOLE).args(line.split_whitespace()))
    }

    pub fn report(&self, folder: &str) -> Value {
        serde_json::from_str(&self.read(&format!("{folder}/report.json"))).unwrap()
    }

    /// The values of a `.npy` file.
    pub fn array(&self, name: &str) -> Vec<f32> {
        let values = sw::data::load(&self.path(name), Shape::flat(1)).unwrap().values;
        let mut reals = vec![0.0; values.len()];
        values.read(0, &mut reals);
        reals
    }

    /// The contents of each file in a build folder, but for Systole's own state.
    pub fn files(&self, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let entries = walkdir::WalkDir::new(self.path(folder)).into_iter();
        let paths =
            entries.filter_entry(|entry| entry.file_name() != ".systole").map(|entry| entry.unwrap().into_path());
        paths.filter(|path| path.is_file()).map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }
}
