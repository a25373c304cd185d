use super::*;

const EIGHT: [u8; 8] = [0, 1, 2, 3, 4, 5, 6, 255];

fn frames() -> Vec<u8> {
    npy("|u1", "False", "(2, 2, 2)", &EIGHT)
}

#[test]
fn a_number_means_itself_in_every_type_and_order() {
    let each = |bytes: fn(u8) -> Vec<u8>| EIGHT.into_iter().flat_map(bytes).collect::<Vec<u8>>();
    let idx = |kind: u8, body: &[u8]| [&[0, 0, kind, 2, 0, 0, 0, 2, 0, 0, 0, 4], body].concat();
    for bytes in [
        frames(),
        gzip(&frames()),
        npy("<f4", "False", "(2, 4)", &each(|x| f32::from(x).to_le_bytes().into())),
        npy(">f8", "False", "(2, 2, 2, 1)", &each(|x| f64::from(x).to_be_bytes().into())),
        npy("<f2", "False", "(2L, 1L, 2L, 2L)", &each(|x| half::f16::from(x).to_le_bytes().into())),
        npy("<i8", "False", "(2, 2, 2)", &each(|x| i64::from(x).to_le_bytes().into())),
        npy("|u1", "True", "(2, 2, 2)", &[0, 4, 2, 6, 1, 5, 3, 255]),
        npz(&[("X", &frames())]),
        idx(0x08, &EIGHT),
        gzip(&idx(0x0B, &each(|x| i16::from(x).to_be_bytes().into()))),
    ] {
        assert_eq!(read("frames", bytes).unwrap().values, Values::Bytes(EIGHT.to_vec()));
    }
    let signed = read("frames", npy("|i1", "False", "(2, 4)", &EIGHT)).unwrap();
    assert_eq!(signed.values, Values::SignedBytes(vec![0, 1, 2, 3, 4, 5, 6, -1]));
}

#[test]
fn labels_are_numbers_names_or_one_hot_rows() {
    let labelled =
        |y: Vec<u8>| read("set.npz", npz(&[("x", &frames()), ("y", &y)])).map(|set| (set.labels.unwrap(), set.classes));
    let numbered = Ok((vec![2, 0], ["0", "1", "2"].map(String::from).to_vec()));
    assert_eq!(labelled(npy("|u1", "False", "(2, 1)", &[2, 0])), numbered);
    assert_eq!(labelled(npy("|b1", "False", "(2, 3)", &[0, 0, 1, 1, 0, 0])), numbered);
    let named = Ok((vec![1, 0], ["a", "up", "unused 2"].map(String::from).to_vec()));
    assert_eq!(labelled(npy("|S2", "False", "(2,)", b"upa\0")), named);
    assert_eq!(labelled(npy("<U2", "False", "(2,)", b"u\0\0\0p\0\0\0a\0\0\0\0\0\0\0")), named);
    assert_eq!(labelled(npy("|u1", "False", "(1,)", &[1])).unwrap_err(), "set.npz: there are 1 labels for 2 samples");
    let refusal = labelled(npy("|u1", "False", "(2,)", &[1, 3])).unwrap_err();
    assert!(refusal.starts_with("set.npz: y[1]: the network has no output for the label `3`; its 3 outputs are `0`"));
}

#[test]
fn labels_and_test_sets_are_found_by_their_usual_names() {
    let files = Files::new();
    let (first, second) = (npy("|u1", "False", "(2,)", &[0, 1]), npy("|u1", "False", "(2,)", &[2, 2]));
    for (name, bytes) in [("train", &first), ("t10k", &second)] {
        files.write(&format!("idx/{name}-images-idx3-ubyte.gz"), gzip(&frames()));
        files.write(&format!("idx/{name}-labels-idx1-ubyte.gz"), gzip(bytes));
    }
    files.write(
        "keras.npz",
        npz(&[("x_test", &frames()), ("y_test", &second), ("x_train", &frames()), ("y_train", &first)]),
    );
    for name in ["idx", "keras.npz"] {
        let source = Source { train: Some(files.path().join(name)), ..Source::default() };
        let Split { train, test, .. } = source.frames(SQUARE, 3, 0).unwrap();
        assert_eq!((train.labels, test.labels), (Some(vec![0, 1]), Some(vec![2, 2])), "{name}");
    }
    files.write("X_box.npy", frames());
    files.write("y_box.npy", second);
    assert_eq!(files.read("X_box.npy", SQUARE).unwrap().labels, Some(vec![2, 2]));
}

