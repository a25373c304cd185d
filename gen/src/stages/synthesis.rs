//! The synthesis stage: the design, alone or on a board, through the outside tools.

use super::hardware::{self, load_design};
use super::{report_and_commit, rtl, simulation};
use crate::error::{At, Error, Result};
use crate::folder::{Folder, Stage};
use crate::hardware::Hardware;
use crate::progress::Progress;
use crate::report::Report;
use crate::simulation::Simulation;
use crate::spec::HardwareSettings;
use crate::synth::{Flow, Routes, Synthesis};
use hw::board::Board;
use hw::target::{Family, TARGETS, Target};
use std::fs;
use std::path::Path;

/// The options of `systole synth`. The build's own target and board hold unless others are given.
#[derive(Clone, Debug)]
pub struct SynthOptions {
    pub target: Option<String>,
    pub board: Option<String>,
    pub route: bool,
    /// The most runs of place and route.
    pub effort: Option<u32>,
    pub seed: u32,
}

/// What the tools leave that is too large, and of no further use.
const INTERMEDIATE: [&str; 2] = ["netlist.json", "routed.txt"];

/// A design that misses its clock or its frame rate is an error, once its results are stored.
pub fn synthesise(root: &Path, options: &SynthOptions, progress: &dyn Progress) -> Result<Report> {
    let mut folder = Folder::update(root)?;
    rtl::check(&folder)?;
    let built = rtl::settings(&folder)?;
    let settings = settings(&built, options)?;
    let simulated = folder.result::<Simulation>(Stage::Simulation)?.map(|simulation| simulation.frames);
    let replans = settings.board.is_some() && settings != built;
    let design = if replans {
        let settings = HardwareSettings { host: None, ..settings.clone() };
        hardware::refresh(&mut folder, &settings, progress)?;
        load_design(&folder)?
    } else {
        rtl::design(&mut folder, progress)?
    };
    let hardware: Hardware = folder.required(Stage::Hardware)?;
    let target = settings.target().unwrap_or_else(|| smallest_chip(&hardware, design.placement.costed_family()));
    let routes = options.route.then_some(Routes {
        wanted_mhz: hardware.wanted_mhz(),
        effort: options.effort,
        seed: options.seed,
    });
    let flow = Flow::new(target, settings.board().map(|board| (board, board.clock(hardware.clock_mhz))), routes)?;
    if replans || simulated.is_some() && folder.result::<Simulation>(Stage::Simulation)?.is_none() {
        simulation::refresh(&mut folder, simulated, progress)?;
    }
    folder.run(Stage::Synthesis, "", |folder, out| {
        let top = settings.board().map_or_else(|| design.elaborate(), |board| hardware.board_top(&design, board));
        let (work, kept) = (folder.scratch("synth"), out.join("synth"));
        let mut synthesis = flow.run(&top, hardware.cycles_per_frame, &work, progress)?;
        INTERMEDIATE.iter().for_each(|file| drop(fs::remove_file(work.join(file))));
        fs::rename(&work, &kept).at(&kept)?;
        synthesis.bitstream = synthesis.bitstream.map(|file| Path::new("synth").join(file));
        Ok(synthesis)
    })?;
    let report = report_and_commit(&mut folder, progress)?;
    report.synthesis.as_ref().map_or(Ok(()), Synthesis::check)?;
    Ok(report)
}

fn settings(built: &HardwareSettings, options: &SynthOptions) -> Result<HardwareSettings> {
    let mut settings = built.clone();
    if let Some(board) = options.board.as_deref().and_then(Board::named) {
        settings.target.take_if(|target| !board.targets.contains(&target.as_str()));
        settings.board = Some(board.name.into());
        // A clock that was set for another family of chips says nothing of this one.
        let families = [built.target(), settings.target()].map(|it| it.map_or(Family::UNTARGETED[0], |it| it.family));
        settings.clock_mhz.take_if(|_| families[0] != families[1]);
    }
    settings.target = options.target.clone().or(settings.target);
    settings.chip.take_if(|_| settings.target.is_some() || settings.board.is_some());
    settings.check().map_err(|mistake| Error::input(mistake.message))?;
    let family = |settings: &HardwareSettings| settings.target().map(|target| target.family);
    // A design with no target has the primitives of one family, and synthesis can infer those of some others.
    let is_inferred =
        |family: Family| family.tools().is_some_and(|tools| !tools.primitives.is_some_and(|it| it.instantiates()));
    let suits =
        |chip: Family| family(built).map_or(Family::UNTARGETED.contains(&chip) || is_inferred(chip), |it| it == chip);
    if settings.board.is_none() && !family(&settings).is_none_or(suits) {
        return Err(Error::input("the design's multipliers and memories were planned for another family of chips")
            .help("build it again with this --target"));
    }
    Ok(settings)
}

/// The smallest chip that holds the estimate, or else the largest.
fn smallest_chip(hardware: &Hardware, family: Family) -> Target {
    let holds = |target: &&Target| {
        let pairs = hardware.resources.by_name().into_iter().zip(target.capacity.by_name());
        pairs.into_iter().all(|((_, used), (_, capacity))| used <= capacity)
    };
    let mut chips = TARGETS.iter().filter(|target| target.family == family);
    *chips.clone().find(holds).or(chips.next_back()).expect("each family has a target")
}
