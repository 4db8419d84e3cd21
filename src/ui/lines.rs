//! Fits styled lines to a width, counted in the terminal's columns.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

pub fn spaces(count: usize) -> Span<'static> {
    Span::raw(" ".repeat(count))
}

/// At most `width` columns. An ellipsis marks what was cut.
pub fn cut(line: Line<'static>, width: usize) -> Line<'static> {
    if line.width() <= width {
        return line;
    }
    if width == 0 {
        return Line::default();
    }
    let (mut start, _) = split_at(&line, width - 1);
    let style = start.spans.last().map_or(Style::new(), |span| span.style);
    start.push_span(Span::styled("…", style));
    start
}

/// Exactly `width` columns, with any spaces at the end.
pub fn align_left(line: impl Into<Line<'static>>, width: usize) -> Line<'static> {
    let mut line = cut(line.into(), width);
    line.push_span(spaces(width.saturating_sub(line.width())));
    line
}

/// Exactly `width` columns, with any spaces at the start.
pub fn align_right(line: impl Into<Line<'static>>, width: usize) -> Line<'static> {
    let line = cut(line.into(), width);
    indent(width.saturating_sub(line.width()), line)
}

pub fn indent(columns: usize, line: impl Into<Line<'static>>) -> Line<'static> {
    join([spaces(columns).into(), line.into()])
}

pub fn join(parts: impl IntoIterator<Item = Line<'static>>) -> Line<'static> {
    parts.into_iter().flat_map(|part| part.spans).collect()
}

/// `left` at one edge and `right` at the other. Where both don't fit, `right` is cut first.
pub fn spread(left: Line<'static>, right: Line<'static>, width: usize) -> Line<'static> {
    let left = cut(left, width);
    let room = width.saturating_sub(left.width() + 2);
    join([left, spaces(2).into(), align_right(right, room)])
}

/// Breaks at spaces, and inside a word only where it is longer than a line.
pub fn wrap(line: Line<'static>, width: usize) -> Vec<Line<'static>> {
    // The widest character has two columns, and each line must take at least one character.
    let width = width.max(2);
    let mut lines = Vec::new();
    let mut rest = line;
    while rest.width() > width {
        let (first, remainder) = split_at(&rest, best_break(&rest, width));
        if first.spans.is_empty() {
            break;
        }
        lines.push(first);
        rest = trim_start(remainder);
    }
    lines.push(rest);
    lines
}

/// Like [`wrap`], but the last of `most_lines` takes all the rest, and is cut.
pub fn wrap_within(line: Line<'static>, width: usize, most_lines: usize) -> Vec<Line<'static>> {
    let mut lines = wrap(line, width);
    if lines.len() > most_lines {
        let rest = lines.split_off(most_lines.saturating_sub(1));
        let spaced = rest.into_iter().flat_map(|line| [line, spaces(1).into()]);
        let mut last = join(spaced);
        last.spans.pop();
        lines.push(cut(last, width));
    }
    lines
}

/// The column at which to end a line: after a clause if the rest then fits on the next, or else at the last space.
fn best_break(line: &Line<'static>, width: usize) -> usize {
    let total = line.width();
    let mut last_space = None;
    let mut last_clause = None;
    let mut column = 0;
    let mut previous = "";
    let mut open_brackets = 0;
    for grapheme in line.styled_graphemes(Style::new()) {
        if column > width {
            break;
        }
        if grapheme.symbol == " " && column > 0 {
            last_space = Some(column);
            if matches!(previous, "," | ";") && open_brackets == 0 && total <= column + 1 + width {
                last_clause = Some(column);
            }
        }
        match grapheme.symbol {
            "(" => open_brackets += 1,
            ")" => open_brackets -= 1,
            _ => {}
        }
        column += Span::raw(grapheme.symbol).width();
        previous = grapheme.symbol;
    }
    last_clause.or(last_space).unwrap_or(width)
}

fn trim_start(mut line: Line<'static>) -> Line<'static> {
    for span in &mut line.spans {
        span.content = span.content.trim_start().to_owned().into();
        if !span.content.is_empty() {
            break;
        }
    }
    line
}

/// The first `columns` columns, and the rest. A wide character on the border goes to the rest.
fn split_at(line: &Line<'static>, columns: usize) -> (Line<'static>, Line<'static>) {
    let mut start = Line::default();
    let mut rest = Line::default();
    let mut used = 0;
    for grapheme in line.styled_graphemes(Style::new()) {
        used += Span::raw(grapheme.symbol).width();
        let side = if used <= columns { &mut start } else { &mut rest };
        append(side, grapheme.symbol, grapheme.style);
    }
    (start, rest)
}

pub fn append(line: &mut Line<'static>, text: &str, style: Style) {
    match line.spans.last_mut() {
        Some(span) if span.style == style => span.content.to_mut().push_str(text),
        _ => line.push_span(Span::styled(text.to_owned(), style)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ui::style::{BAD, PLAIN};

    fn wrapped(text: &'static str, width: usize) -> Vec<String> {
        wrap(text.into(), width).iter().map(Line::to_string).collect()
    }

    #[test]
    fn wrapping_breaks_at_spaces_and_splits_only_words_that_are_too_long() {
        assert_eq!(wrapped("one two three four", 7), ["one two", "three", "four"]);
        assert_eq!(wrapped("a /very/long/path b", 8), ["a", "/very/lo", "ng/path", "b"]);
    }

    #[test]
    fn past_the_last_line_the_text_is_cut() {
        let lines = wrap_within("one two three four five".into(), 9, 2);
        assert_eq!(Vec::from_iter(lines.iter().map(Line::to_string)), ["one two", "three fo…"]);
    }

    #[test]
    fn a_last_clause_stays_in_one_piece() {
        assert_eq!(wrapped("busy: in use; free again in 12 s", 28), ["busy: in use;", "free again in 12 s"]);
        assert_eq!(wrapped("python (bob, job 7) holds 1 GiB", 26), ["python (bob, job 7) holds", "1 GiB"]);
    }

    #[test]
    fn wide_characters_count_as_two_columns() {
        assert_eq!(wrapped("显卡显卡显", 5), ["显卡", "显卡", "显"]);
        assert_eq!(align_left("显卡显卡", 6).to_string(), "显卡… ");
    }

    #[test]
    fn styles_survive_a_cut() {
        let line = Line::from(vec![Span::styled("down", BAD), Span::raw(": no answer")]);
        let expected = [Span::styled("down", BAD), Span::styled(": no", PLAIN), Span::styled("…", PLAIN)];
        assert_eq!(cut(line, 9).spans, expected);
    }
}
