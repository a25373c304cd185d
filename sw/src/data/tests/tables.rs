use super::*;

const CLEAN: &str = "label,p0,p1,p2,p3\ncat,0.5,1234.5,-3,4\nd\u{f6}g,1.25,2,3000,4.125\n";

#[test]
fn tables_as_people_save_them_give_the_clean_result() {
    let clean = read("clean.csv", CLEAN).unwrap();
    assert_eq!(clean.values, Values::Reals(vec![0.5, 1234.5, -3.0, 4.0, 1.25, 2.0, 3000.0, 4.125]));
    assert_eq!(clean.labels, Some(vec![0, 1]));
    assert_eq!(clean.classes, ["cat", "d\u{f6}g", "unused 2"]);
    let german = CLEAN.replace(',', ";").replace('.', ",");
    for text in [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', ", "),
        CLEAN.replace('\n', ",\n\n ,,\n"),
        CLEAN.replace('\u{f6}', "o\u{308}").replace('-', "\u{2212}"),
        CLEAN.replace("1234.5", "\"1,234.5\"").replace("3000", "\"3,000\""),
        CLEAN.replace("p3\n", "p3\n,nA,nA,nA,nA\n"),
        format!("Run 7, array B\nLabel,first try\n\n{CLEAN}"),
        format!("# {CLEAN}"),
        format!("sep=;\n{}", german.replace("1234", "1.234").replace("3000", "3.000")),
        german,
        "p3,p2,p1,p0,Label\n4,-3,1234.5,.5,cat\n4.125,3e3,2.0,1.25,d\u{f6}g".into(),
        ",0,1,2,3,label,note\n0,0.5,1234.5,-3,4,cat,\"a, b\"\n1,1.25,2,3000,4.125,d\u{f6}g,\n".into(),
    ] {
        assert_eq!(read("Frames.CSV", &text).as_ref(), Ok(&clean), "{text}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read("frames.tsv", utf16), Ok(clean));
}

#[test]
fn a_table_needs_no_header_or_labels() {
    for text in ["5,6,7,8\n1,2,3,4", "a,b,c,d\n5,6,7,8\n1,2,3,4", "0,1,2,3\n5,6,7,8\n1,2,3,4", "5 6  7 8\n1 2 3 4"] {
        let dataset = read("frames.csv", text).unwrap();
        assert_eq!((dataset.values, dataset.labels), (Values::Bytes(vec![5, 6, 7, 8, 1, 2, 3, 4]), None), "{text}");
    }
}

#[test]
fn a_bad_row_is_refused_with_its_place() {
    for (row, message) in [
        ("1,1,2,3", "line 5: the row has 4 cells, and the header has 5"),
        ("1,1,2,3,4,5", "line 5: the row has 6 cells, and the header has 5"),
        ("1,1,,3,4", "line 5, column 3 (`b`): the cell is empty"),
        ("1,1,2,3,", "line 5, column 5 (`d`): the cell is empty"),
        ("1,1,2,NaN,4", "line 5, column 4 (`c`): `NaN` is not a finite number"),
        ("1,n/a,2,3,4", "line 5, column 2 (`a`): `n/a` is not a number"),
        (",1,2,3,4", "line 5, column 1 (`label`): the label is empty"),
        ("Total,1,2,3,4", "line 5: the one row labelled `Total` looks like a summary and not a frame; delete it"),
        ("3,1,2,3,4", "line 5, column 1 (`label`): the network has no output for the label `3`; its 3 outputs are"),
        ("1,\"1,234\",2,3,4", "line 5, column 2 (`a`): the mark in `1,234` may be for decimals or thousands"),
    ] {
        for end in ["\n", "\r\n", "\r"] {
            let refusal = read("bad.csv", ["Title", "label,a,b,c,d", "0,1,2,3,4", "", row].join(end)).unwrap_err();
            assert!(refusal.starts_with(&format!("bad.csv: {message}")), "{refusal}");
        }
    }
}

#[test]
fn three_digits_after_a_mark_are_read_only_where_that_is_clear() {
    let first = |rows: &str| read("set.csv", format!("label;a;b;c;d\n{rows}")).map(|dataset| dataset.frame(0)[0]);
    assert_eq!(first("0;1.250;2;3;4\n1;21.000;2;3;4"), Ok(1.25));
    assert_eq!(first("0;1,250;2;3;4\n1;21;2;3;4.5e-1"), Ok(1.25));
    assert_eq!(first("0;1.250;2;3;4\n1;0,5;2;3;4"), Ok(1250.0));
    assert!(first("0;1.250;2;3;4\n1;21;2;3;4").unwrap_err().contains("`1.250` may be for decimals or thousands"));
}

#[test]
fn two_spellings_of_a_label_are_refused() {
    let refusal = read("bad.csv", format!("{CLEAN}Cat.,1,2,3,4")).unwrap_err();
    assert!(refusal.starts_with("bad.csv: line 4, column 1 (`label`): the label `Cat.` looks like `cat`"));
}

#[test]
fn a_test_set_may_spell_a_class_another_way() {
    let files = Files::new();
    files.write("train.csv", CLEAN);
    let test = Some(files.write("test.csv", "label,p0,p1,p2,p3\nD\u{d6}G,1,2,3,4\ncat.,1,2,3,5"));
    let parts = Source { test, ..files.source("train.csv") }.frames(SQUARE, 2, 0).unwrap();
    assert_eq!(parts.test.labels, Some(vec![1, 0]));
}

#[test]
fn a_word_among_numbered_labels_is_refused() {
    let refusal = read("bad.csv", format!("label,a,b,c,d\n{}?,1,2,3,4", "2,1,2,3,4\n".repeat(20))).unwrap_err();
    assert!(refusal.starts_with("bad.csv: line 22, column 1 (`label`): the network has no output for the label `?`"));
}

#[test]
fn named_columns_are_matched_by_name() {
    let files = Files::new();
    let test_frame = |names: &str, text: &str| {
        files.write("train.csv", format!("label,{names}\n0,0,0,0,0"));
        let source = Source { test: Some(files.write("test.csv", text)), ..files.source("train.csv") };
        let test = source.samples(SQUARE).map_err(|error| error.to_string())?.1.unwrap();
        Ok::<_, String>(test.values)
    };
    let in_order = Ok(Values::Bytes(vec![1, 2, 3, 4]));
    for text in [
        "T,t,wind speed,rain,label\n1,2,3,4,0",
        "Rain,label,t,Wind_Speed,T\n4,0,2,3,1",
        "time,rain,wind speed,t,T\n99,4,3,2,1",
        "rain,wind speed,t,T\nmm,m/s,s,K\n4,3,2,1",
        "1,2,3,4",
    ] {
        assert_eq!(test_frame("T,t,wind speed,rain", text), in_order, "{text}");
    }
    assert_eq!(test_frame("p3,p2,p1,p0", "p1,p0,p2,p3\n2,1,3,4"), in_order);
    assert!(test_frame("a,b,c,d", "a,b,c,e\n1,2,3,4").unwrap_err().contains("test.csv: there is no column `d`"));
    assert!(test_frame("a,b,c,d", "a,b,c,d,a\n1,2,3,4,5").unwrap_err().contains("one column `a` too many"));
}
