//! Measures Everstate beside its peers. `docs/performance.md` has the method.
//!
//! A family of rows is a module with a `ROWS` table, named in [`FAMILIES`].

#![deny(unsafe_code)]

mod app;
mod arguments;
mod chart;
mod crowd;
mod file;
mod folder;
mod growth;
mod heap;
mod net;
mod report;
mod row;
mod server;
mod standard;
mod store;
mod sync;

use std::{
    env,
    error::Error,
    io::{self, Write},
    process::ExitCode,
};

use crate::{
    arguments::{Arguments, Output},
    row::Row,
};

const FAMILIES: &[&[Row]] =
    &[sync::ROWS, net::ROWS, file::ROWS, store::ROWS, growth::ROWS, crowd::ROWS];

fn main() -> ExitCode {
    let rows: Vec<_> = FAMILIES.iter().copied().flatten().collect();
    let words = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let outcome = match (env::var(crowd::STORE_VARIABLE), env::var(net::LIBRARY_VARIABLE)) {
        (Ok(store), _) => Ok(crowd::serve(&store)),
        (_, Ok(library)) => Ok(net::serve(&library)),
        _ => Arguments::parse(words, &rows).map(run),
    };
    match outcome {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(error)) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
        Err(error) => {
            eprintln!("error: {error}\n\nusage: bench/run [--json | --chart] [PREFIX]\n\nrows:");
            rows.iter().for_each(|row| eprintln!("  {}", row.name));
            ExitCode::from(2)
        }
    }
}

fn run(Arguments { output, rows }: Arguments<'_>) -> Result<(), Box<dyn Error>> {
    let mut out = io::stdout();
    let Output::Figures(format) = output else {
        let svg = chart::draw(&io::read_to_string(io::stdin())?, &rows)?;
        return Ok(out.write_all(svg.as_bytes())?);
    };
    format.write_heading(&mut out)?;
    for row in rows {
        let samples = (row.measure)().map_err(|error| format!("{}: {error}", row.name))?;
        format.write_row(&mut out, row, samples.medians())?;
    }
    Ok(())
}
