//! One difference between two schemas, in words.

use std::fmt;

use super::{
    Unreadable,
    plan::{Effect, Fit},
    report::Path,
};

/// What a change does to older saves. The most severe verdict sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// Records fail to load: all that have the changed component or field, or only those with certain values.
    Unreadable,
    /// Records load, but some of their data does not reach the game.
    LosesData,
    /// Records load with all of their data, except what is declared as dropped.
    Safe,
}

/// `unreadable`, `loses data` or `safe`.
impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unreadable => "unreadable",
            Self::LosesData => "loses data",
            Self::Safe => "safe",
        })
    }
}

/// One difference between what was saved and what a build declares.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Change {
    /// What the change does to older saves.
    pub verdict: Verdict,
    /// The name of the component. It is empty for a prefab or a whole layout.
    pub component: String,
    /// The field and the path inside it, as in `items[].count`. Empty for a whole component.
    pub field: String,
    /// What has changed.
    pub what: String,
    /// What to write to make the change safe. Empty if it is safe already.
    pub mend: String,
}

/// The verdict and what has changed, and then how to mend it on a line of its own.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:10}  ", self.verdict)?;
        if !self.component.is_empty() {
            write!(f, "{}: ", Path(&self.component, &self.field))?;
        }
        f.write_str(&self.what)?;
        match self.mend.is_empty() {
            true => Ok(()),
            false => write!(f, "\n{:10}  mend: {}", "", self.mend),
        }
    }
}

impl Change {
    pub(super) fn new(component: &str, field: &str, effect: &Effect) -> Self {
        use Verdict::{LosesData, Safe, Unreadable};

        let is_nested = field.contains(['.', '[']);
        let name = field.rsplit('.').next().filter(|last| !last.is_empty()).unwrap_or(component);
        let migrate =
            format!("raise the version of {}, and add a migration", component.escape_debug());
        let safe = |what: &str| (Safe, what.to_owned(), String::new());
        let (verdict, what, mend) = match effect {
            Effect::Added => safe("added, with its default"),
            Effect::NewVariant => safe("a new variant"),
            Effect::NewComponent => safe("a new component"),
            Effect::Dropped => safe("dropped, as declared"),
            Effect::Renamed(old) => safe(&format!("renamed from {old:?}")),
            Effect::Migrated(version) => safe(&format!("migrated from version {version}")),
            Effect::Retyped { from, to, fit: Fit::All } => safe(&format!("{from} becomes {to}")),
            Effect::Retyped { from, to, fit } => {
                let why = match fit {
                    Fit::Some => "which cannot hold every such value",
                    Fit::Ambiguous => "and could be read as that in two ways",
                    _ => "which is another type",
                };
                (Unreadable, format!("{from} becomes {to}, {why}"), migrate)
            }
            Effect::NoDefault => (
                Unreadable,
                "added, with no default".to_owned(),
                "put #[value(default = …)] on it".to_owned(),
            ),
            Effect::NoVariant => (
                Unreadable,
                "the variant is gone".to_owned(),
                format!(
                    "put #[value(was = {name:?})] on the variant that takes its place, or {migrate}"
                ),
            ),
            Effect::Collision => {
                (Unreadable, "distinct keys or items can become equal".to_owned(), migrate)
            }
            Effect::Merged => (LosesData, "equal items become one".to_owned(), migrate),
            Effect::Unknown => {
                let (was, dropped) = match (field.is_empty(), is_nested) {
                    (true, _) => ("stateful", format!("call drop_component({name:?})")),
                    (_, false) => {
                        ("persist", format!("put #[stateful(dropped = {name:?})] on the component"))
                    }
                    (_, true) => {
                        ("value", format!("put #[value(dropped = {name:?})] on what held it"))
                    }
                };
                let track = if field.is_empty() { "if it is still used, track it; " } else { "" };
                let kept = if field.contains('[') {
                    "while its collection is unchanged"
                } else {
                    "unused"
                };
                (
                    LosesData,
                    format!("no longer declared; its data is kept {kept}"),
                    format!(
                        "{track}if it was renamed, add #[{was}(was = {name:?})]; if it is gone for good, {dropped}"
                    ),
                )
            }
            Effect::Superseded => (
                LosesData,
                "a rollback saved this old name beside the new one, which is what is read"
                    .to_owned(),
                "accept it; renaming with name = \"…\" instead of was keeps rollbacks whole"
                    .to_owned(),
            ),
            Effect::Unread => (
                LosesData,
                "the migration's old type does not have it".to_owned(),
                format!("declare it there, or put #[value(dropped = {name:?})] on what held it"),
            ),
            Effect::Forgotten { name, is_readable } => (
                if *is_readable { LosesData } else { Unreadable },
                format!("its old name {name:?} is no longer read"),
                format!("keep was = {name:?} for as long as a save may have that name"),
            ),
            Effect::NoLongerResource => (
                LosesData,
                "it was a resource, and loads as an entity of its own".to_owned(),
                "track it as a resource, or give the component another name".to_owned(),
            ),
        };
        Self { verdict, component: component.to_owned(), field: field.to_owned(), what, mend }
    }

    pub(super) fn unreadable(cause: &Unreadable) -> Self {
        let (component, field, what, mend) = match cause {
            Unreadable::Version { component, saved, declared } if saved > declared => (
                &**component,
                "",
                format!("saved at version {saved}, and read at version {declared}"),
                "never lower a version; if migrations share this component, register the oldest first".to_owned(),
            ),
            Unreadable::Version { component, saved, .. } => (
                &**component,
                "",
                format!("no migration starts from version {saved}"),
                format!("add one whose first argument has #[stateful(name = {component:?}, version = {saved})]"),
            ),
            Unreadable::Field { component, field, cause } => {
                (&**component, &**field, cause.to_string(), "use the build that wrote it".to_owned())
            }
            Unreadable::Resource(component) => (
                &**component,
                "",
                "it is a resource, and was not saved as one".to_owned(),
                "give the resource another name".to_owned(),
            ),
            Unreadable::Prefab { id, name } if name.is_empty() => {
                ("", "", format!("there is no prefab number {id}"), "register a prefab in that place".to_owned())
            }
            Unreadable::Prefab { name, .. } => (
                "",
                "",
                format!("the prefab {name:?} is gone"),
                "keep a prefab of that name, even an empty one".to_owned(),
            ),
            other => ("", "", other.to_string(), "use the build that wrote it".to_owned()),
        };
        Self {
            verdict: Verdict::Unreadable,
            component: component.to_owned(),
            field: field.to_owned(),
            what,
            mend,
        }
    }
}
