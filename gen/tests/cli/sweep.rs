use crate::support::Project;
use std::fs;

const SWEEP: &str = "sweep tiny.yaml --set training.learning_rate=0.00001,0.02 --seeds 3";

fn column(csv: &str, name: &str) -> Vec<f64> {
    let at = csv.lines().next().unwrap().split(',').position(|heading| heading == name).unwrap();
    csv.lines().skip(1).map(|line| line.split(',').nth(at).unwrap().parse().unwrap()).collect()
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
