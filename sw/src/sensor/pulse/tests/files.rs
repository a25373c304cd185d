use crate::data::Fault;
use crate::sensor::pulse::trace::parse;
use crate::sensor::{Trace, TraceFormat};
use std::io::Write;

/// 24 rows, a millisecond apart, of a current that climbs by half a nanoampere in each. In `row`, `{s}` and `{ms}`
/// stand for the time, and `{A}`, `{uA}` and `{nA}` for the current.
fn table(head: &str, row: &str) -> String {
    let fill = |ms: f64| {
        let values = [("{s}", ms / 1e3), ("{ms}", ms), ("{nA}", 1.0 + ms / 2.0), ("{uA}", (2.0 + ms) / 2e3)];
        let row = row.replace("{A}", &format!("{:E}", (2.0 + ms) / 2e9));
        values.iter().fold(row, |row, (mark, value)| row.replace(mark, &value.to_string())) + "\n"
    };
    (0..24).map(f64::from).map(fill).fold(format!("{head}\n"), |text, row| text + &row)
}

fn read(text: &str, options: &str) -> Result<Trace, String> {
    let words: Vec<&str> = options.split(' ').collect();
    let option = |name: &str| words.windows(2).find(|pair| pair[0] == name).map(|pair| pair[1].to_owned());
    let format = TraceFormat {
        time_unit: option("--time-unit"),
        current_unit: option("--current-unit"),
        column: option("--column"),
        time_column: option("--time-column"),
        trace: option("--trace").map(|number| number.parse().unwrap()),
        from: option("--from"),
        to: option("--to"),
    };
    parse([(None, text)], &format).map_err(|Fault(message)| message)
}

fn is_whole(trace: &Trace) -> bool {
    let is_right =
        |at: usize| (trace.times_ms[at] - at as f64).hypot(trace.currents_na[at] - 1.0 - at as f64 / 2.0) < 1e-9;
    trace.times_ms.len() == 24 && (0..24).all(is_right)
}

