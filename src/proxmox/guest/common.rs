//! Attributes that VMs and containers declare alike.

use std::collections::BTreeSet;

use super::settings::{Declare, Slot};
use crate::framework::{Attr, Value};
use crate::proxmox::binding::{Bind, split_list, trimmed_text};

const OPTIONS: &[&str] = &["VM.Config.Options"];
const MAX_DESCRIPTION_CHARS: usize = 8192;

pub fn description() -> Attr {
    Attr::string(
        "description",
        "Notes, in Markdown. Space around them and the kind of line end do not count.",
    )
    .default("")
    .validate(
        |text| match trimmed_text(text).text().chars().count() <= MAX_DESCRIPTION_CHARS {
            true => Ok(()),
            false => Err(format!(
                "must be at most {MAX_DESCRIPTION_CHARS} characters long"
            )),
        },
    )
    .normalized(trimmed_text)
    .key("description")
    .codec(|text| text.into(), |text| trimmed_text(text).to_string())
    .needs(OPTIONS)
}

fn each_tag(tags: &Value) -> impl Iterator<Item = &str> {
    tags.strings().flat_map(split_list)
}

pub fn tags() -> Attr {
    Attr::strings("tags", "Tags. Their order, case and repeats do not count.")
        .matching(
            r"[\s,;]*([A-Za-z0-9_][A-Za-z0-9_+.-]*[\s,;]*)*",
            "made of letters, digits, `_`, `-`, `+` and `.`",
        )
        .normalized(|tags| {
            Value::list(
                each_tag(tags)
                    .map(str::to_lowercase)
                    .collect::<BTreeSet<_>>(),
            )
        })
        .key("tags")
        .codec(
            |text| Value::list(split_list(text).collect::<BTreeSet<_>>()),
            |tags| Vec::from_iter(each_tag(tags).collect::<BTreeSet<_>>()).join(";"),
        )
        .needs(OPTIONS)
}

pub fn startup() -> Attr {
    let number = |name, property, doc| {
        Attr::int(name, doc)
            .default(-1)
            // Modules compute these, and bpg takes any negative number for "not set".
            .normalized(|number| number.as_int().map(|number| number.max(-1)).into())
            .property(property)
            .codec(Value::parse_number, |number| {
                number
                    .as_int()
                    .filter(|number| *number >= 0)
                    .map(|number| number.to_string())
                    .unwrap_or_default()
            })
    };
    Attr::block(
        "startup",
        "Its place when the node starts and stops its guests.",
        vec![
            number("order", "order", "Lower numbers start first and stop last."),
            number("up_delay", "up", "Seconds before the next guest starts."),
            number("down_delay", "down", "Seconds that it gets to shut down."),
        ],
    )
    .slot(Slot::Shared("startup"))
    .needs(OPTIONS)
}
