//! Draws Everstate's lead over each peer as SVG, from the JSON of a run.

use std::{error::Error, fmt::Write};

use serde::Deserialize;

use crate::row::{Row, Target};

/// The axis is logarithmic, over these powers of ten.
const POWERS: std::ops::RangeInclusive<i32> = -1..=3;

const POWER_WIDTH: f64 = 135.0;
const LEFT: f64 = 170.0;
const TOP: f64 = 64.0;
const LINE: f64 = 22.0;
const WIDTH: f64 = 780.0;

const MET: &str = "#1f6fb2";
const MISSED: &str = "#c8551b";

#[derive(Deserialize)]
struct Line {
    row: String,
    everstate: f64,
    peer: Option<f64>,
}

fn x(lead: f64) -> f64 {
    let [least, most] = [*POWERS.start(), *POWERS.end()].map(f64::from);
    LEFT + (lead.log10().clamp(least, most) - least) * POWER_WIDTH
}

/// Draws each line of `json` that is of one of these rows and has a peer.
pub(crate) fn draw(json: &str, rows: &[&Row]) -> Result<String, Box<dyn Error>> {
    let mut bars = Vec::new();
    for line in serde_json::Deserializer::from_str(json).into_iter::<Line>() {
        let Line { row, everstate, peer } = line?;
        let row = rows.iter().find(|measured| measured.name == row);
        if let (Some(&&Row { name, target: Target::Lead(target), .. }), Some(peer)) = (row, peer) {
            bars.push((name, peer / everstate, target));
        }
    }
    if bars.is_empty() {
        return Err("the input has no row with a peer: pipe `bench/run --json` into this".into());
    }
    let (bottom, mut svg) = (TOP + LINE * bars.len() as f64, String::new());
    writeln!(
        svg,
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {}" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="22" font-size="15" font-weight="bold">Everstate's lead over the peer of each row</text>
<text x="12" y="42">Right of 1, Everstate wins. A black mark is the target: <tspan fill="{MET}">blue meets it</tspan>, and <tspan fill="{MISSED}">orange misses it</tspan>.</text>"##,
        bottom + 28.0
    )?;
    for lead in POWERS.map(|power| 10f64.powi(power)) {
        let (x, y, stroke) = (x(lead), bottom + 16.0, if lead == 1.0 { "#666" } else { "#ddd" });
        writeln!(svg, r#"<path d="M{x} {TOP}V{bottom}" stroke="{stroke}"/>"#)?;
        writeln!(svg, r#"<text x="{x}" y="{y}" text-anchor="middle">{lead}×</text>"#)?;
    }
    for (index, (name, lead, target)) in (0..).zip(bars) {
        let (top, fill) = (TOP + LINE * f64::from(index), if lead < target { MISSED } else { MET });
        let (middle, baseline, mark) = (top + LINE / 2.0, top + 15.0, x(target));
        let (start, end, decimals) = (x(1.0), x(lead), if lead < 10.0 { 2 } else { 0 });
        let (label, figure, top) = (LEFT - 12.0, start.max(end).max(mark) + 6.0, top + 2.0);
        writeln!(
            svg,
            r##"<text x="{label}" y="{baseline}" text-anchor="end">{name}</text><path d="M{start} {middle}H{end:.1}" stroke="{fill}" stroke-width="12"/><path d="M{mark:.1} {top}v18" stroke="#000" stroke-width="2"/><text x="{figure:.1}" y="{baseline}">{lead:.decimals$}</text>"##
        )?;
    }
    Ok(svg + "</svg>\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_has_the_length_of_its_lead_and_says_whether_that_is_enough() {
        let rows = Vec::from_iter(crate::sync::ROWS);
        let svg = |peer| {
            draw(&format!(r#"{{"row":"sync/10pct-64","everstate":2,"peer":{peer}}}"#), &rows)
        };
        assert!(svg("2000").unwrap().contains(&format!(r#"H710.0" stroke="{MET}""#)));
        assert!(svg("20").unwrap().contains(&format!(r#"H440.0" stroke="{MISSED}""#)));
        assert!(svg("null").is_err());
    }
}
