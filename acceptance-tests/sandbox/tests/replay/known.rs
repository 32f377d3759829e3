//! The table of the differences that stay, `differences.tsv`.

use crate::Outcome;
use anyhow::{Context, Result, bail};

const FILE: &str = "tests/replay/differences.tsv";

pub struct Table(Vec<Entry>);

/// One field of one exchange.
struct Entry {
    topic: String,
    line: usize,
    field: String,
}

impl Table {
    pub fn read() -> Result<Self> {
        Self::parse(&std::fs::read_to_string(FILE).context(FILE)?)
    }

    /// After a row of headings, each row has a topic, its lines, their fields and the reason.
    fn parse(text: &str) -> Result<Self> {
        let mut entries = Vec::new();
        for row in text.lines().skip(1) {
            let cells: Vec<&str> = row.split('\t').filter(|cell| !cell.is_empty()).collect();
            let [topic, lines, fields, _reason] = cells[..] else {
                bail!("{FILE}: a row needs four cells: {row}");
            };
            for line in lines.split(' ') {
                let line = line.parse().with_context(|| format!("{FILE}: {row}"))?;
                entries.extend(fields.split(' ').map(|field| Entry {
                    topic: topic.to_owned(),
                    line,
                    field: field.to_owned(),
                }));
            }
        }
        Ok(Self(entries))
    }

    /// The differences that the table lacks, and its entries that did not occur.
    pub fn complaints(&self, outcome: &Outcome) -> Vec<String> {
        let topic = &outcome.topic;
        let listed = || self.0.iter().filter(|entry| entry.topic == *topic);
        let mut unused: Vec<&Entry> = listed().collect();
        let mut complaints = Vec::new();
        for (line, title, differences) in &outcome.differing {
            let mut unlisted = String::new();
            for difference in differences {
                let covers =
                    |entry: &Entry| entry.line == *line && glob(&entry.field, &difference.field);
                unused.retain(|entry| !covers(entry));
                if !listed().any(covers) {
                    unlisted += &format!("\n    {difference}");
                }
            }
            if !unlisted.is_empty() {
                complaints.push(format!("{topic} {line} {title}{unlisted}"));
            }
        }
        complaints.extend(unused.iter().map(|Entry { line, field, .. }| {
            format!("{topic} {line} no longer differs in {field}: take it out of {FILE}")
        }));
        complaints
    }
}

/// `*` stands for any text.
pub fn glob(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else {
        return pattern == text;
    };
    text.strip_prefix(head).is_some_and(|rest| {
        (0..=rest.len())
            .filter_map(|start| rest.get(start..))
            .any(|end| glob(tail, end))
    })
}

#[test]
fn the_table_must_hold_exactly_what_differs() {
    let table = Table::parse("headings\npools\t3 4\tdata.a*\twhy\nother\t3\tstatus\twhy").unwrap();
    let difference = |field: &str| crate::Difference {
        field: field.to_owned(),
        real: Some(1.into()),
        simulated: None,
    };
    let differences = vec![difference("data.age"), difference("status")];
    let outcome = Outcome {
        topic: "pools".to_owned(),
        differing: vec![(3, "read".to_owned(), differences)],
        ..Outcome::default()
    };
    assert_eq!(
        table.complaints(&outcome),
        [
            "pools 3 read\n    status: Proxmox 1, sandbox nothing".to_owned(),
            format!("pools 4 no longer differs in data.a*: take it out of {FILE}"),
        ]
    );
    assert!(Table::parse("headings\npools\t3\tstatus\t").is_err());
    Table::read().unwrap();
}
