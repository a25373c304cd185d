//! Short digests that tell whether a stage's inputs or files have changed.

use serde::Serialize;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use twox_hash::XxHash3_128;
use walkdir::WalkDir;

/// A larger input is known by its size and date, so that one past its reader's limit is refused at once.
const MOST_BYTES_READ: u64 = 1 << 30;

fn digest(value: &impl Serialize) -> u128 {
    XxHash3_128::oneshot(&serde_json::to_vec(value).expect("a stage's inputs are plain data"))
}

pub fn of(value: &impl Serialize) -> String {
    format!("{:032x}", digest(value))
}

pub fn short(value: &impl Serialize) -> u16 {
    digest(value) as u16
}

pub fn word(value: &impl Serialize) -> u32 {
    digest(value) as u32
}

pub fn of_bytes(bytes: &[u8]) -> String {
    format!("{:032x}", XxHash3_128::oneshot(bytes))
}

pub fn of_file(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher) = (BufReader::with_capacity(1 << 16, File::open(path)?), XxHash3_128::new());
    while let chunk @ [_, ..] = file.fill_buf()? {
        let length = chunk.len();
        hasher.write(chunk);
        file.consume(length);
    }
    Ok(format!("{:032x}", hasher.finish_128()))
}

/// A file's contents, or the names and contents of a folder's files. What cannot be read is left for its reader to
/// report.
pub fn of_tree(root: &Path) -> String {
    let entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file()).map(|entry| {
        let name = entry.path().strip_prefix(root).map(|name| name.to_string_lossy().into_owned());
        let large = entry.metadata().ok().filter(|file| file.len() > MOST_BYTES_READ);
        (name.ok(), large.map(|file| of_stamp(&file)).or_else(|| of_file(entry.path()).ok()))
    });
    of(&files.collect::<Vec<_>>())
}

static PROGRAM: std::sync::OnceLock<std::path::PathBuf> = std::sync::OnceLock::new();

/// Names the file that holds this code, where that is a shared library. Stages that another file ran are run again.
pub fn set_program(path: std::path::PathBuf) {
    PROGRAM.get_or_init(|| path);
}

/// Changes whenever the program is rebuilt or upgraded.
pub fn of_program() -> String {
    let file = PROGRAM.get().cloned().map_or_else(std::env::current_exe, Ok).and_then(std::fs::metadata).ok();
    of(&(env!("CARGO_PKG_VERSION"), file.as_ref().map(of_stamp)))
}

fn of_stamp(file: &Metadata) -> String {
    of(&(file.len(), file.modified().ok()))
}