#[track_caller]
fn assert_all_read(texts: &[String]) {
    let fault = |text: &String| {
        let read = read(text, "");
        (!read.as_ref().is_ok_and(is_whole)).then(|| format!("{text:.200}\n{:?}\n\n", read.map(|trace| trace.notes)))
    };
    let faults: String = texts.iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn units_and_columns_are_read_from_the_headings() {
    assert_all_read(&[
        table("time_ms,current_nA", "{ms},{nA}"),
        table("Time (s),Photocurrent (A),Dark current (A)", "{s},{A},1e-9"),
        table("Photocurrent vs time\nRange,1 nA\n\nI [µA];V;t / s", "{uA};1;{s}").replace('.', ","),
        table("# t(ms) I(nA)", "{ms}   {nA}"),
        table("Time (ms) Current (nA)", "{ms} {nA}"),
        table("时间（ms）,电流（µA）", "{ms},{uA}"),
        table("Zeit (ms);Strom (n A)", "{ms};{nA}"),
        table("Time (s),Gate current (A),Id (A)", "{s},1e-12,{A}"),
        table("ID,Time (s),Ig (A),Current (A),Current range (A)", "{ms},{s},1e-12,{A},1e-6"),
        table("Time (s),Current (10^-9 A)", "{s},{nA}"),
        table("Time (×10⁻³ s),Current (x1E-6 A)", "{ms},{uA}"),
        table("Time (s),Current / 10^-9 A", "{s},{nA}"),
        table("Time (s),Current (nA) at 5 V,Pressure (Pa)", "{s},{nA},3.5"),
        table("# Time, s,Current, nA", "{s},{nA}"),
        table(",time (s),current (A)", "{ms},{s},{A}"),
        table("\"Time, s\",\"Current, A\"", "\"{s}\",\"{A}\""),
        table("Integration time (ms),20\nCurrent limit (mA),1\nt (s),I (nA)", "{s},{nA}") + "Mean,6.75\n",
        table("t (ms),I (nA)", "{ms},{nA}").replace("\n12,", "\n# Light on\n12,"),
        table("t (ms),I (nA)", "{ms},{nA}").replace("\n3,", "\n# Light on, 5 mW\n3,"),
        table("t (ms),I (nA)", "{ms},{nA}").replace("\n21,", "\nt (ms),I (nA)\n21,"),
    ]);
}

#[test]
fn instruments_exports_are_read_as_they_come() {
    let labview = |names: &str, units: &str, row| {
        let head = format!(
            "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\nTime\t09:12:44.5\n***End_of_Header***\t\n\t\n\
             Channels\t2\nSamples\t24\t24\nTime\t09:12:44.5\t09:12:44.5\nY_Unit_Label\t{units}\nX_Dimension\tTime\tTime\n\
             X0\t0.00E+0\t0.00E+0\nDelta_X\t0.001000\t0.001000\n***End_of_Header***\t\t\nX_Value\t{names}\tComment"
        );
        table(&head, row)
    };
    let beside =
        ["Record Length,2.4e+01", "Sample Interval,1e-03", "Source,CH1", "Vertical Units,A", "Horizontal Units,s"];
    let beside = beside
        .iter()
        .fold(table("", ",,,{s},{A},"), |text, setting| text.replacen("\n,,", &format!("\n{setting},"), 1));
    assert_all_read(&[
        // A Keithley source meter's buffer.
        table(
            "Style,Standard\nAppend Mode,1\nCapacity,100000\nCount,24\nBase Time,03/04/2025 10:00:00.1\n\
             Reading,Unit,Range Digits,Disp Digits,Math,Origin,Value,Unit,Digits,Output,Relative Time",
            "{A},Amp DC,1e-8,5.5,F,Main,0.1,Volt DC,2,T,{s}",
        ),
        // A Keysight B1500, with its units in another order than its columns.
        table(
            "SetupTitle, I/V-t Sampling\nTestParameter, Interval, 0.001, 24\n\
             AnalysisSetup, Analysis.Setup.Vector.List.Datum.Name, Id, Ig, Time, Vd\n\
             AnalysisSetup, Analysis.Setup.Vector.List.Datum.Unit, A, A, s, V\n\
             Dimension1, 24, 24, 24, 24\nDimension2, 1, 1, 1, 1\nDataName, Time, Vd, Ig, Id",
            "DataValue, {s}, 0.1, 1E-12, {A}",
        ),
        // Origin's long names, units and comments.
        table("Time\tCurrent\ns\tnA\npulse 80 ms\tdevice A", "{s}\t{nA}"),
        table("Time\tCurrent\nms\t\\g(m)A\n\t405", "{ms}\t{uA}"),
        table("A\tB\nms\tnA", "{ms}\t{nA}"),
        labview("Bias\tDevice", "Volts\tAmps", "{s}\t0.5\t{A}"),
        labview("Untitled\tUntitled 1", "Amps\tVolts", "\t{A}\t0.5").replace('.', ","),
        // Oscilloscopes: two of Tektronix, then Keysight, Rigol and PicoScope.
        table("Model,MSO\nHorizontal Units,s\nSample Interval,0.001\nVertical Units,A\nLabel,\nTIME,CH1", "{s},{A}"),
        beside,
        table("x-axis,1,2\nsecond,Volt,Ampere", "{s},3.3,{A}"),
        table("X,CH1,Start,Increment,\nSequence,Ampere,0.0e+00,1.0e-03,", "{ms},{A},"),
        table("Time,Channel A\n(ms),(uA)\n", "{ms},{uA}"),
    ]);
}

#[test]
fn a_file_that_does_not_say_gets_the_options_to_add() {
    for (text, options) in [
        (table("time,current (A),V", "{s},{A},1"), "--time-unit s"),
        (table("Time,DrainI,DrainV,GateI", "{s},{A},0.1,1e-12"), "--time-unit s --current-unit A"),
        (table("t (s),I1 (A),I2 (A)", "{s},{A},2e-9"), "--column 2"),
        (table("t (s),I (A),t (ms),I (A)", "{s},{A},{ms},2e-9"), "--column 2"),
        (table("# Time, s,1,2", "{s},{A},2e-9"), "--column 1 --current-unit A"),
        (table("Time (s),Gate current (A)", "{s},{A}"), "--column 2"),
        (table("Time (s),Device A", "{s},{A}"), "--current-unit A"),
        (table("Time (s),J (mA/cm2)", "{s},{A}"), "--current-unit A"),
        (table("Time (s),I x 10^9 (A)", "{s},{A}"), "--current-unit A"),
        (table("Time (s),CH1 (V)", "{s},{uA}"), "--current-unit 1e-6A"),
        (table("", "{s},{A}").trim_start().into(), "--time-unit s --current-unit A"),
        (table("t (s),I (A)", "{s},{A}") + &table("t (s),I (A)", "{s},2e-9"), "--trace 1"),
    ] {
        let message = read(&text, "").map(|trace| trace.notes).unwrap_err();
        assert!(message.ends_with(&format!(": {options}")), "{message}");
        assert!(is_whole(&read(&text, options).unwrap()), "{message}");
    }
}

#[test]
fn options_choose_the_columns_the_trace_and_the_window() {
    let pairs = table("t (s),I (A),t (ms),Sample B (nA)", "{s},2e-9,{ms},{nA}");
    assert!(is_whole(&read(&pairs, "--column 4").unwrap()));
    assert!(is_whole(
        &read(&table("a,b,c", "1,{nA},{ms}"), "--time-column c --column B --time-unit ms --current-unit nA").unwrap()
    ));
    let stacked = table("t (s),I (A)", "{s},2e-9") + &table("Run 2\nt (ms),I (nA)", "{ms},{nA}");
    assert!(is_whole(&read(&stacked, "--trace 2").unwrap()));
    assert_eq!(read(&stacked, "--trace 3").unwrap_err(), "there is no trace 3; the file has 2");
    let window = read(&table("t (s),I (A)", "{s},{A}"), "--from 1.5ms --to 0.022").unwrap();
    assert_eq!((window.times_ms[0], window.times_ms.len()), (2.0, 21));
    assert_eq!(window.notes, ["Time: column 1 (`t (s)`) in s.", "Current: column 2 (`I (A)`) in A."]);
}

#[test]
fn false_readings_are_left_out_and_counted() {
    let rows = |reading: fn(usize) -> Option<&'static str>| {
        let cell = |ms: usize| reading(ms).map_or((100.0 + (ms * 7 % 11) as f64 / 10.0).to_string(), String::from);
        read(&(0..60).fold("t (ms),I (nA)\n".to_owned(), |text, ms| text + &format!("{ms},{}\n", cell(ms))), "")
    };
    let left_out = |reading| rows(reading).unwrap().notes.pop().unwrap();
    let marks = |ms: usize| {
        ["+9.9E37", "-9.91e+37", "NaN", "", "#N/A", "OVERFLOW", "199.999E+99"].get(ms.wrapping_sub(30)).copied()
    };
    assert_eq!(left_out(marks), "Readings left out: overflowed or missing (7).");
    assert_eq!(left_out(|ms| (ms / 10 == 2).then_some("0")), "Readings left out: zeros in place of readings (10).");
    assert_eq!(left_out(|ms| (ms / 10 == 2).then_some("105")), "Readings left out: clipped (10).");
    assert_eq!(left_out(|ms| (ms == 9).then_some("-9999")), "Readings left out: lone spikes (1).");
    assert_eq!(rows(|ms| (ms == 30).then_some("1o0")).unwrap_err(), "line 32, column 2: `1o0` is not a number");
    assert!(read(&table("t,I", "{ms} ms,{nA} nA"), "").unwrap_err().starts_with("cells such as `11 ms` hold units"));
}

