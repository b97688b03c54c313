//! Tries one condition on the records of a world, to find out whether any could meet it.

use everstate::{blob, inspect::Inspector, record::Record};

use super::{FilterWarning, Names};
use crate::{
    filter::{
        Condition,
        operand::{Kind, Operand, text_of},
    },
    output::{brief, component_of},
};

const ONE_AT_A_TIME: &str =
    "a condition has no `and` or `or`; give each by itself, and a record has to meet all";

/// How many characters of a value or an operand a message shows.
const SHOWN: usize = 80;

pub(super) struct ConditionCheck<'a> {
    condition: &'a Condition,
    /// The entries and the components of the records that lack the subject.
    names: Names,
    /// An entry's value that lacks the part which the subject names.
    whole: Option<String>,
    has_subject: bool,
    is_met: bool,
    /// Whether some value is of a kind that the test can be true of.
    has_fit: bool,
    /// The first value of a kind that the test can never be true of, and that kind.
    misfit: Option<(Kind, String)>,
    /// A text that differs from the operand only in case.
    other_case: Option<String>,
}

impl<'a> ConditionCheck<'a> {
    pub(super) fn new(condition: &'a Condition) -> Self {
        Self {
            condition,
            names: Names::default(),
            whole: None,
            has_subject: false,
            is_met: false,
            has_fit: false,
            misfit: None,
            other_case: None,
        }
    }

    /// A text operand is settled only by a match, since any mistyped operand is parsed as text.
    pub(super) fn is_settled(&self) -> bool {
        self.is_met || (self.has_fit && !self.condition.operand().is_some_and(Operand::is_text))
    }

    pub(super) fn observe(&mut self, record: &Record, inspector: &mut Inspector) {
        let condition = self.condition;
        let Some(operand) = condition.operand() else {
            self.is_met = condition.holds(record, inspector);
            self.has_subject = self.is_met;
            return self.note_names(record, inspector);
        };
        let Some(json) = condition.value(record, inspector) else {
            return self.note_names(record, inspector);
        };
        self.has_subject = true;
        let kind = Kind::of(&json);
        // A null or a non-finite value says nothing about the type of the other records' values.
        if kind == Kind::Null || (kind == Kind::NotFinite && operand.is_text()) {
            return;
        }
        self.is_met = condition.is_true_of(&json);
        if condition.fits(kind) {
            self.has_fit = true;
            if self.other_case.is_none() && operand.is_text() {
                let is_alike = |text: &String| {
                    text != operand.text() && text.to_lowercase() == operand.text().to_lowercase()
                };
                self.other_case = text_of(&json).filter(is_alike);
            }
        } else if self.misfit.is_none() {
            self.misfit = Some((kind, brief(&json, SHOWN)));
        }
    }

    fn note_names(&mut self, record: &Record, inspector: &mut Inspector) {
        if self.has_subject {
            return;
        }
        for entry in blob::entries(&record.state).unwrap_or_default() {
            self.names.add(entry.name);
            if !self.condition.is_about_value() {
                self.names.add(component_of(entry.name));
            } else if self.whole.is_none() && entry.name == self.condition.name() {
                let whole = inspector.entry(record, entry.name).ok().flatten();
                self.whole = whole.map(|whole| brief(&whole.json, SHOWN));
            }
        }
        for component in inspector.components(record).unwrap_or_default() {
            self.names.add(component);
        }
    }

    /// Explains why nothing matched. Call this only if the trial is unsettled after every record.
    pub(super) fn doubt(self) -> Option<FilterWarning> {
        let subject = &self.condition.subject;
        if !self.has_subject {
            let advice = match &self.whole {
                _ if is_joined(subject) => format!("; {ONE_AT_A_TIME}"),
                Some(whole) => format!("; one {} is {whole}", self.condition.name()),
                None => self.names.suggest(self.condition.name()),
            };
            return Some(FilterWarning::warning(format!("no record has {subject}{advice}")));
        }
        let operand = self.condition.operand()?;
        if let Some((kind, example)) = self.misfit.filter(|_| !self.has_fit) {
            let message = mismatch(subject, kind, &example, operand);
            return Some(FilterWarning { message, is_mistake: kind != Kind::Bytes });
        }
        let advice = match self.other_case {
            Some(text) => format!("case counts, and one is {:?}", brief(&text, SHOWN)),
            None if operand.is_word() && is_joined(operand.text()) => ONE_AT_A_TIME.to_owned(),
            None if operand.is_word()
                && operand.text().starts_with(['“', '”', '„', '‘', '’', '`']) =>
            {
                "quote text with straight double quotes".to_owned()
            }
            None => return None,
        };
        let text = brief(operand.text(), SHOWN);
        Some(FilterWarning::warning(format!("no {subject} matches the text \"{text}\"; {advice}")))
    }
}

fn mismatch(subject: &str, kind: Kind, example: &str, operand: &Operand) -> String {
    let text = brief(operand.text(), SHOWN);
    let (what, advice) = match kind {
        Kind::Bytes => {
            return format!(
                "{subject} is bytes that only the game can read, such as {example}, so it cannot be compared with \"{text}\""
            );
        }
        Kind::Number | Kind::NotFinite => ("a number", number_advice(operand.text())),
        Kind::Bool => ("true or false", "write true or false".to_owned()),
        Kind::Text | Kind::Tagged | Kind::Null => {
            ("text", "put double quotes around it, if it is meant as text".to_owned())
        }
        Kind::List => {
            ("a list", format!("name an item, as in {subject}[0], or look inside with ~"))
        }
        Kind::Object => {
            ("an object", format!("name a field, as in {subject}.FIELD, or look inside with ~"))
        }
    };
    let advice =
        if operand.is_word() && is_joined(operand.text()) { ONE_AT_A_TIME } else { &advice };
    format!("{subject} is {what}, such as {example}, and \"{text}\" is not; {advice}")
}

/// `5,000` is five thousand to some and five to others, so it is never read as either.
fn number_advice(text: &str) -> String {
    let mut groups =
        text.strip_prefix('-').unwrap_or(text).split([',', '_', ' ', '\u{a0}', '\u{202f}']);
    let is_digits =
        |group: &str| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit());
    let is_grouped = groups.next().is_some_and(is_digits)
        && groups.all(|group| group.len() == 3 && is_digits(group));
    let digits =
        String::from_iter(text.chars().filter(|&sign| sign.is_ascii_digit() || sign == '-'));
    match is_grouped && digits != text && digits.len() <= SHOWN {
        true => format!("write it with no separators, as {digits}"),
        false => "write it with digits and at most a point, as in 5000 or -2.5".to_owned(),
    }
}

fn is_joined(text: &str) -> bool {
    let mut later_words = text.split_whitespace().skip(1);
    later_words.any(|word| word.eq_ignore_ascii_case("and") || word.eq_ignore_ascii_case("or"))
}
