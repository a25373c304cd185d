//! Bad input: status 2, and a message that names the cause.

use crate::support::{Project, TINY};

#[test]
fn bad_input_has_status_2_and_a_cause() {
    let project = Project::tiny();
    project.write("typo.yaml", TINY.replace("kernel", "kernal"));
    project.write("wide.csv", "1,2,3\n");
    project.run("train tiny.yaml -o trained").succeeds();
    let cases = [
        ("build absent.yaml", "absent.yaml: "),
        ("build typo.yaml", "--> typo.yaml:4:24"),
        ("build frames.npz", "frames.npz: a spec is text"),
        ("build tiny.yaml --multipliers 0", "hardware.multipliers: must be from 1 to 65536, not 0"),
        ("build tiny.yaml --multipliers 1", "1 multipliers are too few"),
        ("build tiny.yaml --target ecp6", "possible values: ecp5-25k"),
        ("build tiny.yaml --data absent.npz", "absent.npz: "),
        ("build tiny.yaml --input-range -1,1", "input.range: this is for a trained `model`"),
        ("build tiny.yaml -o frames.npz", "frames.npz is a file"),
        ("plan tiny.yaml --fps NaN", "hardware.frames_per_second: expected a number"),
        ("plan tiny.yaml --board icebreaker --target ecp5-25k", "the icebreaker has ice40-up5k"),
        ("plan tiny.yaml --set seed", "expected KEY=VALUE"),
        ("sim .", ". is not a build folder"),
        ("sim trained", "trained holds no hardware"),
        ("predict trained --data wide.csv -o out.npy", "wide.csv: "),
        ("predict trained --data frames.npz -o ./frames.npz", "would replace ./frames.npz, which it reads"),
        ("init tiny.yaml", "tiny.yaml exists already"),
        ("--threads 0", "--threads"),
    ];
    for (line, message) in cases {
        project.run(line).fails(2, message);
    }
    assert!(
        !project.path("out.npy").exists() && !project.path(".systole").exists() && !project.path("out/tiny").exists()
    );
}
