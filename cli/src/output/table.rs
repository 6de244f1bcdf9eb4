//! Borderless columns, one line to a row, as `grep` and `awk` like them.

use std::fmt;

use anstream::adapter::strip_str;

use super::{DIM, paint};

const GAP: usize = 2;

/// A table whose cells may be painted. Outside text in them must be [`super::harmless`].
pub struct Table<const COLUMNS: usize> {
    rows: Vec<[String; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    /// A table with these headings.
    pub fn new(headings: [&str; COLUMNS]) -> Self {
        Self { rows: vec![headings.map(|heading| paint(DIM, heading))] }
    }

    /// A table without headings.
    pub fn bare() -> Self {
        Self { rows: Vec::new() }
    }

    /// Adds a row.
    pub fn row(&mut self, cells: [String; COLUMNS]) -> &mut Self {
        self.rows.push(cells);
        self
    }
}

impl<const COLUMNS: usize> fmt::Display for Table<COLUMNS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |cell: &str| strip_str(cell).map(|text| text.chars().count()).sum::<usize>();
        let widths: [usize; COLUMNS] =
            std::array::from_fn(|column| self.rows.iter().map(|row| width(&row[column])).max().unwrap_or(0));
        for row in &self.rows {
            let mut owed = 0;
            for (cell, column) in row.iter().zip(widths) {
                if !cell.is_empty() {
                    write!(f, "{}{cell}", " ".repeat(std::mem::take(&mut owed)))?;
                }
                owed += column - width(cell) + GAP;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::BAD;

    #[test]
    fn colours_take_no_room_and_lines_end_without_spaces() {
        let mut table = Table::new(["A", "B", "C"]);
        table.row([paint(BAD, "long"), String::new(), "x".into()]).row(["s".into(), "y".into(), String::new()]);
        assert_eq!(strip_str(&table.to_string()).to_string(), "A     B  C\nlong     x\ns     y\n");
    }
}
