//! Takes users' and programs' names out of the sentences and paths of a report.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::Value;

use crate::cli::lookup::caller_uid;
use crate::os::ffi::account;

pub const HIDDEN: &str = "[hidden]";

/// What follows one of these in a path is a user's name.
const PARENTS_OF_HOMES: [&str; 4] = ["/home/", "/homes/", "/users/", "/media/"];
/// Accounts below this are the system's, like root and meris-agent.
const FIRST_PERSONAL_UID: u32 = 1000;
/// A shorter argument, like `-c` or `80`, is no name or secret, and hiding it would spoil other text.
const SHORTEST_ARGUMENT: usize = 6;

/// Words to hide wherever they stand, in lower case.
#[derive(Default)]
pub struct PrivateNames(Vec<String>);

impl PrivateNames {
    /// The names and home folders of whoever runs this, and of the state folder's owner.
    pub fn of_users(state_dir: Option<&Path>) -> Self {
        let mut names = Self::default();
        let owner = state_dir.and_then(|folder| folder.metadata().ok()).map(|folder| folder.uid());
        let uids = [Some(caller_uid()), owner].into_iter().flatten();
        for account in uids.filter(|uid| *uid >= FIRST_PERSONAL_UID).filter_map(account) {
            names.add(&account.name);
            names.add_home(&account.home);
        }
        // A user from a directory service may have no account that a static build can find.
        for variable in ["USER", "SUDO_USER"] {
            names.add(std::env::var(variable).ok().filter(|name| name != "root").as_deref().unwrap_or_default());
        }
        names.add_home(Path::new(&std::env::var_os("HOME").unwrap_or_default()));
        names
    }

    /// A service's home is its state folder, and root's names nobody.
    fn add_home(&mut self, home: &Path) {
        let name = home.file_name().unwrap_or_default().to_string_lossy();
        if !["root", "meris-agent", "home"].contains(&name.as_ref()) {
            self.add(&name);
        }
    }

    /// By its path, and by its name alone.
    pub fn add_program(&mut self, program: &str) {
        self.add(program);
        self.add(program.rsplit('/').next().unwrap_or_default());
    }

    pub fn add_argument(&mut self, argument: &str) {
        if argument.len() >= SHORTEST_ARGUMENT {
            self.add_program(argument);
        }
    }

    fn add(&mut self, name: &str) {
        if !name.is_empty() {
            self.0.push(name.to_ascii_lowercase());
            // A path goes as a whole, before a name in it can change it.
            self.0.sort_by_key(|name| std::cmp::Reverse(name.len()));
        }
    }

    pub fn hide_in(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.hidden_in(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.hide_in(field)),
            _ => {}
        }
    }

    fn hidden_in(&self, text: &str) -> String {
        let mut text = without_quotations(text);
        for name in &self.0 {
            text = replace_stretches(&text, |lower, start| whole_word_at(lower, start, name));
        }
        replace_stretches(&text, user_folder_at)
    }
}

/// A message quotes what a user or a plugin wrote, such as a setting that was refused, and that may be anything.
fn without_quotations(text: &str) -> String {
    // A long message may have been cut within its last quotation.
    let all_are_closed = text.replace("\\\"", "").matches('"').count().is_multiple_of(2);
    match (text.find('"'), text.rfind('"')) {
        (Some(first), Some(last)) if first < last && all_are_closed => {
            format!("{}{HIDDEN}{}", &text[..first], &text[last + 1..])
        }
        (Some(first), _) => format!("{}{HIDDEN}", &text[..first]),
        _ => text.to_owned(),
    }
}

/// `length_at` gets the text in lower case and a place in it, and gives the length of what to hide from there.
fn replace_stretches(text: &str, length_at: impl Fn(&str, usize) -> Option<usize>) -> String {
    let lower = text.to_ascii_lowercase();
    let mut result = String::new();
    let mut hidden_up_to = 0;
    for (place, character) in text.char_indices() {
        if place < hidden_up_to {
            continue;
        }
        match length_at(&lower, place) {
            Some(length) => {
                result.push_str(HIDDEN);
                hidden_up_to = place + length;
            }
            None => result.push(character),
        }
    }
    result
}

fn whole_word_at(text: &str, start: usize, word: &str) -> Option<usize> {
    let after = text[start..].strip_prefix(word)?;
    let is_part_of_another = text[..start].ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
    if is_part_of_another { None } else { Some(word.len()) }
}

fn user_folder_at(text: &str, start: usize) -> Option<usize> {
    if !PARENTS_OF_HOMES.iter().any(|parent| text[..start].ends_with(parent)) {
        return None;
    }
    let rest = &text[start..];
    Some(rest.find(['/', ' ', ',', ';', ':', ')']).unwrap_or(rest.len())).filter(|length| *length > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_homes_and_quotations_go_and_the_rest_of_the_sentence_stays() {
        let mut names = PrivateNames::default();
        names.add_home(Path::new("/nfs/staff/ada"));
        names.add_program("/opt/lab/Fold");
        names.add_argument("-c");
        let cases = [
            ("cannot start /opt/lab/Fold: no such file", "cannot start [hidden]: no such file"),
            ("FOLD runs in a folder, -c", "[hidden] runs in a folder, -c"),
            ("/nfs/staff/ada/state on ada-laptop, radar", "/nfs/staff/[hidden]/state on [hidden]-laptop, radar"),
            ("/var/home/zoë/ca.pem and /Users/bob; free", "/var/home/[hidden]/ca.pem and /Users/[hidden]; free"),
            (r#"busy.programs: ["a", "b\"c"] is wrong"#, "busy.programs: [[hidden]] is wrong"),
            (r#"line 3 has "unclosed"#, "line 3 has [hidden]"),
            (r#"it said "one" | "and was cu…"#, "it said [hidden]"),
        ];
        for (text, expected) in cases {
            assert_eq!(names.hidden_in(text), expected);
        }
    }
}
