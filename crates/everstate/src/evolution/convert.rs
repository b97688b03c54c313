//! Runs a plan on one value.

use std::{collections::BTreeSet, iter};

use foldhash::HashSet;

use super::{
    encode::encode,
    extras::{Extra, Item, Merger},
    identity::Identity,
    plan::{Default, Effect, Fields, FindingId, Fit, Many, Op, OpId, Plan},
    shape::{Container, Shape, ShapeId},
    stack,
    walk::{Span, Walker, write_member},
};
use crate::{
    blob,
    value::{Buffer, Cell, Encoded, ReadError, Writer},
};

pub(super) struct Converted {
    pub(super) value: Cell,
    /// The saved data that the declared type has no field for.
    pub(super) extra: Option<Extra>,
    /// The findings that applied to this value.
    pub(super) applied: BTreeSet<FindingId>,
}

/// Why a value cannot be converted, and the path inside it at which the conversion failed.
#[derive(Debug)]
pub(super) struct Failure {
    pub(super) path: String,
    pub(super) cause: ReadError,
}

type Outcome = Result<Option<Extra>, Box<Failure>>;

impl From<ReadError> for Box<Failure> {
    fn from(cause: ReadError) -> Self {
        Box::new(Failure { path: String::new(), cause })
    }
}

impl Plan {
    pub(super) fn convert(&self, value: Encoded<'_>) -> Result<Converted, Box<Failure>> {
        stack::walk(&self.shapes, |walker| {
            walker.limit_empty_items();
            let mut converter = Converter { plan: self, walker, applied: BTreeSet::new() };
            let span = match self.ops[0] {
                Op::Copy | Op::Fail(_) => Span::whole(value),
                _ => walker.first(self.saved, &Span::whole(value))?,
            };
            let (value, extra) = encode(|writer| converter.run(0, &span, writer))?;
            Ok(Converted { value, extra, applied: converter.applied })
        })
    }
}

fn check_size(writer: &Writer<'_>) -> Result<(), ReadError> {
    match writer.written().bytes.len() > blob::MAX_SIZE {
        true => Err(ReadError::invalid("it no longer fits in a blob")),
        false => Ok(()),
    }
}

struct Converter<'p> {
    plan: &'p Plan,
    walker: &'p Walker<'p>,
    applied: BTreeSet<FindingId>,
}

