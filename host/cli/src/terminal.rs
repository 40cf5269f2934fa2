//! Writing for people.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anyhow::Result;
use bucketwright_driver::is_unprintable;
use comfy_table::{Row, Table, presets};

/// A reader that has seen enough, such as `head`, is no error.
pub(crate) fn line(text: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

pub(crate) fn table(rows: impl IntoIterator<Item = impl Into<Row>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Text that others wrote, as one line that can't steer a terminal or change the direction of writing.
pub(crate) fn printable(text: &str) -> String {
    text.replace(is_unprintable, " ")
}
