use super::{Outcome, output, success_if};
use crate::config::{ConfigError, Loaded};
use crate::net::Connector;
use crate::settings::Config;
use crate::sheets::codes::Sheet;

pub fn run(loaded: &Loaded) -> Outcome {
    Connector::new(&loaded.config)?;
    loaded.warnings.iter().for_each(output::warn);
    output::say(output::table(["KEY", "VALUE", "SOURCE"], loaded.effective()))?;
    if let Some((summary, note)) = sheet(&loaded.config)? {
        output::say(format_args!("\n{summary}"))?;
        note.into_iter().for_each(output::warn);
    }
    success_if(true)
}

/// What the sheet holds for this host, and what is wrong with it, if one is set.
pub fn sheet(config: &Config) -> Result<Option<(String, Option<String>)>, ConfigError> {
    let Some(path) = &config.pairing.codes_file else { return Ok(None) };
    match Sheet::read(path, &config.name) {
        Ok(sheet) => {
            let (name, own, unnamed, others) =
                (&config.name, sheet.own.len(), sheet.unnamed.len(), sheet.for_other_hosts);
            let summary = format!("codes in the sheet: {own} for {name}, {unnamed} unnamed, {others} for other hosts");
            Ok(Some((summary, sheet.note().map(|note| format!("{}: {note}", path.display())))))
        }
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            Ok(Some((format!("the sheet {} isn't there; `run` reads it when it appears", path.display()), None)))
        }
        Err(error) => Err(ConfigError(format!("cannot read `pairing.codes_file` {}: {error}", path.display()))),
    }
}
