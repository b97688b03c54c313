//! Which name has which colour.

/// How many colours the style sheet has, besides grey.
const COLOURS: usize = 12;

/// A colour of the style sheet, from 1. 0 is grey.
pub(super) type Colour = u8;

/// A name keeps its colour for as long as it can, so that the map does not flicker as counts change.
#[derive(Default)]
pub(super) struct Palette(Vec<String>);

impl Palette {
    /// Returns the colour of each name that is being shown. New names take the free colours in order, then the
    /// colours of names that are not shown, and then grey.
    pub(super) fn colours(&mut self, names: &[&str]) -> Vec<Colour> {
        let mut unused = Vec::from_iter(0..self.0.len());
        unused.retain(|&at| !names.contains(&self.0[at].as_str()));
        let colour = |&name: &&str| {
            let at = match self.0.iter().position(|known| known == name) {
                _ if name.is_empty() => return 0,
                Some(at) => at,
                None if self.0.len() < COLOURS => {
                    self.0.push(name.to_owned());
                    self.0.len() - 1
                }
                None => {
                    let Some(at) = unused.pop() else { return 0 };
                    name.clone_into(&mut self.0[at]);
                    at
                }
            };
            at as Colour + 1
        };
        names.iter().map(colour).collect()
    }
}
