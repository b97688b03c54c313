//! How a run went wrong.

use std::fmt;

#[derive(Debug)]
pub(crate) struct Failure {
    /// What differs, such as a component's name. Shrinking keeps it the same.
    pub(crate) topic: &'static str,
    words: String,
}

impl Failure {
    pub(crate) fn new(topic: &'static str, words: String) -> Self {
        Self { topic, words }
    }

    /// Says on which peer or entity it was found.
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        Self { words: format!("{place}: {}", self.words), ..self }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)
    }
}
