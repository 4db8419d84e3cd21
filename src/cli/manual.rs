//! `completions` and `man`, both generated from the definition of the command line.

use clap::CommandFactory;
use clap_mangen::Man;

use super::args::Cli;
use super::{Outcome, output, success_if};

pub fn completions(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "meris-agent", &mut script);
    print(script)
}

/// One page, with a section for each command.
pub fn man_page() -> Outcome {
    let program = Man::new(Cli::command());
    let mut page = Vec::new();
    program.render_title(&mut page)?;
    program.render_name_section(&mut page)?;
    program.render_synopsis_section(&mut page)?;
    program.render_description_section(&mut page)?;
    for command in Cli::command().get_subcommands() {
        page.extend(command_section(command)?.as_bytes());
    }
    program.render_options_section(&mut page)?;
    program.render_extra_section(&mut page)?;
    print(page)
}

/// The command's description and options, under one heading that names it.
fn command_section(command: &clap::Command) -> anyhow::Result<String> {
    let man = Man::new(command.clone().disable_help_flag(true));
    let mut text = Vec::new();
    man.render_description_section(&mut text)?;
    let has_options = command.get_arguments().next().is_some();
    if has_options {
        man.render_options_section(&mut text)?;
    }
    let heading = format!(".SH \"meris-agent {}\"", command.get_name());
    Ok(String::from_utf8(text)?.replace(".SH DESCRIPTION", &heading).replace(".SH OPTIONS\n", ""))
}

fn print(text: Vec<u8>) -> Outcome {
    output::say(String::from_utf8(text)?.trim_end())?;
    success_if(true)
}
