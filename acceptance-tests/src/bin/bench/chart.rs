//! The wall times as a bar chart in SVG.

use crate::Row;

const LEFT: usize = 20;
const LONGEST_BAR: f64 = 440.0;
const ROW_HEIGHT: usize = 70;

/// Each row has its own scale, since the works differ fifty-fold.
pub fn svg(rows: &[Row]) -> String {
    let mut body = String::new();
    for (index, row) in rows.iter().enumerate() {
        let top = 55 + index * ROW_HEIGHT;
        body += &format!(
            "<text x=\"{LEFT}\" y=\"{top}\" font-weight=\"bold\">{}</text>\n",
            row.work
        );
        let longest = row.ours.time.max(row.theirs.time);
        let bars = [
            ("this provider", row.ours, "#1f6fb2", top + 7),
            (row.peer, row.theirs, "#9aa0a6", top + 27),
        ];
        for (name, sample, colour, y) in bars {
            let width = LONGEST_BAR * sample.time.div_duration_f64(longest);
            body += &format!(
                "<rect x=\"{LEFT}\" y=\"{y}\" width=\"{width:.0}\" height=\"16\" fill=\"{colour}\"/>\n\
                 <text x=\"{:.0}\" y=\"{}\">{:.2} s, {name}</text>\n",
                LEFT as f64 + width + 6.0,
                y + 13,
                sample.time.as_secs_f64()
            );
        }
    }
    let height = 45 + rows.len() * ROW_HEIGHT;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"660\" height=\"{height}\" font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n\
         <text x=\"{LEFT}\" y=\"24\">Wall time on a simulated cluster. Shorter is better; each pair has its own scale.</text>\n\
         {body}</svg>\n"
    )
}
