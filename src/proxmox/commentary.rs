//! What the reference says of costs and privileges, from the declarations that the plan goes by.

use tfplugin::{Attr, Type, Value};

use super::checks::Needs;
use super::guest::settings::{LIVE, Setting, changes_guest};
use super::object::Managed;
use super::objects;

/// Asks a declared object's own checks what they need, for one that has every argument.
pub fn on_resource(name: &str) -> Vec<String> {
    let mut declared = objects().into_iter();
    let Some(object) = declared
        .find(|it| it.names.all()[0] == name)
        .map(Managed::new)
    else {
        return Vec::new();
    };
    let sample = Value::declared(&object.schema().attributes, placeholder);
    let [to_create, to_update] = [true, false].map(|creates| {
        let mut needs = Needs::default();
        object.add_needs(creates, &sample, &mut needs);
        needs.in_words()
    });
    let mut sentences = Vec::new();
    if !to_create.is_empty() {
        sentences.push(format!("It needs {}", to_create.join("; ")));
    }
    let further = Vec::from_iter(to_update.into_iter().filter(|it| !to_create.contains(it)));
    if !further.is_empty() {
        sentences.push(format!("An update needs {}", further.join("; ")));
    }
    sentences
}

fn placeholder(attribute: &Attr) -> Value {
    let text = format!("<{}>", attribute.name);
    match attribute.value_type() {
        Type::String if attribute.name == "user_id" => "<name>@<realm>".into(),
        // As in the plan of a create.
        _ if attribute.computed && !attribute.optional
            || attribute.name == "id" && !attribute.required =>
        {
            Value::Unknown
        }
        Type::String => text.into(),
        Type::Bool => true.into(),
        Type::List(item) | Type::Set(item) if *item == Type::String => Value::list([text]),
        _ => Value::Null,
    }
}

/// For an argument of a guest, which has its blocks' cost and privilege unless it has its own.
pub fn on_argument(path: &[&Attr]) -> Vec<String> {
    let Some((attribute, blocks)) = path.split_last() else {
        return Vec::new();
    };
    let is_of_a_guest = path.iter().any(|it| it.extension::<Setting>().is_some());
    if !is_of_a_guest || !changes_guest(attribute, blocks.last().copied()) {
        return Vec::new();
    }
    let settings = || path.iter().rev().map(|it| Setting::of(it));
    let cost = settings().find_map(|it| it.cost).unwrap_or(LIVE);
    let subject = match attribute.fields.is_empty() {
        true => "A change",
        false => "Adding or removing it",
    };
    let privileges = settings().find_map(|it| it.privileges).unwrap_or_default();
    let privileges = privileges.join("` or `");
    let needs = match settings().find(|it| it.root_when.is_some()) {
        Some(it) if it.is_always_roots => ", and needs root@pam".into(),
        Some(_) => format!(", and needs `{privileges}`, or root@pam for a device of the host"),
        None if privileges.is_empty() => String::new(),
        None => format!(", and needs `{privileges}`"),
    };
    let further = settings().find_map(|it| it.further_needs);
    let further = further.map(|it| format!("It also needs {it}"));
    [format!("{subject} {cost}{needs}")]
        .into_iter()
        .chain(further)
        .collect()
}