impl Converter<'_> {
    fn run(&mut self, op: OpId, span: &Span<'_>, writer: &mut Writer<'_>) -> Outcome {
        let _level = self.walker.descend()?;
        check_size(writer)?;
        match self.plan.ops[op] {
            Op::Copy => span.copy_to(writer),
            Op::Fail(finding) => return Err(self.failure(finding, "")),
            Op::Number(from, to, finding) => {
                self.applied.insert(finding);
                from.convert(to, span.bytes(), writer)
                    .map_err(|value| self.failure(finding, &value))?;
            }
            Op::Pass(op, finding) => {
                self.applied.insert(finding);
                return self.run(op, span, writer);
            }
            Op::Wrap(op, finding) => {
                self.applied.insert(finding);
                let inner = self.run(op, span, writer)?.map(|extra| vec![(0, extra)]);
                return Ok(inner.map(|inner| Extra::Fields { own: Vec::new(), inner }));
            }
            Op::Many(ref many) => return self.many(many, span, writer),
            Op::Fields(ref fields) => return self.fields(fields, span, writer),
            Op::Enum(saved, ref variants) => {
                let Shape::Enum(cases) = &self.plan.shapes[saved] else {
                    unreachable!("it was planned as one")
                };
                let (index, body) = self.walker.case(cases, span)?;
                let (tag, op) = variants[index];
                writer.write(&tag);
                let extra = self.run(op, &body, writer)?;
                return Ok(extra.map(|extra| Extra::Variant(tag, extra.into())));
            }
        }
        Ok(None)
    }

    fn fields(&mut self, fields: &Fields, span: &Span<'_>, writer: &mut Writer<'_>) -> Outcome {
        let (shapes, walker) = (&self.plan.shapes, self.walker);
        let (old, new) = (shapes.group(fields.from), shapes.group(fields.to));
        let spans = walker.members(old, span)?;
        let saved = |index: usize| match shapes[old.members[index].shape] {
            Shape::Many(Container::Kept, item) => {
                walker.items((Container::Kept, item), &spans[index])?.1.next().transpose()
            }
            _ => Ok(Some(spans[index].clone())),
        };
        let (mut own, mut inner, mut stand_ins) = (Vec::new(), Vec::new(), Vec::new());
        for (index, source) in fields.sources.iter().enumerate() {
            let mut found = None;
            for (rank, &(index, op)) in source.saved.iter().enumerate() {
                if let Some(span) = saved(index)? {
                    stand_ins.extend((rank > 0).then_some(index));
                    found = Some((span, op));
                    break;
                }
            }
            let extra =
                write_member((new.kind, index), writer, |writer| match (found, &source.absent) {
                    (Some((span, op)), _) => self.run(op, &span, writer),
                    (None, Some((Some(default), finding))) => {
                        self.applied.insert(*finding);
                        Span::whole(self.default(default)?.get()).copy_to(writer);
                        Ok(None)
                    }
                    (None, absent) => {
                        Err(self.failure(absent.as_ref().map_or(0, |pair| pair.1), ""))
                    }
                })?;
            inner.extend(extra.map(|extra| (index, extra)));
        }
        for leftover in fields.leftovers.iter().filter(|field| !stand_ins.contains(&field.index)) {
            if let Some(span) = saved(leftover.index)? {
                self.applied.insert(leftover.finding);
                if let Some(position) = leftover.place {
                    own.push((position, leftover.finding, walker.keep(&span)?));
                }
            }
        }
        own.sort_unstable_by_key(|&(position, ..)| position);
        Ok((!own.is_empty() || !inner.is_empty()).then_some(Extra::Fields { own, inner }))
    }

    fn default(&self, default: &Default) -> Result<Cell, ReadError> {
        let value = match default {
            Default::Elsewhere => {
                return Err(ReadError::invalid("its default is not in this build"));
            }
            Default::Field(write) => Buffer::default().encode(write).map(Cell::new),
            Default::Component(code, index) => (code.write)(&*(code.new)(), *index),
            Default::Member(outer, shape, index) => {
                let (outer, group) = (self.default(outer)?, self.plan.shapes.group(*shape));
                Ok(self.walker.members(group, &Span::whole(outer.get()))?[*index].to_cell())
            }
        };
        // Drop the links, since a live entity in a default means nothing to a record.
        Ok(Cell::new(Encoded { links: &[], ..value.map_err(ReadError::unwritable)?.get() }))
    }

    fn many(&mut self, many: &Many, span: &Span<'_>, writer: &mut Writer<'_>) -> Outcome {
        let (count, mut items): (_, Box<dyn Iterator<Item = _>>) = match many.from {
            Some(from) => {
                self.walker.items(from, span).map(|(count, items)| (count, Box::new(items) as _))?
            }
            None => (1, Box::new(iter::once(Ok(span.clone())))),
        };
        let (fewest, most) = many.to.map_or((1, 1), |(kind, _)| kind.bounds());
        if let Some(finding) = many.change {
            self.applied.insert(finding);
            if !(fewest..=most).contains(&count) {
                return Err(self.failure(finding, &format!("{count} items")));
            }
        }
        let Some(to @ (kind, item)) = many.to else {
            return items.next().map_or(Ok(None), |span| self.run(many.item, &span?, writer));
        };
        self.walker.write_count(to, count, writer);
        match kind {
            Container::Option | Container::Kept => {
                let extra = items.next().map(|span| self.run(many.item, &span?, writer));
                Ok(extra.transpose()?.flatten().map(|extra| Extra::Some(extra.into())))
            }
            Container::Set | Container::Map => self.keyed((many, to), &mut items, writer),
            _ if self.plan.contains_unknown[item.0] => {
                self.ordered((many.item, to, count), &mut items, writer)
            }
            _ => items.try_fold(None, |_, span| self.run(many.item, &span?, writer)),
        }
    }

    /// Converts a list with unknown fields. Its items have no identity, so the whole merged list is kept.
    fn ordered(
        &mut self,
        (op, to, count): (OpId, (Container, ShapeId), usize),
        items: &mut dyn Iterator<Item = Result<Span<'_>, ReadError>>,
        writer: &mut Writer<'_>,
    ) -> Outcome {
        let (merger, mut findings) =
            (Merger { plan: self.plan, walker: self.walker }, BTreeSet::new());
        let (merged, ()) = encode(|merged| {
            self.walker.write_count(to, count, merged);
            for span in items {
                let start = writer.written().bytes.len();
                let extra = self.run(op, &span?, writer)?;
                let item = Span::since(writer.written(), start);
                merger.merge(to.1, &item, extra.as_ref(), merged)?;
                check_size(merged)?;
                if let Some(extra) = &extra {
                    extra.collect_findings(&mut findings);
                }
            }
            Ok::<_, Box<Failure>>(())
        })?;
        Ok((!findings.is_empty()).then_some(Extra::Ordered { seen: None, merged, findings }))
    }

    fn keyed(
        &mut self,
        (many, to): (&Many, (Container, ShapeId)),
        items: &mut dyn Iterator<Item = Result<Span<'_>, ReadError>>,
        writer: &mut Writer<'_>,
    ) -> Outcome {
        let (mut seen, mut extras) = (HashSet::default(), Vec::new());
        for (position, span) in items.enumerate() {
            let start = writer.written().bytes.len();
            let extra = self.run(many.item, &span?, writer)?;
            if extra.is_none() && many.collision.is_none() {
                continue;
            }
            let item = Span::since(writer.written(), start);
            let identity = Identity::of(self.walker, to, &item, &|handle| handle)?;
            extras.extend(extra.map(|extra| Item { position, identity: identity.clone(), extra }));
            if let Some(finding) = many.collision.filter(|_| !seen.insert(identity)) {
                if self.plan.findings[finding].effect != Effect::Merged {
                    return Err(self.failure(finding, ""));
                }
                self.applied.insert(finding);
            }
        }
        Ok((!extras.is_empty()).then_some(Extra::Keyed(extras)))
    }

    /// `held` describes the saved value, for a failure that is due to the value and not to its type.
    #[cold]
    fn failure(&self, finding: FindingId, held: &str) -> Box<Failure> {
        let finding = &self.plan.findings[finding];
        let reason = match &finding.effect {
            Effect::Retyped { from, to, fit: Fit::Some } => {
                format!("it was saved as {from} and holds {held}, which does not fit in {to}")
            }
            Effect::Retyped { from, to, .. } => {
                format!("it was saved as {from}, and this build declares it as {to}")
            }
            Effect::NoVariant => "this build has no such variant".to_owned(),
            Effect::Collision => "two of its items or keys are no longer distinct".to_owned(),
            _ => "it was not saved, and has no default".to_owned(),
        };
        Box::new(Failure { path: finding.path.clone(), cause: ReadError::Invalid(reason) })
    }
}
