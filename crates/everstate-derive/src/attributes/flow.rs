//! The options that say how a field travels: to whom, when, and in how many bits.

use std::time::Duration;

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    Error, Expr, ExprLit, ExprRange, ExprUnary, Ident, Lit, LitInt, LitStr, RangeLimits, Result,
    UnOp, meta::ParseNestedMeta, spanned::Spanned,
};

use super::{argument, flag, key, once};

const MAX_INTERVAL: Duration = Duration::from_secs(3600);

/// A field's replication options. Each is `None` unless an attribute sets it.
#[derive(Clone, Default)]
pub(crate) struct Flow {
    to: Option<Ident>,
    from: Option<Ident>,
    once: Option<Span>,
    every: Option<(Duration, Span)>,
    range: Option<[Expr; 2]>,
    precision: Option<Expr>,
    rotation_bits: Option<Expr>,
    pub(super) interpolate: Option<Span>,
    predict: Option<Span>,
    tolerance: Option<Expr>,
}

impl Flow {
    pub(super) fn has(key: &str) -> bool {
        ["to", "from", "once", "every", "predict"].contains(&key)
            || ["range", "precision", "rotation_bits", "interpolate", "tolerance"].contains(&key)
    }

    /// Parses an option for which [`has`](Self::has) is true.
    pub(super) fn option(&mut self, meta: &ParseNestedMeta<'_>) -> Result<()> {
        match key(meta).as_str() {
            "to" => once(&mut self.to, peers(meta, &["owner", "others"], "all")?, meta),
            "from" => once(&mut self.from, peers(meta, &["owner"], "server")?, meta),
            "once" => once(&mut self.once, flag(meta)?, meta),
            "every" => once(&mut self.every, (interval(meta)?, meta.path.span()), meta),
            "range" => once(&mut self.range, range(meta)?, meta),
            "precision" => once(&mut self.precision, precision(meta)?, meta),
            "rotation_bits" => once(&mut self.rotation_bits, argument(meta, "10")?, meta),
            "predict" => once(&mut self.predict, flag(meta)?, meta),
            "tolerance" => once(&mut self.tolerance, tolerance(meta)?, meta),
            _ => once(&mut self.interpolate, flag(meta)?, meta),
        }
    }

    /// Fills in the options that the field does not set from the type's `shared` ones, and checks for
    /// conflicts.
    pub(super) fn over(self, shared: &Self) -> Result<Self> {
        let shared = shared.clone();
        let (once, every) = match (self.once, self.every) {
            (None, None) => (shared.once, shared.every),
            own => own,
        };
        let flow = Self {
            to: self.to.or(shared.to),
            from: self.from.or(shared.from),
            once,
            every,
            range: self.range.or(shared.range),
            precision: self.precision.or(shared.precision),
            rotation_bits: self.rotation_bits.or(shared.rotation_bits),
            interpolate: self.interpolate.or(shared.interpolate),
            predict: self.predict.or(shared.predict),
            tolerance: self.tolerance.or(shared.tolerance),
        };
        flow.conflict().map_or(Ok(flow), |(span, message)| Err(Error::new(span, message)))
    }

    fn conflict(&self) -> Option<(Span, &'static str)> {
        if let Some(to) = self.to.as_ref().filter(|&to| to == "others" && self.is_from_owner()) {
            let message = "an owner that writes a field must be sent the server's corrections: write `to = all`, which never echoes its own writes";
            return Some((to.span(), message));
        }
        if let Some(conflict) = self.prediction_conflict() {
            return Some(conflict);
        }
        let once = self.once?;
        let message = if self.is_from_owner() {
            "what is sent `once` cannot be written by its owner: remove `once`, or write `from = server`"
        } else if self.every.is_some() {
            "what is sent `once` has no interval: keep either `once` or `every`"
        } else if self.interpolate.is_some() {
            "what is sent `once` has no second value to glide to: keep either `once` or `interpolate`"
        } else {
            return None;
        };
        Some((once, message))
    }

