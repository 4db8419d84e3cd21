//! Keeps a spreadsheet from running a cell as a formula.

use std::borrow::Cow;

/// Some spreadsheets take the full-width forms too.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Puts an apostrophe before text that would be a formula. The reader of sheets takes it off again.
pub fn as_text(cell: &str) -> Cow<'_, str> {
    if cell.trim_start().starts_with(FORMULA_STARTS) { format!("'{cell}").into() } else { cell.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cell_that_starts_like_a_formula_is_marked() {
        for cell in ["=1+1", "+x", "-x", "@SUM(A1)", "\t=x", " ＝x"] {
            assert_eq!(as_text(cell), format!("'{cell}"));
        }
        for cell in ["", "rig-07", "a=b"] {
            assert_eq!(as_text(cell), cell);
        }
    }
}
