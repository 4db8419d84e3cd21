//! The wrappers under which games run. A launcher's own window is none of them.

use super::program::file_name;

/// What to call the game, if these are the arguments of such a wrapper.
pub fn game_run_by(arguments: &[&str]) -> Option<String> {
    // Lutris's wrapper renames itself where Python has setproctitle.
    if arguments.first()?.starts_with("lutris-wrapper: ") {
        return Some("lutris-wrapper".into());
    }
    let (program, rest) = without_python(arguments).split_first()?;
    match file_name(program) {
        "reaper" => steam_game(rest),
        // Both Lutris and Heroic run Proton through umu.
        name @ ("lutris-wrapper" | "umu-run" | "umu_run.py") => Some(name.into()),
        // Heroic's clients for the stores, which also download and sync. Epic's ends once it has started the game.
        name @ ("gogdl" | "nile" | "legendary") if rest.contains(&"launch") => Some(name.into()),
        _ => None,
    }
}

/// A script's own arguments follow its interpreter and that one's options.
fn without_python<'a>(arguments: &'a [&'a str]) -> &'a [&'a str] {
    let [interpreter, rest @ ..] = arguments else { return arguments };
    if !file_name(interpreter).starts_with("python") {
        return arguments;
    }
    let options = rest.iter().take_while(|argument| argument.starts_with('-')).count();
    &rest[options..]
}

/// `SteamLaunch AppId=N -- …`. With `Install=1`, Steam is only setting the game up.
fn steam_game(arguments: &[&str]) -> Option<String> {
    let end = arguments.iter().position(|argument| *argument == "--")?;
    let options = &arguments[..end];
    if !options.contains(&"SteamLaunch") || options.contains(&"Install=1") {
        return None;
    }
    let id: u64 = options.iter().find_map(|option| option.strip_prefix("AppId=")?.parse().ok())?;
    Some(format!("steam-app-{id}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn game(command: &str) -> Option<String> {
        game_run_by(&command.split('|').collect::<Vec<_>>())
    }

    #[test]
    fn each_launchers_wrapper_is_a_game() {
        let cases = [
            ("/steam/ubuntu12_32/reaper|SteamLaunch|AppId=4000|--|/games/run.sh|Install=1", "steam-app-4000"),
            ("lutris-wrapper: Either/Or||", "lutris-wrapper"),
            ("/usr/bin/python3|/usr/share/lutris/bin/lutris-wrapper|Puzzle|0|0|/games/run.sh", "lutris-wrapper"),
            ("python3.13|-sP|/usr/bin/umu-run|/games/puzzle.exe", "umu-run"),
            ("/opt/Heroic/bin/gogdl|--auth-config-path|/auth.json|launch|/games/puzzle|12", "gogdl"),
            ("./nile|launch|puzzle", "nile"),
            ("./legendary|launch|puzzle", "legendary"),
        ];
        for (command, name) in cases {
            assert_eq!(game(command).as_deref(), Some(name), "{command}");
        }
    }

    #[test]
    fn windows_installers_downloads_and_mentions_are_not() {
        let commands = [
            "/steam/ubuntu12_32/steam|-silent",
            "/steam/reaper|SteamLaunch|AppId=4000|Install=1|--|iscriptevaluator",
            "/opt/REAPER/reaper|song.rpp",
            "pgrep|-f|reaper|SteamLaunch|AppId=4000|--",
            "/usr/bin/python3|/usr/bin/lutris|lutris:rungameid/3",
            "less|/usr/share/lutris/bin/lutris-wrapper",
            "/opt/Heroic/heroic|--type=gpu-process",
            "/opt/Heroic/bin/gogdl|download|12",
            "python3",
            "",
        ];
        for command in commands {
            assert_eq!(game(command), None, "{command}");
        }
    }
}