    fn prediction_conflict(&self) -> Option<(Span, &'static str)> {
        let Some(predict) = self.predict else {
            let message = "a tolerance is for what is predicted: add `predict`";
            return Some((self.tolerance.as_ref()?.span(), message));
        };
        let message = if self.is_from_owner() {
            "an owner either predicts a field or writes it: keep either `predict` or `from = owner`"
        } else if self.once.is_some() {
            "what is sent `once` cannot be corrected: keep either `predict` or `once`"
        } else if self.to.as_ref().is_some_and(|to| to == "others") {
            "an owner that predicts a field must be sent the server's value: remove `to = others`"
        } else {
            return None;
        };
        Some((predict, message))
    }

    pub(crate) fn is_predicted(&self) -> bool {
        self.predict.is_some()
    }

    pub(super) fn is_from_owner(&self) -> bool {
        self.from.as_ref().is_some_and(|from| from == "owner")
    }

    /// Returns the type's options that its hand-written state inherits.
    pub(super) fn for_chunk(&self) -> Self {
        let Self { to, from, once, every, predict, .. } = self.clone();
        Self { to, from, once, every, predict, ..Self::default() }
    }

    /// The span of the first of `to`, `from`, `once` and `every` that is set.
    pub(crate) fn delivery_option(&self) -> Option<Span> {
        let peers = self.to.as_ref().or(self.from.as_ref()).map(Ident::span);
        peers.or(self.once).or(self.every.map(|(_, span)| span))
    }

    /// The span of the first of `range`, `precision`, `rotation_bits`, `tolerance` and `interpolate` that is set.
    pub(crate) fn numeric_option(&self) -> Option<Span> {
        let range = self.range.as_ref().map(|[least, _]| least);
        let packing = range.or(self.precision.as_ref()).or(self.rotation_bits.as_ref());
        packing.or(self.tolerance.as_ref()).map(Expr::span).or(self.interpolate)
    }

