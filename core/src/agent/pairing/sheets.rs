//! The sheets of codes and tokens, as they were last read.

use super::pool::Need;
use crate::agent::command::Command;
use crate::agent::event::{CodeSheet, TokenSheet};
use crate::agent::outbox::{Outbox, Topic};
use crate::config::Config;
use crate::protocol::Token;
use crate::state::Owner;

/// A sheet that isn't configured is an empty one. `None` is one that hasn't been read yet.
#[derive(Default)]
pub struct Sheets {
    codes: Option<CodeSheet>,
    tokens: Option<TokenSheet>,
    /// The sheet of tokens can't be read, or not to its end.
    may_have_more_tokens: bool,
    /// The name from the pool for which the tokens are read, in place of the host's own.
    pub pool_name: Option<String>,
}

/// What the tokens sheet has for one session.
pub enum Lookup<'a> {
    Nothing,
    Token(&'a Token),
    /// It may have a token that can't be used as it stands. Spending a code would then make a second device.
    Unusable(Option<&'a str>),
}

impl Sheets {
    /// Forgets the sheets, and asks for those that the settings name now.
    pub fn watch(config: &Config, pool_name: Option<String>, out: &mut Outbox) -> Self {
        let codes = config.pairing.codes_file.clone();
        let tokens = config.pairing.tokens_file.clone();
        let mut sheets = Self { pool_name: pool_name.clone(), ..Self::default() };
        if codes.is_none() {
            sheets.codes_read(Ok(CodeSheet::default()), out);
        }
        if tokens.is_none() {
            sheets.tokens_read(Ok(TokenSheet::default()), out);
        }
        out.push(Command::WatchSheets { codes, tokens, pool_name });
        sheets
    }

    pub fn have_been_read(&self) -> bool {
        self.codes.is_some() && self.tokens.is_some()
    }

    pub fn codes(&self) -> Option<&CodeSheet> {
        self.codes.as_ref()
    }

    /// Where it can't be read, the codes that were read before stay.
    pub fn codes_read(&mut self, result: Result<CodeSheet, String>, out: &mut Outbox) {
        match result {
            Ok(sheet) => {
                out.warn(Topic::Codes, sheet.warning.clone());
                self.codes = Some(sheet);
            }
            Err(error) => {
                out.warn(Topic::Codes, Some(error));
                self.codes.get_or_insert_default();
            }
        }
    }

    pub fn tokens_read(&mut self, result: Result<TokenSheet, String>, out: &mut Outbox) {
        self.may_have_more_tokens = !result.as_ref().is_ok_and(|sheet| !sheet.is_cut);
        match result {
            Ok(sheet) => {
                out.warn(Topic::Tokens, sheet.warning.clone());
                self.tokens = Some(sheet);
            }
            Err(error) => {
                out.warn(Topic::Tokens, Some(format!("{error}, and no code is spent until then")));
                self.tokens.get_or_insert_default();
            }
        }
    }

    pub fn host_name<'a>(&'a self, config: &'a Config) -> &'a str {
        self.pool_name.as_deref().unwrap_or(&config.name)
    }

    /// Whether both sheets have been read whole, and neither has a line for this host.
    pub fn lack_a_line(&self) -> bool {
        let lacks_tokens = self.tokens.as_ref().is_some_and(|sheet| sheet.by_name.is_empty());
        let lacks_codes = self.codes.as_ref().is_some_and(|sheet| sheet.own.is_empty());
        lacks_tokens && lacks_codes && !self.may_have_more_tokens
    }

    pub fn token_for(&self, need: &Need, config: &Config) -> Lookup<'_> {
        // A host's old token may have had another name, from `pair --name`.
        let name = if need.owner == Owner::Host { self.host_name(config) } else { &need.name };
        match self.tokens.as_ref().and_then(|sheet| sheet.by_name.get(&name.to_lowercase())) {
            Some(Ok(token)) => Lookup::Token(token),
            Some(Err(problem)) => Lookup::Unusable(Some(problem)),
            None if self.may_have_more_tokens => Lookup::Unusable(None),
            None => Lookup::Nothing,
        }
    }
}