#[test]
fn listed_classes_give_the_order_of_the_outputs() {
    let files = Files::new();
    let path = files.write("set.npz", npz(&[("x", &frames()), ("y", &npy("|i1", "False", "(2,)", &[1, 255]))]));
    let classes = Some(vec![Class::Number(-1), Class::Number(1)]);
    let source = Source { train: Some(path.clone()), test: Some(path), classes, ..Source::default() };
    assert_eq!(source.frames(SQUARE, 2, 0).unwrap().test.labels, Some(vec![1, 0]));
}

#[test]
fn what_is_written_reads_back() {
    let dataset = Dataset {
        shape: SQUARE,
        values: Values::Reals(vec![0.5, -1e9, 3.0, 4.0]),
        labels: Some(vec![2]),
        classes: name_outputs(Vec::new(), 3),
        targets: None,
    };
    let mut bytes = std::io::Cursor::new(Vec::new());
    let mut writer = NpzWriter::new(&mut bytes);
    writer.dataset(&dataset, false).unwrap();
    writer.finish().unwrap();
    assert_eq!(read("set.npz", bytes.into_inner()), Ok(dataset));
    let mut bytes = Vec::new();
    write_npy(&mut bytes, &[3], &[1_i32, 2, 3]).unwrap();
    assert_eq!(bytes.len(), 128 + 12);
}

#[test]
fn bad_arrays_are_refused_with_their_place() {
    let nan: Vec<u8> = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, f32::NAN, 0.0].into_iter().flat_map(f32::to_le_bytes).collect();
    for (bytes, message) in [
        (
            npz(&[("x", &npy("<f4", "False", "(2, 2, 2)", &nan))]),
            "x: element [1, 1, 0] is NaN; every value must be a finite number",
        ),
        (npy("|u1", "False", "(3, 4)", &EIGHT), "the data ends before its shape (3, 4) is full; the file is cut short"),
        (npy("|u1", "False", "(1, 4)", &EIGHT), "more data follows the (1, 4) that the header gives"),
        (npy("|u1", "False", "(1, 8)", &EIGHT), "a sample has the shape (8,), and the input is 2x2x1 (4 values)"),
        (npy("|u1", "False", "(0, 4)", &[]), "the array of shape (0, 4) holds no samples"),
        (
            npy("|O", "False", "(2,)", &[]),
            "pickled objects are not read; save the array with .astype(float) or .astype(str)",
        ),
        (npy("<c8", "False", "(1,)", &EIGHT), "elements of type `<c8` are not read; save the array as float32"),
        (b"GIF89a".to_vec(), "this is not a .npz, .npy, IDX, .csv or .tsv file, or a folder of images"),
        (Vec::new(), "the file is empty"),
    ] {
        assert_eq!(read("bad", bytes), Err(format!("bad: {message}")));
    }
}

#[test]
fn bombs_and_lying_headers_are_refused_before_their_data_is_read() {
    let huge = npy("<f8", "False", "(18446744073709551615, 28, 28)", &[]);
    assert!(read("bad", huge).unwrap_err().ends_with("MiB of data, and the limit is 4096 MiB"));
    let many = npy("|u1", "False", "(200000000,)", &[]);
    assert_eq!(read("bad", many).unwrap_err(), "bad: shape (200000000,): an array may have at most 16777216 samples");
    let blank = npy("|u1", "False", "(268435456, 4)", &[0; 1 << 16]);
    for bytes in [gzip(&blank), npz(&[("x", &blank)]), blank] {
        let refusal = read("bad", bytes).unwrap_err();
        assert!(refusal.ends_with("claim to hold 1024 MiB; above 256 MiB, data may be compressed at most 200 to 1"));
    }
}

#[test]
fn a_damaged_archive_fails_its_checksum() {
    let mut bytes = gzip(&frames());
    let checksum = bytes.len() - 8;
    bytes[checksum] ^= 1;
    assert!(read("bad.gz", bytes).unwrap_err().contains("checksum"));
}
