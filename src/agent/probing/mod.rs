//! Which child process reads which card, and when.

#[cfg(test)]
pub mod fake_backends;
pub mod schedule;
pub mod supervisor;
#[cfg(test)]
mod tests;
