//! Names some lines of a sheet in a message.

const MAX_LINES_NAMED: usize = 20;

/// By number only, as a line may hold a secret.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LineNumbers {
    first_few: Vec<usize>,
    count: usize,
}

impl LineNumbers {
    pub fn push(&mut self, line: usize) {
        self.count += 1;
        if self.count <= MAX_LINES_NAMED {
            self.first_few.push(line);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }
}

/// Such as `line 3`, or `lines 1, 2 and 5 more`.
impl std::fmt::Display for LineNumbers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let noun = if self.count == 1 { "line" } else { "lines" };
        let numbers: Vec<_> = self.first_few.iter().map(usize::to_string).collect();
        write!(f, "{noun} {}", numbers.join(", "))?;
        if self.count > numbers.len() {
            write!(f, " and {} more", self.count - numbers.len())?;
        }
        Ok(())
    }
}
