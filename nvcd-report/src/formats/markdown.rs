//! Tables in Markdown, in which the program's names stay text.

use nvcd_records::columns::{Column, ColumnKind};

/// The text with its markup escaped. It must have no line breaks.
pub fn escaped(text: &str) -> String {
    let (mut safe, letters) = (String::new(), Vec::from_iter(text.chars()));
    for (at, &letter) in letters.iter().enumerate() {
        let is_word = |at: Option<usize>| {
            at.and_then(|at| letters.get(at)).is_some_and(|it| it.is_alphanumeric())
        };
        let is_within_a_word = is_word(at.checked_sub(1)) && is_word(Some(at + 1));
        match letter {
            '<' => safe += "&lt;",
            '>' => safe += "&gt;",
            '&' => safe += "&amp;",
            '_' if is_within_a_word => safe.push(letter),
            // A bare address would become a link.
            ':' | '.'
                if letters.get(at + 1) != Some(&'/') && !letters[..at].ends_with(&['w'; 3]) =>
            {
                safe.push(letter)
            }
            ':' | '.' | '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '!' | '$' | '@' => {
                safe.extend(['\\', letter])
            }
            _ => safe.push(letter),
        }
    }
    safe
}

pub fn table(columns: &[Column]) -> String {
    let line = |cell: &dyn Fn(&Column) -> String| {
        format!("| {} |\n", columns.iter().map(cell).collect::<Vec<_>>().join(" | "))
    };
    let rule =
        |column: &Column| if column.kind == ColumnKind::Number { "--:" } else { "---" }.into();
    let rows = 0..columns.first().map_or(0, |column| column.cells.len());
    let head = line(&|column| escaped(&column.heading)) + &line(&rule);
    head + &rows.map(|row| line(&|column| escaped(&column.cells[row]))).collect::<String>()
}

#[cfg(test)]
mod tests {
    use super::escaped;

    #[test]
    fn markup_stays_text() {
        assert_eq!(escaped("dram_read.sum"), "dram_read.sum");
        assert_eq!(escaped("<b>|_a_*[x](http://y)"), r"&lt;b&gt;\|\_a\_\*\[x\](http\://y)");
    }
}
