//! Sheets of codes and tokens, as people and spreadsheets save them.

pub mod codes;
mod rows;
pub mod tokens;
