//! The results of `sim` and `synth` must hold for the Verilog on disk. This finds the design that it was written from.

use super::hardware::{self, load_design};
use super::model::WEIGHTS;
use super::{StoredModels, check_unaltered};
use crate::error::{Error, Result};
use crate::folder::{Folder, RTL, Stage};
use crate::hardware::Hardware;
use crate::progress::Progress;
use crate::spec::HardwareSettings;
use hw::design::Design;
use serde::Deserialize;
use std::fs;
use std::path::Path;

/// The part of the hardware stage's result that every version has.
#[derive(Deserialize)]
struct Stored {
    settings: HardwareSettings,
}

/// What the folder's hardware was asked to be.
pub fn settings(folder: &Folder) -> Result<HardwareSettings> {
    Ok(folder.required::<Stored>(Stage::Hardware)?.settings)
}

/// Fails unless the weights and `rtl/` are just what the build wrote.
pub fn check(folder: &Folder) -> Result<()> {
    settings(folder)?;
    check_unaltered(folder, &[(Stage::Model, WEIGHTS), (Stage::Hardware, RTL), (Stage::Hardware, hardware::IMAGE)])?;
    folder.foreign_file(RTL).map_or(Ok(()), |file| {
        Err(Error::check_failed(format!("{} is not part of the build", file.display()))
            .help("the results would not apply to that file; move it out of rtl/"))
    })
}

/// The design in a [checked](check) folder. If this program would write other Verilog for the stored weights, as after
/// an upgrade, the hardware stage runs again, and the later stages' results are dropped.
pub fn design(folder: &mut Folder, progress: &dyn Progress) -> Result<Design> {
    let settings = settings(folder)?;
    let design = if folder.is_from_this_program(Stage::Hardware) {
        load_design(folder)?
    } else {
        progress.start("Comparing the Verilog with this version's", 0);
        let stored = StoredModels::load(folder)?;
        crate::hardware::plan(&stored.summary.name, &stored.fixed, &settings)?.0.design
    };
    if folder.required::<Hardware>(Stage::Hardware).is_ok() && is_on_disk(folder, &design) {
        return Ok(design);
    }
    let dropped =
        if folder.has_committed(Stage::Synthesis) { "; the old synthesis results go with the old Verilog" } else { "" };
    progress.note(&format!(
        "Another version of Systole wrote this Verilog, so the hardware is made again from the stored weights{dropped}"
    ));
    folder.forget(Stage::Hardware);
    hardware::refresh(folder, &settings, progress)?;
    load_design(folder)
}

fn is_on_disk(folder: &Folder, design: &Design) -> bool {
    let files = hw::hdl::verilog(&design.elaborate());
    let is_there = |(name, text): &(String, String)| {
        fs::read(folder.path(Stage::Hardware, Path::new(RTL).join(name))).is_ok_and(|found| found == text.as_bytes())
    };
    files.len() == folder.files(Stage::Hardware).filter(|file| file.starts_with(RTL)).count()
        && files.iter().all(is_there)
}