#[test]
fn a_workbook_is_read_from_the_sheet_that_has_a_trace() {
    let text = |at: &str, words: &str| format!(r#"<c r="{at}" t="inlineStr"><is><t>{words}</t></is></c>"#);
    let row = |ms: usize| {
        format!(r#"<row><c r="B{0}"><v>{ms}</v></c><c r="C{0}"><v>{1}</v></c></row>"#, ms + 3, (2 + ms) as f64 / 2e3)
    };
    let sheet = |rows: String| format!("<worksheet><sheetData>{rows}</sheetData></worksheet>");
    let data = format!(
        "<row>{}{}</row>{}",
        text("B2", "Time (ms)"),
        text("C2", "I (µA)"),
        (0..24).map(row).collect::<String>()
    );
    let kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |id: &str, what: &str, target: &str| {
        format!(r#"<Relationship Id="{id}" Type="{kind}/{what}" Target="{target}"/>"#)
    };
    let links = link("a", "worksheet", "worksheets/a.xml") + &link("b", "worksheet", "worksheets/b.xml");
    let sheets = r#"<sheet name="Notes" sheetId="1" r:id="a"/><sheet name="Data" sheetId="2" r:id="b"/>"#;
    let file = tempfile::Builder::new().suffix(".XLSX").tempfile().unwrap();
    let mut archive = zip::ZipWriter::new(file.as_file());
    for (name, xml) in [
        ("_rels/.rels", format!("<Relationships>{}</Relationships>", link("a", "officeDocument", "xl/workbook.xml"))),
        ("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>")),
        ("xl/workbook.xml", format!(r#"<workbook xmlns:r="{kind}"><sheets>{sheets}</sheets></workbook>"#)),
        ("xl/worksheets/a.xml", sheet(format!("<row>{}</row>", text("A1", "Device 7")))),
        ("xl/worksheets/b.xml", sheet(data)),
    ] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    archive.finish().unwrap();
    let trace = Trace::read(file.path(), &TraceFormat::default()).unwrap();
    assert!(is_whole(&trace));
    assert_eq!(trace.notes[0], "The trace has 24 rows, from sheet `Data`, line 3.");
}
