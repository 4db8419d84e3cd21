//! Sheets of codes and tokens, as people and spreadsheets save them.
//!
//! `table` splits a file into rows, and `header` tells which column holds what. `codes` and `tokens` read the two
//! kinds of sheet. `tokens_text` and `tokens_file` add to a sheet of tokens.

pub mod codes;
pub mod formula;
mod header;
mod line_numbers;
pub mod names;
mod separator;
pub mod table;
pub mod tokens;
pub mod tokens_file;
pub mod tokens_text;
