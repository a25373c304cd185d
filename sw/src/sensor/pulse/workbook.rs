//! The sheets of an `.xlsx` workbook, as text.

use crate::data::{Fault, refuse};
use calamine::{Data, Reader, SheetType, Xlsx};
use std::path::Path;

/// The most that a workbook may hold once unpacked, and that its sheets may take as text.
const MAX_BYTES: usize = 512 << 20;

/// Each sheet's name, and its cells with tabs between them, on the lines of their rows.
pub(super) fn sheets(path: &Path) -> Result<Vec<(String, String)>, Fault> {
    let too_large = || Fault(format!("the workbook holds over {} MiB; save the trace as CSV", MAX_BYTES >> 20));
    let unpacked = zip::ZipArchive::new(std::fs::File::open(path)?)?.decompressed_size();
    if unpacked.is_some_and(|bytes| bytes > MAX_BYTES as u128) {
        return Err(too_large());
    }
    let mut workbook: Xlsx<_> = calamine::open_workbook(path)?;
    let (mut sheets, mut room) = (Vec::new(), MAX_BYTES);
    for sheet in workbook.sheets_metadata().to_vec().into_iter().filter(|sheet| sheet.typ == SheetType::WorkSheet) {
        let mut cells = workbook.worksheet_cells_reader(&sheet.name)?;
        let (mut text, mut at) = (String::new(), (0, 0));
        while let Some(cell) = cells.next_cell()? {
            let (row, column) = cell.get_position();
            let value = match Data::from(cell.get_value().clone()) {
                Data::Empty => continue,
                // With an exponent, no mark can be taken for one of thousands.
                Data::Float(number) if number.fract() != 0.0 => format!("{number:e}"),
                // A date or a time of day is stored in days, whatever its heading says.
                Data::DateTime(_) => "date".into(),
                value => value.to_string().replace(['\t', '\r', '\n', '"'], " "),
            };
            if (row, column) < at {
                refuse!("the workbook's cells are out of order; save it again");
            }
            let (lines, tabs) = ((row - at.0) as usize, (column - if row == at.0 { at.1 } else { 0 }) as usize);
            room = room.checked_sub(lines + tabs + value.len()).ok_or_else(too_large)?;
            text.extend(["\n".repeat(lines), "\t".repeat(tabs), value]);
            at = (row, column);
        }
        sheets.push((sheet.name, text));
    }
    Ok(sheets)
}
