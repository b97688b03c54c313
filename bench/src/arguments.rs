//! The command line.

use crate::{report::Format, row::Row};

#[derive(Debug, PartialEq)]
pub(crate) enum Output {
    Figures(Format),
    /// Of the JSON on standard input. Nothing is run.
    Chart,
}

pub(crate) struct Arguments<'a> {
    pub(crate) output: Output,
    pub(crate) rows: Vec<&'a Row>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum UsageError {
    #[error("unknown flag `{0}`")]
    UnknownFlag(String),
    #[error("no row starts with `{0}`")]
    UnknownPrefix(String),
    #[error("there can be only one prefix, and `{0}` is a second")]
    SecondPrefix(String),
}

impl<'a> Arguments<'a> {
    pub(crate) fn parse(
        words: impl IntoIterator<Item = String>,
        rows: &[&'a Row],
    ) -> Result<Self, UsageError> {
        let (mut output, mut prefix) = (Output::Figures(Format::Table), None);
        for word in words {
            match word.as_str() {
                "--json" => output = Output::Figures(Format::Json),
                "--chart" => output = Output::Chart,
                flag if flag.starts_with('-') => return Err(UsageError::UnknownFlag(word)),
                _ if prefix.is_some() => return Err(UsageError::SecondPrefix(word)),
                _ => prefix = Some(word),
            }
        }
        let prefix = prefix.unwrap_or_default();
        let rows: Vec<_> =
            rows.iter().copied().filter(|row| row.name.starts_with(&prefix)).collect();
        if rows.is_empty() {
            return Err(UsageError::UnknownPrefix(prefix));
        }
        Ok(Self { output, rows })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<(Output, Vec<&'static str>), UsageError> {
        let rows: Vec<_> = crate::sync::ROWS.iter().collect();
        let Arguments { output, rows } =
            Arguments::parse(line.split_whitespace().map(String::from), &rows)?;
        Ok((output, rows.iter().map(|row| row.name).collect()))
    }

    #[test]
    fn prefix() {
        let moving = vec!["sync/moving-64", "sync/moving-1"];
        assert_eq!(parse("sync/moving"), Ok((Output::Figures(Format::Table), moving.clone())));
        assert_eq!(parse("sync/moving --json"), Ok((Output::Figures(Format::Json), moving)));
        assert_eq!(parse("").unwrap().1.len(), crate::sync::ROWS.len());
    }

    #[test]
    fn misuse() {
        assert_eq!(parse("--csv"), Err(UsageError::UnknownFlag("--csv".into())));
        assert_eq!(parse("moving"), Err(UsageError::UnknownPrefix("moving".into())));
        assert_eq!(parse("sync file"), Err(UsageError::SecondPrefix("file".into())));
    }
}
