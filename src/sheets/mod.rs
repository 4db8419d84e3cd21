//! Sheets of codes and tokens, as people and spreadsheets save them.

pub mod codes;
pub mod formula;
mod records;
mod rows;
pub mod tokens;
pub mod tokens_file;
pub mod tokens_text;
