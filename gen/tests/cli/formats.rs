//! Models as other tools save and name them.

use crate::support::{Project, dense};
use serde_json::Value;
use sw::float::Model;
use sw::graph::Shape;
use sw::onnx::{Ports, export_float};

#[test]
fn a_layer_has_one_name_in_the_plan_in_errors_and_in_set() {
    let (project, long) = (Project::empty(), "long/".repeat(60));
    let names = ["/features/features.0/Conv", "1422", "model/dense[0].weights", &long];
    let mut model = Model::new(Shape::flat(4));
    names.iter().for_each(|&name| _ = model.then(name, Shape::flat(4), dense(4, 4)));
    project.write("m.onnx", export_float(&model, &Ports::channels_last(&model)));
    for (layer, name) in names.into_iter().enumerate() {
        let set = format!("--set hardware.layers.{name}.multipliers=1 --set precision.layers.{name}.weights=4");
        let plan: Value =
            serde_json::from_str(&project.run(&format!("plan m.onnx --json {set}")).succeeds().stdout).unwrap();
        assert!(plan["layers"][layer]["name"] == name && plan["layers"][layer]["multipliers"].as_u64() <= Some(1));
        project
            .run(&format!("plan m.onnx --set precision.layers.{name}.weights=99"))
            .fails(2, &format!("{name}.weights: must"));
    }
    project.run("build m.onnx --input-range -1,1 -o out").succeeds();
    assert_eq!(project.report("out")["hardware"]["layers"][3]["name"], long);
}

#[test]
fn the_input_size_is_set_by_a_flag_or_a_key() {
    let project = Project::empty();
    let mut model = Model::new(Shape::new(4, 4, 2));
    model.then("relu", model.frame(), sw::float::Op::Activation(sw::ops::Activation::Relu));
    project.write("m.onnx", export_float(&model, &Ports::channels_last(&model)));
    project.write("m.yaml", "{model: m.onnx, input: {size: [6, 10]}}");
    for source in ["m.yaml", "m.onnx --input-size 6x10", "m.onnx --input-size input=6,10"] {
        project.run(&format!("train {source} --input-range -1,1 -o out")).succeeds();
        assert_eq!(project.report("out")["input"]["shape"], serde_json::json!([6, 10, 2]));
    }
    project.run("plan m.onnx --input-size 6").fails(2, "the size [6] does not suit its shape [1, 4, 4, 2]");
    project.run("plan m.onnx --set input.height=6").fails(2, "is set by `size: [HEIGHT, WIDTH]`");
}

#[test]
fn a_keras_file_gets_the_line_that_exports_it() {
    let project = Project::empty();
    ["it's.h5", "m.keras", "saved/saved_model.pb"].into_iter().for_each(|name| project.write(name, "?"));
    project.write("m.yaml", "model: m.keras");
    project.run("build it's.h5").fails(2, r#"write(model)' "it's.h5" "it's.tflite""#);
    project.run("plan m.yaml").fails(2, "from_keras_model(");
    project.run("plan saved").fails(2, "from_saved_model(sys.argv[1]).convert()");
}

#[test]
fn a_quantised_tflite_model_builds_with_no_data() {
    let project = Project::empty();
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../sw/tests/models/tflite");
    let int8 = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).find(|path| {
        path.file_name().unwrap().to_string_lossy().starts_with("int8") && path.extension().unwrap() == "tflite"
    });
    project.write("m.tflite", std::fs::read(int8.unwrap()).unwrap());
    project.run("build m.tflite -o out").succeeds();
    let report = project.report("out");
    assert!(report["data"]["calibration"] == "models_own" && report["simulation"]["mismatches"] == 0, "{report}");
}
