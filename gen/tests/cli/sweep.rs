use crate::support::{Project, TINY};
use std::fs;

const SWEEP: &str = "sweep tiny.yaml --set training.learning_rate=0.00001,0.02 --seeds 3";

pub fn column(table: &str, name: &str) -> Vec<f64> {
    let mut table = csv::Reader::from_reader(table.as_bytes());
    let at = table.headers().unwrap().iter().position(|heading| heading == name).unwrap();
    table.records().map(|row| row.unwrap()[at].parse().unwrap()).collect()
}

#[test]
fn results_are_the_mean_and_spread_of_separate_runs() {
    let project = Project::tiny();
    project.run(&format!("{SWEEP} -o sweep")).succeeds();
    let alone = [0, 1, 2].map(|seed| {
        let settings = format!("--set training.learning_rate=0.00001 --set training.seed={seed}");
        project.run(&format!("train tiny.yaml {settings} -o one")).succeeds();
        100.0 * project.report("one")["accuracy"]["fixed"].as_f64().unwrap()
    });
    let mean = alone.iter().sum::<f64>() / 3.0;
    let deviation = (alone.iter().map(|run| (run - mean).powi(2)).sum::<f64>() / 2.0).sqrt();
    let results = project.read("sweep/results.csv");
    assert!(deviation > 0.0 && (column(&results, "fixed_accuracy_percent_sd")[0] - deviation).abs() < 1e-3);
    let means = column(&results, "fixed_accuracy_percent_mean");
    assert!((means[0] - mean).abs() < 1e-3 && means[1] > 95.0, "{results}");
    assert_eq!(project.read("sweep/accuracy_by_training_learning_rate.csv").lines().count(), 3);
    let plot = project.read("sweep/accuracy_by_training_learning_rate.svg");
    assert!([">Learning rate<", ">Chance, 50%<", "the mean of 3 seeds<"].iter().all(|text| plot.contains(text)));
}

#[test]
fn a_sweep_resumes_and_its_shards_merge() {
    let project = Project::tiny();
    let done_before = |options: &str, runs: usize| {
        let stdout = project.run(&format!("{SWEEP} {options}")).succeeds().stdout;
        assert!(stdout.contains(&format!(" runs, {runs} done before")), "{stdout}");
    };
    done_before("-o whole", 0);
    let results = project.read("whole/results.csv");
    fs::write(fs::read_dir(project.path("whole/runs")).unwrap().next().unwrap().unwrap().path(), "{\"form").unwrap();
    done_before("-o whole", 5);
    done_before("-o a --shard 1/2 --threads 1", 0);
    done_before("-o b --shard 2/2", 0);
    assert_eq!(fs::read_dir(project.path("a/runs")).unwrap().count(), 3);
    done_before("-o merged --merge a b", 6);
    assert_eq!([project.read("whole/results.csv"), project.read("merged/results.csv")], [&*results; 2]);
    project.write_frames("frames.npz", 100);
    done_before("-o whole", 0);
}

/// A quick network behind the example's sensor.
pub const MOTION: &str = "\
input: {height: 12, width: 12}
sensor: {kernel: sobel_x}
data: {motion: {train: 1600, test: 400, size: [0.2, 0.3]}}
layers:
  - conv: {filters: 8, kernel: 3, padding: same, activation: relu}
  - max_pool: {size: 2}
  - conv: {filters: 16, kernel: 3, padding: same, activation: relu}
  - global_max_pool: {}
  - dense: {units: 8}
training: {epochs: 10, batch_size: 16, learning_rate: 0.005}
";

#[test]
fn a_network_trained_once_is_tested_beside_retrained_ones() {
    let project = Project::empty();
    project.write("motion.yaml", MOTION);
    for kernel in ["sobel_x", "trained"] {
        let sweep = format!("sweep motion.yaml --set sensor.kernel={kernel} --seeds 1 -o sweep");
        let accuracies = |options: &str, reused: &str| {
            let stdout = project.run(&format!("{sweep} {options}")).succeeds().stdout;
            assert!(stdout.contains(reused), "{stdout}");
            column(&project.read("sweep/results.csv"), "fixed_accuracy_percent_mean")
        };
        let plain = accuracies("--set sensor.read_noise_na=0.05,3", "2 runs, 0 done before");
        let both = accuracies("--test-at sensor.read_noise_na=0.05,3 --retrain", "4 runs, 3 done before");
        assert_eq!([both[0], both[1], both[3]], [plain[0], plain[0], plain[1]]);
        assert!(both[2] < both[3] - 3.0, "{both:?}");
        let plot = project.read("sweep/accuracy_by_sensor_read_noise_na.svg");
        assert!(plot.contains(">Network: trained once<") && plot.contains(">Network: retrained<"));
        // Drift comes after training in either case, so the two ways must agree.
        let drifted = accuracies("--test-at sensor.drift_exponent=0.1 --retrain", "2 runs");
        assert!(drifted[0] == drifted[1] && drifted[0] < plain[0], "{drifted:?}");
    }
}

#[test]
fn only_the_test_may_change_after_training() {
    let project = Project::tiny();
    for key in ["sensor.kernel=sobel", "training.epochs=1", "data.seed=1", "data.train=other.npz"] {
        project.run(&format!("sweep tiny.yaml --test-at {key}")).fails(2, "cannot change once the network is trained");
    }
    project.run("sweep tiny.yaml --test-at sensor.variation=0.1").fails(2, "no `sensor:` section");
    project.write("apart.yaml", TINY.replace("frames.npz", "frames.npz, test: other.npz"));
    project.run("sweep apart.yaml --test-at data.test=null").fails(2, "apart from the training frames");
    let run = project.run("sweep tiny.yaml --test-at data.test=other.npz,frames.npz --seeds 1 -o sweep").succeeds();
    assert!(run.stdout.contains("failed: data.test=frames.npz, seed 0: data.test: 200 of the 200"), "{}", run.stdout);
    assert!(project.read("sweep/runs.csv").contains("other.npz,0,100,100,"));
}

#[test]
fn hardware_keys_give_cycles() {
    let project = Project::tiny();
    project.run("sweep tiny.yaml --set hardware.multipliers=2,16 --seeds 1 -o sweep").succeeds();
    let cycles = column(&project.read("sweep/results.csv"), "cycles_per_frame_mean");
    project.run("build tiny.yaml --frames 0 -o built").succeeds();
    assert_eq!(Some(cycles[0]), project.report("built")["hardware"]["cycles_per_frame"].as_f64());
    assert!(cycles[1] < cycles[0]);
}

#[test]
fn a_mistake_stops_a_sweep_at_once_and_a_failed_run_does_not() {
    let project = Project::tiny();
    project.run("sweep tiny.yaml --set training.epochs=1,many -o sweep").fails(2, "training.epochs");
    assert!(!project.path("sweep").exists());
    let run = project.run("sweep tiny.yaml --set data.train=frames.npz,absent.npz --seeds 1 -o sweep").succeeds();
    assert!(run.stdout.contains("failed: data.train=absent.npz, seed 0: absent.npz: "), "{}", run.stdout);
    project.write("mine/results.csv", "mine");
    project.run("sweep tiny.yaml --seeds 1 -o mine").fails(2, "is in the way");
    assert_eq!(project.read("mine/results.csv"), "mine");
}
