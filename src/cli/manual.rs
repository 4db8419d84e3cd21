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
    let (mut page, program) = (Vec::new(), Man::new(Cli::command()));
    for section in
        [Man::render_title, Man::render_name_section, Man::render_synopsis_section, Man::render_description_section]
    {
        section(&program, &mut page)?;
    }
    for command in Cli::command().get_subcommands() {
        let (mut text, man) = (Vec::new(), Man::new(command.clone().disable_help_flag(true)));
        man.render_description_section(&mut text)?;
        if command.get_arguments().next().is_some() {
            man.render_options_section(&mut text)?;
        }
        let heading = format!(".SH \"meris-agent {}\"", command.get_name());
        page.extend(String::from_utf8(text)?.replace(".SH DESCRIPTION", &heading).replace(".SH OPTIONS\n", "").bytes());
    }
    program.render_options_section(&mut page)?;
    program.render_extra_section(&mut page)?;
    print(page)
}

fn print(text: Vec<u8>) -> Outcome {
    output::say(String::from_utf8(text)?.trim_end())?;
    success_if(true)
}
