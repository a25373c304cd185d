//! The clips and recordings that a tree of image files stands for.

use super::images::ImageFile;
use super::{Fault, refuse};
use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// The files of one clip, each with its frames among those of all the files.
pub(super) struct Clip<'a> {
    path: &'a Path,
    /// The time between frames, if the clip is an animation that gives it.
    pub frame_ms: Option<f32>,
    files: Vec<(&'a Path, Range<usize>)>,
}

/// A stack or an animation is a clip, and so are the stills of a folder that lies `depth` or more folders down.
/// Any other still is a clip of one frame.
pub(super) fn clips(files: &[ImageFile], depth: usize) -> Vec<Clip<'_>> {
    let (mut clips, mut indices, mut start) = (Vec::new(), HashMap::new(), 0);
    for ImageFile { path: file, frames, frame_ms } in files {
        let folder = file.parent().filter(|folder| *frames == 1 && folder.iter().count() >= depth);
        let path = folder.unwrap_or(file);
        let index = *indices.entry(path).or_insert(clips.len());
        if index == clips.len() {
            clips.push(Clip { path, frame_ms: *frame_ms, files: Vec::new() });
        }
        clips[index].files.push((file.as_path(), start..start + frames));
        start += frames;
    }
    clips
}

impl Clip<'_> {
    /// The frames in the order of time, which is that of the numbers in the files' names.
    pub fn frames(&self) -> Result<Vec<usize>, Fault> {
        let sorted = |decimals: bool| {
            let mut files = self.files.clone();
            files.sort_by_cached_key(|(file, _)| numeric_key(file, decimals));
            files
        };
        let files = sorted(false);
        if let Some((one, other)) = files.iter().zip(&sorted(true)).find(|(one, other)| one != other) {
            let (one, other) = (one.0.display(), other.0.display());
            refuse!(
                "either {one} or {other} may come first, as the point may mark decimals; number the frames 1, 2, 3"
            );
        }
        Ok(files.into_iter().flat_map(|(_, frames)| frames).collect())
    }
}

/// Whether the files are in the order of their names both as text and by their numbers.
pub(super) fn have_one_order(files: &[ImageFile]) -> bool {
    files.is_sorted_by_key(|file| numeric_key(&file.path, false))
}

/// Sorts `frame2` before `frame10`. With `decimals`, it also sorts `0.25` before `0.5`.
fn numeric_key(path: &Path, decimals: bool) -> Vec<(usize, Vec<u8>)> {
    let name = path.with_extension("").to_string_lossy().to_lowercase().into_bytes();
    let (mut key, mut before) = (Vec::new(), [&[][..]; 2]);
    for run in name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let is_fraction = decimals && before[1] == b"." && !before[0].is_empty();
        key.push(if run[0].is_ascii_digit() && !is_fraction {
            let digits: Vec<u8> = run.iter().copied().skip_while(|&digit| digit == b'0').collect();
            (digits.len(), digits)
        } else {
            (0, run.to_vec())
        });
        before = [before[1], run];
    }
    key
}

/// A number for each frame's recording: the entry of its class's folder that holds it, such as a subject's folder
/// of clips. Folders that hold all of a class's clips do not count. `depth` is that of a clip's folder, as in [`clips`].
pub(super) fn of_frames(files: &[ImageFile], depth: usize) -> Vec<u32> {
    let (clips, mut numbers) = (clips(files, depth), HashMap::new());
    let mut recordings = vec![0; files.iter().map(|file| file.frames).sum()];
    for class in clips.chunk_by(|a, b| a.path.iter().next() == b.path.iter().next()) {
        let in_common = |clip: &Clip| clip.path.iter().zip(class[0].path).take_while(|(a, b)| a == b).count();
        let shared = class.iter().map(in_common).min().unwrap_or(0);
        for clip in class {
            let next = numbers.len() as u32;
            let number = *numbers.entry(PathBuf::from_iter(clip.path.iter().take(shared + 1))).or_insert(next);
            clip.files.iter().for_each(|(_, frames)| recordings[frames.clone()].fill(number));
        }
    }
    recordings
}