    /// The core's `Flow`, as an expression.
    pub(crate) fn expand(&self, private: &TokenStream) -> TokenStream {
        let optional = |value: Option<TokenStream>| match value {
            Some(value) => quote!(::core::option::Option::Some(#value)),
            None => quote!(::core::option::Option::None),
        };
        let to = match &self.to {
            Some(to) if to == "owner" => quote!(Owner),
            Some(to) if to == "others" => quote!(Others),
            _ => quote!(All),
        };
        let (from_owner, once) = (self.is_from_owner(), self.once.is_some());
        let interval = self.every.map_or(0, |(interval, _)| interval.as_nanos() as u64);
        let range = optional(self.range.as_ref().map(|ends| {
            let ends = ends.iter().map(|end| constant(&widened(end.clone())));
            quote!((#(#private::Numeric::number(#ends)),*))
        }));
        let precision = self.precision.as_ref().map(constant);
        let precision = optional(precision.map(|step| quote!(#private::Numeric::float(#step))));
        let rotation_bits = optional(self.rotation_bits.as_ref().map(constant));
        let (interpolate, predict) = (self.interpolate.is_some(), self.is_predicted());
        let tolerance = self.tolerance.as_ref().map(constant);
        let tolerance = optional(tolerance.map(|most| quote!(#private::Numeric::float(#most))));
        quote!(#private::Flow {
            from_owner: #from_owner,
            to: #private::Recipients::#to,
            once: #once,
            interval: ::core::time::Duration::from_nanos(#interval),
            packing: #private::PackingOptions {
                range: #range,
                precision: #precision,
                rotation_bits: #rotation_bits,
            },
            interpolate: #interpolate,
            predict: #predict,
            tolerance: #tolerance,
        })
    }
}

fn peers(meta: &ParseNestedMeta<'_>, choices: &[&str], default: &str) -> Result<Ident> {
    let who: Ident = argument(meta, "owner")?;
    if who == default || choices.iter().any(|choice| who == choice) {
        return Ok(who);
    }
    let message =
        format!("expected `{}`, or `{default}`, which is the default", choices.join("`, `"));
    Err(Error::new_spanned(who, message))
}

fn interval(meta: &ParseNestedMeta<'_>) -> Result<Duration> {
    let literal: LitStr = argument(meta, "\"250ms\"")?;
    let text = literal.value();
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let is_decimal = number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let seconds = match (number.parse::<f64>(), unit) {
        (Ok(number), "ms") if is_decimal => number / 1000.0,
        (Ok(number), "s") if is_decimal => number,
        _ => {
            let message = "write a number and then `ms` or `s`, as in \"250ms\" or \"1.5s\"";
            return Err(Error::new_spanned(literal, message));
        }
    };
    let message = match Duration::try_from_secs_f64(seconds) {
        Ok(Duration::ZERO) => "an interval is above zero: to send every change, remove `every`",
        Ok(interval) if interval <= MAX_INTERVAL => return Ok(interval),
        _ => "an interval is at most an hour: write \"3600s\" or less",
    };
    Err(Error::new_spanned(literal, message))
}

fn range(meta: &ParseNestedMeta<'_>) -> Result<[Expr; 2]> {
    let written: Expr = argument(meta, "-100..=100")?;
    let message = match ungrouped(&written) {
        Expr::Range(ExprRange {
            start: Some(least),
            limits: RangeLimits::Closed(_),
            end: Some(most),
            ..
        }) => match literal(least).zip(literal(most)) {
            Some((least, most)) if least > most => {
                "this range is empty: write the lesser end first"
            }
            _ => return Ok([least, most].map(|end| ungrouped(end).clone())),
        },
        _ => "write a range that includes both of its ends, as in `range = -100..=100`",
    };
    Err(Error::new_spanned(written, message))
}

fn precision(meta: &ParseNestedMeta<'_>) -> Result<Expr> {
    let step = argument(meta, "0.01")?;
    if literal(&step).is_some_and(|step| step <= 0.0) {
        let message = "a precision is a step above zero, as in `precision = 0.01`";
        return Err(Error::new_spanned(step, message));
    }
    Ok(step)
}

fn tolerance(meta: &ParseNestedMeta<'_>) -> Result<Expr> {
    let most = argument(meta, "0.01")?;
    if literal(&most).is_some_and(|most| most < 0.0) {
        let message = "a tolerance is zero or more, as in `tolerance = 0.01`";
        return Err(Error::new_spanned(most, message));
    }
    Ok(most)
}

/// Looks through parentheses, and through the invisible ones around an argument of a macro.
fn ungrouped(expression: &Expr) -> &Expr {
    match expression {
        Expr::Group(group) => ungrouped(&group.expr),
        Expr::Paren(group) => ungrouped(&group.expr),
        _ => expression,
    }
}

/// Returns the value of a numeric literal. Other expressions are checked when the type is registered.
fn literal(expression: &Expr) -> Option<f64> {
    match ungrouped(expression) {
        Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => number.base10_parse().ok(),
        Expr::Lit(ExprLit { lit: Lit::Float(number), .. }) => number.base10_parse().ok(),
        Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => literal(expr).map(|n| -n),
        _ => None,
    }
}

/// Makes an unsuffixed integer an `i128`. As an `i32` it could not express the range of a wider field.
fn widened(end: Expr) -> Expr {
    match end {
        Expr::Lit(ExprLit { lit: Lit::Int(number), attrs }) if number.suffix().is_empty() => {
            let wide = LitInt::new(&format!("{}i128", number.base10_digits()), number.span());
            Expr::Lit(ExprLit { lit: wide.into(), attrs })
        }
        Expr::Unary(unary @ ExprUnary { op: UnOp::Neg(_), .. }) => {
            Expr::Unary(ExprUnary { expr: widened(*unary.expr).into(), ..unary })
        }
        end => end,
    }
}

fn constant(expression: &Expr) -> TokenStream {
    let tokens = with_precedence(expression.to_token_stream());
    quote_spanned!(expression.span()=> const { #tokens })
}

/// The compiler ignores invisible parentheses in a derive's output, which would turn a macro's
/// `-$end` into `-1 + 2`.
fn with_precedence(tokens: TokenStream) -> TokenStream {
    let keep = |token| {
        let TokenTree::Group(group) = token else {
            return token;
        };
        let delimiter = match (group.delimiter(), syn::parse2(group.stream())) {
            (Delimiter::None, Ok(Expr::Binary(_) | Expr::Unary(_) | Expr::Cast(_))) => {
                Delimiter::Parenthesis
            }
            (delimiter, _) => delimiter,
        };
        Group::new(delimiter, with_precedence(group.stream())).into()
    };
    tokens.into_iter().map(keep).collect()
}
