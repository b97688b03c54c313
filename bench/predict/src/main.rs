//! Measures client-side prediction, and prints a Markdown table with a column for each library.
//!
//! A library is a module that implements [`Game`], named in [`LIBRARIES`].

#![deny(unsafe_code)]

mod check;
mod delay;
mod everstate;
mod game;
mod lightyear;
mod row;
mod workload;

use std::process::ExitCode;

use crate::{
    check::{check_frames, check_worlds},
    game::{FrameReport, Game},
    row::{ROWS, Row},
    workload::{STEPS_PER_SECOND, Scenario},
};

const LIBRARIES: &[Library] = &[
    Library::new::<everstate::EverstateGame>("Everstate"),
    Library::new::<lightyear::LightyearGame>("lightyear"),
];

/// A figure is the median of this many rounds. Each round is a new game.
const ROUNDS: usize = 7;

/// Long enough for the client to connect, receive the world and settle its clock. lightyear's
/// client starts too far ahead, and takes about 20 seconds to fall back.
const WARM_UP_FRAMES: u32 = 25 * STEPS_PER_SECOND;

const MEASURED_FRAMES: u32 = 10 * STEPS_PER_SECOND;

/// The measured frames of one game.
type Round = Vec<FrameReport>;

struct Library {
    name: &'static str,
    new_game: fn(Scenario) -> Box<dyn Game>,
}

impl Library {
    const fn new<G: Game + 'static>(name: &'static str) -> Self {
        Self { name, new_game: |scenario| Box::new(G::new(scenario)) }
    }

    fn play_round(&self, scenario: Scenario) -> Result<Round, String> {
        let mut game = (self.new_game)(scenario);
        for _ in 0..WARM_UP_FRAMES {
            game.frame();
        }
        let frames: Round = (0..MEASURED_FRAMES).map(|_| game.frame()).collect();
        check_worlds(game.as_mut())?;
        check_frames(scenario, &frames)?;
        Ok(frames)
    }
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), String> {
    let names: Vec<_> = LIBRARIES.iter().map(|library| library.name).collect();
    println!("| Row | {} | Lead |", names.join(" | "));
    println!("|---|{}", "--:|".repeat(names.len() + 1));
    for scenario in [Scenario::Nudged, Scenario::Steady] {
        let rounds_by_library = play_rounds(scenario)?;
        for row in ROWS.iter().filter(|row| row.scenario == scenario) {
            let figures: Vec<_> =
                rounds_by_library.iter().map(|rounds| median_figure(row, rounds)).collect();
            let cells: Vec<_> = figures.iter().map(|&figure| row.unit.format(figure)).collect();
            println!("| `{}` | {} | {:.2} |", row.name, cells.join(" | "), figures[1] / figures[0]);
        }
    }
    Ok(())
}

/// The libraries take turns, so that a busy spell on the machine slows all of them.
fn play_rounds(scenario: Scenario) -> Result<Vec<Vec<Round>>, String> {
    let mut rounds_by_library = vec![Vec::new(); LIBRARIES.len()];
    for _ in 0..ROUNDS {
        for (library, rounds) in LIBRARIES.iter().zip(&mut rounds_by_library) {
            let round = library.play_round(scenario);
            rounds.push(round.map_err(|error| format!("{}, {scenario:?}: {error}", library.name))?);
        }
    }
    Ok(rounds_by_library)
}

fn median_figure(row: &Row, rounds: &[Round]) -> f64 {
    let mut figures: Vec<_> = rounds.iter().map(|frames| (row.figure)(frames)).collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
