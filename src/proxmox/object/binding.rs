//! The Proxmox half of an attribute's declaration: where the value lives and how it is spelt.
//!
//! `Attr::bool("acpi", "…").default(true).key("acpi")` is all that reading and writing need.

use pve::api::{Options, Result};
use pve::ids::split_list;
use tfplugin::{Attr, Kind, Type, Value};

use super::text::{as_bytes, from_bytes};

/// Reads a value from the options, given the attribute's key.
pub type Reader = fn(&Options, &str) -> Value;
pub type Writer = fn(&mut Options, &str, &Value) -> Result<()>;
type Codec = (fn(&str) -> Value, fn(&Value) -> String);

#[derive(Clone, Default)]
pub struct Binding {
    /// Without one, the key of the enclosing block, such as `scsi0`.
    pub key: Option<&'static str>,
    property: Option<&'static str>,
    head: bool,
    pub absent: Option<Value>,
    pub explicit: bool,
    implied: bool,
    pub(super) partial: bool,
    pub(super) at_creation: bool,
    pub(super) unreadable: bool,
    pub(super) replaces_if_stored: bool,
    has_parts: bool,
    read_as_bytes: bool,
    sent_as_bytes: bool,
    separator: Option<&'static str>,
    codec: Option<Codec>,
    custom: Option<(Reader, Writer)>,
}

pub trait Bind: Sized {
    fn bind(self, edit: impl FnOnce(&mut Binding)) -> Self;

    /// The option that holds the value.
    fn key(self, key: &'static str) -> Self {
        self.bind(|binding| binding.key = Some(key))
    }

    /// The value is this part of a property string.
    fn property(self, name: &'static str) -> Self {
        self.bind(|binding| binding.property = Some(name))
    }

    /// The value is a property string's default key, which may be written bare.
    fn head(self, name: &'static str) -> Self {
        self.property(name).bind(|binding| binding.head = true)
    }

    /// What a missing option means to Proxmox, where that is not the attribute's default.
    fn absent(self, value: impl Into<Value>) -> Self {
        self.bind(|binding| binding.absent = Some(value.into()))
    }

    /// The default is sent too, since a missing option reads the same but acts differently.
    fn explicit(self) -> Self {
        self.bind(|binding| binding.explicit = true)
    }

    /// The default is Proxmox's too, and is left out although it is not empty.
    fn implied(self) -> Self {
        self.bind(|binding| binding.implied = true)
    }

    /// While it is null, the server's value is left alone, and not read.
    fn partial(self) -> Self {
        self.bind(|binding| binding.partial = true)
    }

    /// Only a create sends it, and it is read only where the state has none.
    fn at_creation(self) -> Self {
        self.bind(|binding| binding.at_creation = true)
    }

    /// Proxmox takes it at creation, and never gives it back. Another value replaces the object,
    /// but null, as an import leaves it, does not.
    fn creation_secret(self) -> Self {
        self.at_creation()
            .bind(|binding| binding.replaces_if_stored = true)
    }

    /// Proxmox never gives it back, so it is sent when it differs from the state's.
    fn unreadable(self) -> Self {
        self.bind(|binding| binding.unreadable = true)
    }

    /// A single nested object, whose fields have bindings of their own. It is null where Proxmox
    /// has none of their options.
    fn in_parts(self) -> Self {
        self.bind(|binding| binding.has_parts = true)
    }

    /// What joins the items of a list; a comma unless given.
    fn separator(self, separator: &'static str) -> Self {
        self.bind(|binding| binding.separator = Some(separator))
    }

    /// Free text in a file that has no encoding, which is to hold it as UTF-8.
    fn unencoded(self) -> Self {
        self.bind(|binding| (binding.read_as_bytes, binding.sent_as_bytes) = (true, true))
    }

    /// A name in such a file. It is sent as it is, since Proxmox looks it up before it writes it.
    fn names_a_file(self) -> Self {
        self.bind(|binding| binding.read_as_bytes = true)
    }

    /// Converts from and to Proxmox's text. Empty text removes the option.
    fn codec(self, decode: fn(&str) -> Value, encode: fn(&Value) -> String) -> Self {
        self.bind(|binding| binding.codec = Some((decode, encode)))
    }

    /// For a value that is not simply one option or property.
    fn custom(self, read: Reader, write: Writer) -> Self {
        self.bind(|binding| binding.custom = Some((read, write)))
    }
}

impl Bind for Attr {
    fn bind(self, edit: impl FnOnce(&mut Binding)) -> Self {
        let mut binding = self.extension::<Binding>().cloned().unwrap_or_default();
        edit(&mut binding);
        // A property is stored without the space around it.
        let trims = binding.property.is_some()
            && self.kind == Kind::Plain(Type::String)
            && !self.is_normalized();
        let bound = self.extend(binding);
        if trims {
            bound.normalized(trimmed_text)
        } else {
            bound
        }
    }
}

