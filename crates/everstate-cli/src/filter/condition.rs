//! A test of one value, such as `Purse.coins > 100`.

use std::{cmp::Ordering, str::FromStr};

use everstate::{blob, inspect::Inspector, record::Record};
use serde_json::value::RawValue;

use super::{
    contains,
    operand::{Kind, Operand, object},
};
use crate::output::component_of;

#[derive(Debug, Clone)]
pub(crate) struct Condition {
    /// The condition as it was written, without its operator and operand.
    pub(crate) subject: String,
    /// The name of an entry or of a component.
    name: String,
    /// The fields and the indices that lead to a part of the entry's value.
    path: Vec<String>,
    test: Option<(Operator, Operand)>,
}

#[derive(Debug, Clone, Copy)]
enum Operator {
    Is(fn(Ordering) -> bool),
    IsNot,
    Contains,
}

/// An operator is listed before any shorter operator that is a prefix of it.
const OPERATORS: [(&str, Operator); 8] = [
    ("==", Operator::Is(Ordering::is_eq)),
    ("!=", Operator::IsNot),
    ("<=", Operator::Is(Ordering::is_le)),
    (">=", Operator::Is(Ordering::is_ge)),
    ("=", Operator::Is(Ordering::is_eq)),
    ("<", Operator::Is(Ordering::is_lt)),
    (">", Operator::Is(Ordering::is_gt)),
    ("~", Operator::Contains),
];

const FORM: &str = "write a condition as in 'Purse.coins > 100', with one of == != < <= > >= ~";
const SIGNS: [char; 5] = ['=', '!', '<', '>', '~'];

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A generic component's name has `<` and `>` of its own.
        let text = text.trim();
        let (component, rest) = text.split_at(component_of(text).len());
        let is_generic = component.ends_with('>') && component.contains('<');
        let is_odd = |sign: char| SIGNS.contains(&sign) && !(is_generic && "<>".contains(sign));
        if component.is_empty() || component.contains(is_odd) {
            return Err(format!("a value is named by its component and its field; {FORM}"));
        }
        let (steps, test) = rest.split_at(rest.find(SIGNS).unwrap_or(rest.len()));
        let steps = steps.trim_end();
        let mut path = Vec::from_iter(
            steps.split(['.', '[']).map(|step| step.trim_end_matches(']').to_owned()),
        );
        let name = match steps.starts_with('.') {
            true => format!("{component}.{}", path.drain(..2).next_back().unwrap_or_default()),
            false => format!("{component}{}", path.remove(0)),
        };
        if name.ends_with('.') || (test.is_empty() && steps.contains(' ')) {
            return Err(FORM.to_owned());
        }
        let test = (!test.is_empty()).then(|| parse_test(test)).transpose()?;
        Ok(Self { subject: format!("{component}{steps}"), name, path, test })
    }
}

fn parse_test(test: &str) -> Result<(Operator, Operand), String> {
    let split = |&(sign, operator): &(&str, _)| Some((operator, test.strip_prefix(sign)?.trim()));
    let (operator, text) = OPERATORS.iter().find_map(split).ok_or(FORM)?;
    if text.is_empty() || text.starts_with(SIGNS) {
        return Err(FORM.to_owned());
    }
    let operand = Operand::new(text);
    if operand.is_word() && (text.contains(SIGNS) || text.contains(['"', '\'', '&', '|'])) {
        let advice = "put text in double quotes, and give each condition by itself";
        return Err(format!("{text:?} is not one value; {advice}"));
    }
    if test.starts_with(['<', '>']) && !operand.has_order() {
        return Err(format!(
            "only numbers and text have an order; write a condition on {text} with == or !="
        ));
    }
    Ok((operator, operand))
}

impl Condition {
    pub(crate) fn holds(&self, record: &Record, inspector: &mut Inspector) -> bool {
        match self.test {
            Some(_) => self.value(record, inspector).is_some_and(|json| self.is_true_of(&json)),
            None => self.applies_to(record, inspector),
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn operand(&self) -> Option<&Operand> {
        self.test.as_ref().map(|(_, operand)| operand)
    }

    /// Tests a value. One whose kind differs from the operand's fails every comparison, even `!=`.
    pub(super) fn is_true_of(&self, json: &str) -> bool {
        let Some((operator, operand)) = &self.test else { return true };
        let fits = || operand.fits(Kind::of(json));
        match operator {
            Operator::Is(accepts) => operand.compare(json).is_some_and(accepts) && fits(),
            Operator::IsNot => operand.compare(json) != Some(Ordering::Equal) && fits(),
            Operator::Contains => {
                let text = serde_json::from_str::<String>(json);
                contains(text.as_deref().unwrap_or(json), operand.text())
            }
        }
    }

    /// Whether the test makes sense for a value of this kind.
    pub(super) fn fits(&self, kind: Kind) -> bool {
        match &self.test {
            Some((Operator::Contains, _)) => kind != Kind::Bytes,
            Some((_, operand)) => operand.fits(kind),
            None => true,
        }
    }

    /// Whether the record has the subject.
    fn applies_to(&self, record: &Record, inspector: &mut Inspector) -> bool {
        if self.is_about_value() {
            return self.value(record, inspector).is_some();
        }
        let is_its = |entry: &blob::Entry<'_>| component_of(entry.name) == self.name;
        inspector.components(record).is_ok_and(|all| all.contains(&self.name))
            || blob::entries(&record.state).is_ok_and(|all| all.iter().any(is_its))
    }

    pub(crate) fn is_about_value(&self) -> bool {
        self.name.contains(['.', '#'])
    }

    pub(crate) fn value(&self, record: &Record, inspector: &mut Inspector) -> Option<String> {
        let whole = inspector.entry(record, &self.name).ok()??.json;
        let mut json = whole.as_str();
        for step in &self.path {
            let part = match json.starts_with('[') {
                true => *serde_json::from_str::<Vec<&RawValue>>(json)
                    .ok()?
                    .get(step.parse::<usize>().ok()?)?,
                false => *object(json)?.get(step)?,
            };
            json = part.get();
        }
        Some(json.to_owned())
    }
}
