//! `everstate rewind`.

use std::{
    collections::BTreeSet,
    io::{self, BufWriter, Write},
    ops::ControlFlow,
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use everstate::{
    history::{
        self, Point, RewindError,
        tools::{Plan, Rewinding, Timeline, read_at, spell_time},
    },
    inspect::Inspector,
    place::Chunk,
    record::Record,
    store::{Select, Store},
};

use crate::{
    diff::{Counts, Printer},
    filter::{Filter, FilterCheck},
    mend,
    output::{counted, printable},
    progress::Progress,
    report,
    source::{Source, journal_of},
    when,
};

/// Shows what it would take to put a world, or a part of it, back as it was, and with --apply does that
///
/// A rewind is a new commit, so a second one can undo it. The game may be running. An entity is chosen if it
/// meets the filters then or now, or has one of the keys. Its parts and its cargo go with it. A choice of
/// places alone leaves the players who are there as they are.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate rewind world.db --to 'before patch 1.3'
  everstate rewind world.db --to '10m ago' --container c/0/0/1 --container c/1/0/1 --apply
  everstate rewind world.db --to 2027-01-02T12:00Z --prefab pet --deleted --apply
  everstate rewind world.db --to 4711 --key chest-7 --key player:ada --apply")]
pub(crate) struct Rewind {
    /// The store: sqlite:PATH, a bare path or a postgres:// URL
    store: String,
    /// A point, a point's name, a time such as 2027-01-02T12:00Z, or '10m ago'
    #[arg(long, value_name = "WHEN")]
    to: String,
    /// Makes the changes
    #[arg(long)]
    apply: bool,
    /// Goes ahead even if a conserved total changes
    #[arg(long)]
    force: bool,
    /// Prints a line of JSON for each change, as diff does
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    part: Part,
}

/// The part of a world that a rewind is of. By default it is all.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Filters")]
pub(crate) struct Part {
    /// This entity, besides any that the other filters choose; repeat it for several
    #[arg(long = "key", value_name = "KEY")]
    pub(crate) keys: Vec<String>,
    /// Only those that have been deleted since
    #[arg(long)]
    pub(crate) deleted: bool,
    #[command(flatten)]
    pub(crate) filter: Filter,
}

impl Part {
    pub(crate) fn rewind_to(&self, point: Point) -> history::Rewind {
        let mut rewind = history::Rewind::to(point);
        let (filter, inspector) = (self.filter.clone(), Mutex::new(Inspector::default()));
        let accepts = move |record: &Record| {
            filter.accepts(record, &mut inspector.lock().unwrap_or_else(PoisonError::into_inner))
        };
        if self.filter.asks_what() {
            rewind = rewind.matching(accepts);
        } else if self.filter.asks_where() {
            rewind = rewind.placed(accepts);
        }
        if !self.keys.is_empty() {
            rewind = rewind.keys(&self.keys);
        }
        if self.deleted { rewind.deleted() } else { rewind }
    }

    /// Reports the keys and the filters that no record meets then or now, which are likely to be mistyped.
    fn check(&self, store: &mut dyn Store, point: Point) -> Result<()> {
        let has_filter = self.filter.asks_what() || self.filter.asks_where();
        let select = if has_filter { Select::All } else { Select::Keys(&self.keys) };
        // Of several containers, some may well be empty.
        let mut filter = self.filter.clone();
        filter
            .containers
            .retain(|id| self.filter.containers.len() == 1 || id.parse::<Chunk>().is_err());
        let (mut doubts, mut inspector) = (FilterCheck::new(&filter), Inspector::default());
        let mut unknown = BTreeSet::from_iter(&self.keys);
        let places = Filter { containers: self.filter.containers.clone(), ..Filter::default() };
        let mut has_place = places.containers.len() < 2;
        let mut observe = |record: Record| {
            if record.is_entity() {
                unknown.remove(&record.key);
                has_place |= places.accepts(&record, &mut inspector);
                doubts.observe(&record, &mut inspector);
            }
            match has_place && unknown.is_empty() && doubts.is_settled() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        };
        read_at(journal_of(store)?, point, (select, ""), &mut observe)?;
        store.read(select, &mut observe)?;
        ensure!(
            has_place,
            "no record is in any of those containers, nor was at point {point}; check them"
        );
        if let Some(key) = unknown.first() {
            bail!("no record has the key {key:?}, nor had it at point {point}; check it");
        }
        ensure!(
            !doubts.report()?,
            "that filter chooses nothing, then or now; correct it, or leave it out"
        );
        Ok(())
    }
}

impl Rewind {
    pub(crate) fn run(self) -> Result<()> {
        let mut store: Box<dyn Store> = match self.apply {
            true => mend::open(&self.store)?,
            false => Source::open(&self.store)?.with_history()?,
        };
        let progress = Progress::waiting("Reading");
        let point = when::find(&Timeline::of(journal_of(&mut *store)?)?, &self.to)?.point;
        self.part.check(&mut *store, point)?;
        let (journal, rewind) = (journal_of(&mut *store)?, self.part.rewind_to(point));
        if !self.apply {
            let plan = Plan::of(journal, &rewind)?;
            drop(progress);
            return self.preview(&plan);
        }
        drop(progress);
        let mut rewinding = Rewinding::new(if self.force { rewind.force() } else { rewind });
        let report = mend::wait(|| rewinding.advance(journal)).map_err(with_advice)?;
        let plan = rewinding.plan().expect("a rewind that is done had a plan");
        let told = self.print(plan, ["brought back", "changed", "deleted"]).and_then(|done| {
            let Some(before) = report.before else { return self.say(&unchanged(plan)) };
            self.say(&format!("rewound to {}: {done}", target(plan)))?;
            let part = if self.part.deleted {
                "each key that is listed with a +"
            } else {
                "the same part"
            };
            self.say(&format!("to undo it, rewind {part} to {before}"))
        });
        told.context("rewound, but cannot say so")
    }

    fn preview(&self, plan: &Plan) -> Result<()> {
        let counts = self.print(plan, ["bring back", "change", "delete"])?;
        if plan.edits().is_empty() {
            return self.say(&unchanged(plan));
        }
        self.say(&format!("a rewind to {} would {counts}", target(plan)))?;
        if !(plan.imbalances.is_empty() || self.force) {
            return Err(with_advice(RewindError::Unbalanced(plan.imbalances.clone())));
        }
        self.say("nothing has been changed; add --apply to do it")
    }

    /// Prints the changes and the warnings, and returns the counts in words.
    fn print(&self, plan: &Plan, [revive, change, delete]: [&str; 3]) -> Result<String> {
        let mut printer = Printer::new(BufWriter::new(io::stdout().lock()), self.json);
        for edit in plan.edits() {
            let [was, is] = edit.exists();
            printer.compare(edit.old.as_ref().filter(|_| was), edit.new.as_ref().filter(|_| is))?;
        }
        let Counts { added, removed, changed } = printer.finish()?;
        if let Some(first) = plan.spared_players.first().filter(|_| !self.part.deleted) {
            report::tell(&format!(
                "{} in that place, such as {first:?}, left out; --key takes one along",
                counted(plan.spared_players.len(), "player", "players")
            ));
        }
        let to_place = plan.edits().iter().filter(|edit| edit.is_to_be_placed()).count();
        if to_place > 0 {
            let scenes = counted(to_place, "scene entity is", "scene entities are");
            report::tell(&format!(
                "{scenes} back in play once the game places the level again, as at its start"
            ));
        }
        for imbalance in plan.imbalances.iter().filter(|_| self.force) {
            report::warning(&format!("the rewind is forced, although {imbalance}"));
        }
        Ok(format!("{revive} {added}, {change} {changed} and {delete} {removed}"))
    }

    /// Prints a line for people, which is kept apart from JSON.
    fn say(&self, line: &str) -> Result<()> {
        match self.json {
            true => report::tell(line),
            false => writeln!(io::stdout(), "{}", printable(line))?,
        }
        Ok(())
    }
}

fn target(plan: &Plan) -> String {
    format!("point {} at {}", plan.to.point, spell_time(plan.to.at))
}

fn unchanged(plan: &Plan) -> String {
    format!("nothing that is chosen differs from {}", target(plan))
}

fn with_advice(error: RewindError) -> anyhow::Error {
    match error {
        RewindError::Unbalanced(_) => anyhow!(
            "the rewind is refused: {error}; take the other side along with --key, or add --force"
        ),
        RewindError::InPlay(_) => {
            anyhow!("{error}; nothing has been changed, so try again, or stop that server")
        }
        _ => error.into(),
    }
}