/// The attribute's value in `options`; `None` if it has no binding. `slot` is its block's key.
pub fn read(attribute: &Attr, options: &Options, slot: &str) -> Option<Value> {
    let binding = attribute.extension::<Binding>()?;
    let key = binding.key.unwrap_or(slot);
    if binding.has_parts {
        let mut own = attribute
            .fields
            .iter()
            .filter_map(|it| it.extension::<Binding>()?.key);
        let is_there = options.get(key).is_some() || own.any(|key| options.get(key).is_some());
        let parts = || Value::declared(&attribute.fields, |it| read(it, options, key).into());
        return Some(is_there.then(parts).into());
    }
    let text = match binding.property {
        Some(name) if binding.head => options.properties(key).head(name).map(str::to_owned),
        Some(name) => options.properties(key).get(name).map(str::to_owned),
        None => options.get(key).map(str::to_owned),
    };
    let text = match binding.read_as_bytes {
        true => text.as_deref().map(from_bytes),
        false => text,
    };
    let value = match (
        binding.custom,
        binding.codec,
        text.filter(|text| !text.is_empty()),
    ) {
        (Some((read, _)), ..) => read(options, key),
        (_, _, None) => Value::Null,
        (_, Some((decode, _)), Some(text)) => decode(&text),
        (_, None, Some(text)) => decode(&attribute.kind, &text),
    };
    Some(
        value
            .or(binding.absent.as_ref().unwrap_or(&attribute.default))
            .clone(),
    )
}

/// Puts the value into `options`, leaving all else there alone. An unknown is not written.
pub fn write(attribute: &Attr, options: &mut Options, slot: &str, value: &Value) -> Result<()> {
    let Some(binding) = attribute.extension::<Binding>() else {
        return Ok(());
    };
    let key = binding.key.unwrap_or(slot);
    if binding.has_parts {
        return (attribute.fields.iter())
            .try_for_each(|it| write(it, options, key, &value[it.name]));
    }
    if !value.is_known() {
        return Ok(());
    }
    let value = value.or(&attribute.default);
    if let Some((_, write)) = binding.custom {
        return write(options, key, value);
    }
    let absent = binding.absent.as_ref().unwrap_or(&attribute.default);
    // bpg spells "unset" as the zero value, or as -1 where 0 is a real one.
    let is_blank = value.is_empty() || *value == Value::Int(-1);
    let unset = value == absent && !binding.explicit && (is_blank || binding.implied);
    let text = match binding.codec {
        _ if unset || value.is_null() => String::new(),
        Some((_, encode)) => encode(value),
        None => encode(value, binding.separator.unwrap_or(",")),
    };
    let text = binding.property.map_or(text.as_str(), |_| text.trim());
    let text = match binding.sent_as_bytes {
        true => as_bytes(text),
        false => text.to_owned(),
    };
    let part = Some(text.as_str()).filter(|text| !text.is_empty());
    match binding.property {
        Some(name) if binding.head => {
            options.edit(key, |properties| properties.set_head(name, part))
        }
        Some(name) => options.edit(key, |properties| properties.set(name, part)),
        None => {
            options.set(key, text);
            Ok(())
        }
    }
}

/// Takes the value out of `options`, or back to its default where that is always sent.
pub fn clear(attribute: &Attr, options: &mut Options, slot: &str) -> Result<()> {
    let implicit = attribute
        .extension::<Binding>()
        .is_some_and(|binding| !binding.explicit);
    let default = if implicit {
        Value::Null
    } else {
        attribute.default.clone()
    };
    write(
        &attribute.clone().default(default),
        options,
        slot,
        &Value::Null,
    )
}

/// `object` with each bound attribute as `options` has it.
pub fn read_all(attributes: &[Attr], options: &Options, object: &Value) -> Value {
    attributes.iter().fold(object.clone(), |object, attribute| {
        match read(attribute, options, "") {
            Some(value) => object.with(attribute.name, value),
            None => object,
        }
    })
}

/// The options for the bound attributes of `object`.
pub fn write_all(attributes: &[Attr], object: &Value) -> Result<Options> {
    let mut options = Options::default();
    for attribute in attributes {
        write(attribute, &mut options, "", &object[attribute.name])?;
    }
    Ok(options)
}

/// A normaliser for text that Proxmox stores with Unix line ends and without the space around it.
pub fn trimmed_text(value: &Value) -> Value {
    value
        .text()
        .replace("\r\n", "\n")
        .trim_start_matches('\u{feff}')
        .trim()
        .into()
}

fn decode(kind: &Kind, text: &str) -> Value {
    match kind {
        Kind::Plain(Type::Bool) => {
            matches!(text.to_lowercase().as_str(), "1" | "on" | "yes" | "true").into()
        }
        Kind::Plain(Type::Number) => Value::parse_number(text),
        Kind::Plain(Type::List(_) | Type::Set(_)) => Value::list(split_list(text)),
        _ => text.into(),
    }
}

fn encode(value: &Value, separator: &str) -> String {
    match value {
        Value::Bool(flag) => u8::from(*flag).to_string(),
        Value::List(items) => items
            .iter()
            .filter(|item| !item.is_empty())
            .map(Value::to_string)
            .collect::<Vec<_>>()
            .join(separator),
        other => other.to_string(),
    }
}
