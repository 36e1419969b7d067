//! The two charts, as SVG.

use crate::report::short;
use crate::systems::Name;

const OURS: &str = "#0b6bcb";
const THEIRS: &str = "#a9b1ba";

/// One kind of work, and each system's rate at it.
pub struct Group {
    pub title: String,
    pub bars: Vec<(Name, f64)>,
}

fn text(x: f64, y: f64, attributes: &str, words: impl std::fmt::Display) -> String {
    format!("<text x='{x:.0}' y='{y:.0}' {attributes}>{words}</text>\n")
}

fn svg(width: f64, height: f64, title: &str, body: &str) -> String {
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-size='12' \
         font-family='sans-serif' fill='#1f2328'>\n<rect width='100%' height='100%' fill='white'/>\n\
         {}{body}</svg>\n",
        text(16.0, 26.0, "font-size='15' font-weight='bold'", title)
    )
}

/// A panel of bars for each group, in two columns. Each panel has its own scale, from zero.
pub fn bars(groups: &[Group]) -> String {
    let panel_height = 40.0 + 17.0 * groups[0].bars.len() as f64;
    let mut body = String::new();
    for (index, Group { title, bars }) in groups.iter().enumerate() {
        let (left, top) =
            (16.0 + 400.0 * (index % 2) as f64, 58.0 + panel_height * (index / 2) as f64);
        body += &text(left, top, "font-weight='bold'", title);
        let longest = bars.iter().map(|bar| bar.1).fold(0.0, f64::max);
        for (row, &(name, rate)) in bars.iter().enumerate() {
            let (y, width) = (top + 8.0 + 17.0 * row as f64, 240.0 * rate / longest);
            let fill = if name == Name::Assocdb { OURS } else { THEIRS };
            body += &text(left, y + 11.0, "", name);
            body += &format!(
                "<rect x='{}' y='{y}' width='{width:.1}' height='13' fill='{fill}'/>\n",
                left + 80.0
            );
            body += &text(left + 85.0 + width, y + 11.0, "", short(rate));
        }
    }
    let height = 42.0 + panel_height * groups.len().div_ceil(2) as f64;
    svg(
        816.0,
        height,
        "Operations per server CPU second: 50 connections, pipeline 32, every write synced",
        &body,
    )
}

/// Hit rate against the size of the cache, which is on a logarithmic scale.
pub fn hit_rates(points: &[(u64, f64)]) -> String {
    let widest = points.iter().map(|point| (point.0 as f64).log2()).fold(1.0, f64::max);
    let at =
        |size: u64, rate: f64| (76.0 + 420.0 * (size as f64).log2() / widest, 260.0 - 200.0 * rate);
    let (mut body, mut line) = (String::new(), String::new());
    for percent in [0, 25, 50, 75, 100] {
        let y = at(1, f64::from(percent) / 100.0).1;
        body += &format!("<path d='M56 {y}H520' stroke='#e1e4e8'/>\n");
        body += &text(50.0, y + 4.0, "text-anchor='end'", format!("{percent}%"));
    }
    for &(size, rate) in points {
        let (x, y) = at(size, rate);
        line += &format!("{x:.0},{y:.0} ");
        body += &format!("<circle cx='{x:.0}' cy='{y:.0}' r='3.5' fill='{OURS}'/>\n");
        body += &text(x, y - 9.0, "text-anchor='middle'", format!("{:.1}", 100.0 * rate));
        body += &text(x, 278.0, "text-anchor='middle'", size);
    }
    body += &format!("<polyline points='{line}' fill='none' stroke='{OURS}' stroke-width='2'/>\n");
    body += &text(288.0, 298.0, "text-anchor='middle'", "Cache size, MiB");
    svg(540.0, 310.0, "Hit rate on the reads of TAO's mix", &body)
}
