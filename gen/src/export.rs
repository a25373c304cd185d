//! A spec's data as its network gets it, written out for other tools.

use crate::error::{At, Error, Result};
use crate::figures::{Figure, Tile, csv, sheet, sheets};
use crate::folder::{self, Inputs, Stage};
use crate::model::Sensing;
use crate::progress::Progress;
use crate::spec::{Network, Spec};
use std::fs::File;
use std::io::BufWriter;
use std::path::Path;
use sw::data::{Dataset, NpzWriter};

const SHEET_CLASSES: usize = 12;
const SHEET_ROWS: usize = 6;

/// Writes `train.npz`, `test.npz`, `classes.csv` and a contact sheet, and says what the frames are.
pub fn publish(spec: &Spec, root: &Path, progress: &dyn Progress) -> Result<String> {
    let Network::Layers(layers) = &spec.network else {
        return Err(Error::input("only a spec with `layers` has a training set to export"));
    };
    Inputs::new(spec.files()).check_folder(root, &[Stage::Export])?;
    let (sensing, mut data) = Sensing::start(spec, layers)?;
    data.check_repeats()?;
    let is_sensed = Sensing::sensor(spec).is_some();
    let classes = data.test.classes.iter().enumerate().map(|(label, name)| vec![label.to_string(), name.clone()]);
    let classes = ("classes.csv".into(), csv([vec!["label".into(), "class".into()]].into_iter().chain(classes)));
    let mut files = Vec::from_iter(data.train.labels.is_some().then_some(classes));
    files.extend(contact_sheet(&data.train).files("contact_sheet"));
    if let Some((sensor, shown)) = sensing.settle(None, &mut data, ["data_kernel", "data_kernel_levels.csv"])? {
        files.extend(shown);
        sensor.clip_timing().iter().for_each(|timing| progress.note(timing));
    }
    let kept = folder::publish(root, Stage::Export, |out| {
        for (name, set) in [("train.npz", &data.train), ("test.npz", &data.test)] {
            let mut file = NpzWriter::new(BufWriter::new(File::create(out.join(name)).at(root)?));
            file.dataset(set, is_sensed).and_then(|()| file.finish()).at(root)?;
        }
        folder::write_all(out, files)
    })?;
    folder::mention_edited(&kept, progress);
    let kind = match (sensing.front_end.is_some(), is_sensed) {
        (true, _) => " (pixel currents, since the kernel has yet to be trained)",
        (_, true) => " (ADC codes)",
        _ => "",
    };
    Ok(format!("{} training and {} test frames of {}{kind}", data.train.frames(), data.test.frames(), data.train.shape))
}

/// The first frames of each class, a class to a column; or the first frames above their targets.
fn contact_sheet(set: &Dataset) -> Figure {
    if let Some(targets) = &set.targets {
        let [frames, targets] = [set, targets].map(|set| {
            let tile = |frame| Tile { caption: String::new(), shape: set.shape, values: set.frame(frame) }.reduced();
            Vec::from_iter((0..set.frames().min(SHEET_ROWS)).map(tile))
        });
        return sheets(&[("Frames", &frames), ("Targets", &targets)], SHEET_ROWS);
    }
    let labels = set.labels.as_deref().unwrap_or_default();
    let of_class =
        |class: usize| Vec::from_iter((0..labels.len()).filter(|&at| labels[at] as usize == class).take(SHEET_ROWS));
    let columns: Vec<Vec<usize>> =
        (0..set.classes.len()).map(of_class).filter(|frames| !frames.is_empty()).take(SHEET_CLASSES).collect();
    let tile = |row: usize, frame: usize| {
        let caption = if row == 0 { set.classes[labels[frame] as usize].clone() } else { String::new() };
        Tile { caption, shape: set.shape, values: set.frame(frame) }.reduced()
    };
    let rows = 0..columns.iter().map(Vec::len).min().unwrap_or(0);
    let tiles: Vec<Tile> = rows.flat_map(|row| columns.iter().map(move |frames| tile(row, frames[row]))).collect();
    sheet(&tiles, columns.len())
}
