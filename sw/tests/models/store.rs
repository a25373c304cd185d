use crate::compare::quantise;
use proptest::prelude::*;
use serde_json::Value;
use sw::quantise::Precision;
use sw::random::{cases, sketches};
use sw::{fixed, store};

fn numbers(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().take(3).flat_map(numbers).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(numbers).collect(),
        Value::Number(_) => vec![value],
        _ => Vec::new(),
    }
}

proptest! {
    #![proptest_config(cases(200))]

    #[test]
    fn models_come_back_whole_or_not_at_all(sketch in sketches(7), at: prop::sample::Index, bit in 0..8u8) {
        let (float, data) = sketch.float(true);
        let models = (float.clone(), quantise(&float, &data, &Precision::default())?);
        let mut bytes = store::to_bytes(&models.0, &models.1);
        prop_assert_eq!(&store::from_bytes(&bytes)?, &models);
        let at = at.index(bytes.len());
        prop_assert!(store::from_bytes(&bytes[..at]).is_err());
        bytes[at] ^= 1 << bit;
        prop_assert!(store::from_bytes(&bytes).ok().is_none_or(|read| read == models));
    }

    #[test]
    fn an_edited_model_that_is_valid_can_be_run(sketch in sketches(7), edits: [(prop::sample::Index, u8); 20]) {
        let (float, data) = sketch.float(true);
        let json = serde_json::to_value(quantise(&float, &data, &Precision::default())?)?;
        for (at, number) in edits {
            let mut json = json.clone();
            let mut numbers = numbers(&mut json);
            **at.get_mut(&mut numbers) = [0, 1, -1, 2, 70_000, i32::MAX.into(), i64::MAX][usize::from(number) % 7].into();
            if let Some(model) = serde_json::from_value::<fixed::Model>(json).ok().filter(|m| m.validate().is_ok()) {
                let codes = model.reference(&vec![model.formats[0].high; model.graph.frame().elements()]);
                prop_assert!(codes.iter().zip(&model.formats).all(|(codes, of)| codes.iter().all(|&c| of.holds(c))));
            }
        }
    }
}

/// A small network as release 0.1.0 trained it at 4 bits, and the first outputs that it gave there.
#[test]
fn weights_in_format_1_give_what_they_gave() {
    let (float, fixed) = store::from_bytes(include_bytes!("format_1.safetensors")).unwrap();
    let frame = Vec::from_iter((0..64).map(|at| (at * 37 % 256) as f32));
    let by_fixed = fixed.decode(&fixed.graph.output_of(&fixed.reference(&fixed.encode(&frame))));
    assert_eq!(by_fixed[..3], [-299.0, -419.0, 719.0].map(|steps| steps / 256.0));
    assert!((float.output_of(&float.reference(&frame))[0] + 1.166_441).abs() < 1e-5);
}
