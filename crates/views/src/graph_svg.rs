//! A graph, drawn from left to right. Colours are attributes, which a page's style sheet overrides.

use std::collections::HashSet;

use crate::graph::{Graph, Vertex};
use crate::text::shorten;

const WIDTH: usize = 176;
const HEIGHT: usize = 48;
const COLUMN: usize = WIDTH + 36;
const ROW: usize = HEIGHT + 24;
const MARGIN: usize = 4;

/// Makes text safe in markup, between tags or in quotes.
pub fn escape(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    text.replace(
        |letter: char| {
            letter.is_control() && !letter.is_ascii_whitespace() || matches!(letter, '\u{fffe}' | '\u{ffff}')
        },
        "\u{fffd}",
    )
}

/// How a state is coloured: `good`, `bad`, `busy`, `asks` or `idle`.
pub fn tone(state: &str) -> &'static str {
    match state {
        "completed" | "passed" => "good",
        "failed" | "rejected" | "refused" => "bad",
        "running" | "checking" | "retrying" | "reworking" => "busy",
        "waiting" | "interrupted" | "rate_limited" | "diverted" | "waived" | "held" | "blocked"
        | "blocking" => "asks",
        _ => "idle",
    }
}

impl Graph {
    /// `link` gives the address that a step leads to, if any.
    pub fn svg(&self, link: impl Fn(&str) -> Option<String>) -> String {
        let needs = self.direct_needs();
        let cells = self.cells(&needs);
        let corner = |place: usize| (MARGIN + cells[place].0 * COLUMN, MARGIN + cells[place].1 * ROW);
        let onward = |from: usize, to: usize| {
            let ((x1, y1), (x2, y2)) = (corner(from), corner(to));
            let (y1, y2, bend, middle) = (y1 + HEIGHT / 2, y2 + HEIGHT / 2, x2 + WIDTH - COLUMN, x2 - 20);
            format!("M{} {y1}H{bend}C{middle} {y1} {middle} {y2} {} {y2}H{x2}", x1 + WIDTH, x2 - 8)
        };
        let mut lines = String::new();
        for (to, needs) in needs.iter().enumerate() {
            lines.extend(needs.iter().map(|&from| format!(r#"<path d="{}"/>"#, onward(from, to))));
        }
        for route in &self.routes {
            let ((x1, y1), (x2, y2)) = (corner(route.from), corner(route.to));
            // A way back runs in the gaps between the boxes.
            let (start, gap, foot) = (x1 + WIDTH / 2 + 12, y1.max(y2) + HEIGHT + 14, y2 + HEIGHT);
            let path = match (x2 > x1, y1 > y2) {
                (true, _) => onward(route.from, route.to),
                (_, true) => format!("M{start} {y1}V{}H{}V{foot}", foot + 14, x2 + WIDTH / 2 - 12),
                _ if y1 < y2 => format!("M{start} {}V{}H{}V{y2}", y1 + HEIGHT, y2 - 14, x2 + WIDTH / 2 - 12),
                _ => format!("M{start} {}V{gap}H{}V{foot}", y1 + HEIGHT, x2 + WIDTH / 2 - 12),
            };
            let when = escape(&route.when);
            lines += &format!(r#"<path d="{path}" stroke-dasharray="4 3"><title>{when}</title></path>"#);
        }
        let boxes = self.steps.iter().enumerate().map(|(place, step)| {
            let drawn = step.drawn(corner(place));
            link(&step.id).map_or(drawn.clone(), |href| format!(r#"<a href="{}">{drawn}</a>"#, escape(&href)))
        });
        let boxes: String = boxes.collect();
        let (columns, rows) =
            cells.iter().fold((0, 0), |most, cell| (cell.0.max(most.0), cell.1.max(most.1)));
        let (width, height) = (columns * COLUMN + WIDTH + 2 * MARGIN, rows * ROW + HEIGHT + 16 + MARGIN);
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" class="graph" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="system-ui, sans-serif">
<marker id="tip" viewBox="0 0 6 6" refX="6" refY="3" markerWidth="5" markerHeight="5" orient="auto"><path d="M0 0L6 3L0 6z" fill="#8b96a0"/></marker>
<g fill="none" stroke="#8b96a0" stroke-width="1.3" stroke-linejoin="round" marker-end="url(#tip)">{lines}</g>
{boxes}</svg>"##
        )
    }

    /// Leaves out each need that another implies.
    fn direct_needs(&self) -> Vec<Vec<usize>> {
        let (mut before, mut direct) = (Vec::<HashSet<usize>>::new(), Vec::new());
        for step in &self.steps {
            let (mut needs, mut implied) = (step.needs.clone(), HashSet::new());
            needs.sort_unstable_by(|a, b| b.cmp(a));
            needs.retain(|&need| {
                let is_new = implied.insert(need);
                implied.extend(before[need].iter().filter(|_| is_new));
                is_new
            });
            before.push(implied);
            direct.push(needs);
        }
        direct
    }

    /// Each step's column and row. A line that passes a column keeps its cell there free.
    fn cells(&self, needs: &[Vec<usize>]) -> Vec<(usize, usize)> {
        let (mut cells, mut taken) = (Vec::<(usize, usize)>::new(), HashSet::new());
        for (place, needs) in needs.iter().enumerate() {
            let led_by = self.routes.iter().filter(|route| route.to == place).map(|route| route.from);
            let earlier = needs.iter().copied().chain(led_by.filter(|&from| from < place));
            let earlier: Vec<_> = earlier.map(|from| cells[from]).collect();
            let column = earlier.iter().map(|cell| cell.0 + 1).max().unwrap_or(0);
            let first = earlier.iter().map(|cell| cell.1).min().unwrap_or(0);
            let row = (first..).find(|&row| taken.insert((column, row))).unwrap_or(first);
            taken.extend(earlier.iter().flat_map(|&(from, row)| (from..column).map(move |it| (it, row))));
            cells.push((column, row));
        }
        cells
    }
}

impl Vertex {
    fn drawn(&self, (x, y): (usize, usize)) -> String {
        let tone = self.state.as_deref().map_or("idle", tone);
        let colour = match tone {
            "good" => "#1a7f4b",
            "bad" => "#c2352b",
            "busy" => "#1668c4",
            "asks" => "#a15c00",
            _ => "#8b96a0",
        };
        let (id, detail, radius) = (escape(&self.id), self.detail(), if self.is_gate { 24 } else { 7 });
        let name = escape(&shorten(self.id.rsplit('/').next().unwrap_or_default(), 17));
        format!(
            r##"<g class="{tone}" transform="translate({x} {y})"><title>{id}: {}</title><rect width="{WIDTH}" height="{HEIGHT}" rx="{radius}" fill="#fff" stroke="{colour}"/><circle cx="17" cy="24" r="4" fill="{colour}"/><text x="29" y="21" font-size="13" font-weight="600" fill="#17212b">{name}</text><text x="29" y="37" font-size="11" fill="#5a6672">{}</text></g>
"##,
            escape(&detail),
            escape(&shorten(self.state.as_ref().filter(|_| detail.len() > 22).unwrap_or(&detail), 22))
        )
    }
}
