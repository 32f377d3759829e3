//! A Terraform value. What is missing reads as null. In a debug build, reading or setting an
//! attribute that a schema's object lacks is a panic, so that a misspelt name fails its test.

use std::collections::BTreeMap;
use std::ops::Index;

use serde_json::Value as Json;

use crate::Attr;

/// Sets are lists and objects are maps; the schema tells them apart.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    /// Known only after apply.
    Unknown,
    Bool(bool),
    Int(i64),
    /// Never a whole number that fits `Int`, so that equal numbers compare equal.
    Float(f64),
    String(String),
    List(Vec<Value>),
    Map(Entries),
}

#[derive(Clone, Default)]
pub struct Entries {
    by_name: BTreeMap<String, Value>,
    /// Whether these are the attributes of a schema's object, so that there can be no others.
    are_declared: bool,
}

impl PartialEq for Entries {
    fn eq(&self, other: &Self) -> bool {
        self.by_name == other.by_name
    }
}

impl std::fmt::Debug for Entries {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.by_name.fmt(f)
    }
}

impl FromIterator<(String, Value)> for Entries {
    fn from_iter<I: IntoIterator<Item = (String, Value)>>(entries: I) -> Self {
        Self {
            by_name: entries.into_iter().collect(),
            are_declared: false,
        }
    }
}

impl Entries {
    #[track_caller]
    fn expect(&self, name: &str) {
        debug_assert!(
            !self.are_declared || self.by_name.contains_key(name),
            "`{name}` is not one of the attributes {:?}",
            self.by_name.keys()
        );
    }
}

static NULL: Value = Value::Null;

impl Value {
    pub fn object<K: Into<String>>(fields: impl IntoIterator<Item = (K, Value)>) -> Self {
        Self::Map(fields.into_iter().map(|(k, v)| (k.into(), v)).collect())
    }

    /// The object of a schema or a block, which has each of `attributes` and nothing else.
    pub fn declared(attributes: &[Attr], mut value_of: impl FnMut(&Attr) -> Value) -> Self {
        let by_name = attributes
            .iter()
            .map(|it| (it.name.to_owned(), value_of(it)))
            .collect();
        Self::Map(Entries {
            by_name,
            are_declared: true,
        })
    }

    /// For code that serves several types: null if this one has no such attribute.
    pub fn get(&self, name: &str) -> &Value {
        match self {
            Self::Map(fields) => fields.by_name.get(name).unwrap_or(&NULL),
            Self::Unknown => self,
            _ => &NULL,
        }
    }

    pub fn has(&self, name: &str) -> bool {
        matches!(self, Self::Map(fields) if fields.by_name.contains_key(name))
    }

    pub fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    /// Reads decimal text as a number; anything else is null.
    pub fn parse_number(text: &str) -> Self {
        let text = text.trim();
        match (text.parse::<i64>(), text.parse::<f64>()) {
            (Ok(whole), _) => whole.into(),
            (_, Ok(real)) if real.is_finite() => real.into(),
            _ => Self::Null,
        }
    }

    pub fn is_null(&self) -> bool {
        *self == Self::Null
    }

    pub fn is_unknown(&self) -> bool {
        *self == Self::Unknown
    }

    /// Whether no unknown hides at any depth.
    pub fn is_known(&self) -> bool {
        match self {
            Self::Unknown => false,
            Self::List(items) => items.iter().all(Self::is_known),
            Self::Map(fields) => fields.by_name.values().all(Self::is_known),
            _ => true,
        }
    }

    /// Null, `false`, `0`, `""`, `[]` or `{}`: the ways in which an SDKv2 provider stores "unset".
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Null | Self::Bool(false) | Self::Int(0) => true,
            Self::String(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Map(fields) => fields.by_name.is_empty(),
            _ => false,
        }
    }

    pub fn is_true(&self) -> bool {
        *self == Self::Bool(true)
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Bool(flag) => Some(*flag),
            _ => None,
        }
    }

    pub fn as_int(&self) -> Option<i64> {
        match self {
            Self::Int(number) => Some(*number),
            _ => None,
        }
    }

    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// The string, or `""` for anything else.
    pub fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    /// The string, if it is known and not empty.
    pub fn filled(&self) -> Option<&str> {
        self.as_str().filter(|text| !text.is_empty())
    }

    /// The items of a list or set; none for anything else.
    pub fn items(&self) -> &[Value] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }

    /// The known strings of a list or set.
    pub fn strings(&self) -> impl Iterator<Item = &str> {
        self.items().iter().filter_map(Self::as_str)
    }

    /// The entries of a map or object; none for anything else.
    pub fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        let fields = match self {
            Self::Map(fields) => Some(&fields.by_name),
            _ => None,
        };
        fields.into_iter().flatten()
    }

    /// Follows a path such as `disk.0.size`.
    #[track_caller]
    pub fn at(&self, path: &str) -> &Value {
        let mut value = self;
        for step in path.split('.') {
            value = match step.parse::<usize>() {
                Ok(index) => &value[index],
                Err(_) => &value[step],
            };
        }
        value
    }

    /// Follows a path to a value that exists.
    pub fn at_mut(&mut self, path: &str) -> Option<&mut Value> {
        path.split('.').try_fold(self, |value, step| match value {
            Self::List(items) => items.get_mut(step.parse::<usize>().ok()?),
            Self::Map(fields) => {
                fields.expect(step);
                fields.by_name.get_mut(step)
            }
            _ => None,
        })
    }

    /// Sets a field, turning anything that is not an object into one.
    #[track_caller]
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        match self {
            Self::Map(fields) => {
                fields.expect(name);
                fields.by_name.insert(name.to_owned(), value.into());
            }
            _ => *self = Self::object([(name, value.into())]),
        }
    }

    #[track_caller]
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.set(name, value);
        self
    }

    /// This value, or `other` if this one is null.
    pub fn or<'a>(&'a self, other: &'a Value) -> &'a Value {
        if self.is_null() { other } else { self }
    }

    /// The same value with null for each unknown, as a state must be.
    pub fn without_unknowns(&self) -> Value {
        match self {
            Self::Unknown => Self::Null,
            Self::List(items) => Self::list(items.iter().map(Self::without_unknowns)),
            Self::Map(fields) => Self::Map(Entries {
                by_name: self
                    .entries()
                    .map(|(k, v)| (k.clone(), v.without_unknowns()))
                    .collect(),
                are_declared: fields.are_declared,
            }),
            other => other.clone(),
        }
    }

    /// Unknowns become null.
    pub fn to_json(&self) -> Json {
        match self {
            Self::Null | Self::Unknown => Json::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Int(number) => (*number).into(),
            Self::Float(number) => (*number).into(),
            Self::String(text) => text.as_str().into(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(_) => self
                .entries()
                .map(|(k, v)| (k.clone(), v.to_json()))
                .collect(),
        }
    }
}

/// A field of an unknown object is unknown.
impl Index<&str> for Value {
    type Output = Value;

    #[track_caller]
    fn index(&self, name: &str) -> &Value {
        if let Self::Map(fields) = self {
            fields.expect(name);
        }
        self.get(name)
    }
}

/// An item of an unknown list is unknown.
impl Index<usize> for Value {
    type Output = Value;

    fn index(&self, index: usize) -> &Value {
        match self {
            Self::Unknown => self,
            _ => self.items().get(index).unwrap_or(&NULL),
        }
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<i32> for Value {
    fn from(number: i32) -> Self {
        Self::Int(number.into())
    }
}

impl From<u32> for Value {
    fn from(number: u32) -> Self {
        Self::Int(number.into())
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        i64::try_from(number).map_or(Self::Float(number as f64), Self::Int)
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        if number.fract() == 0.0 && number.abs() < i64::MAX as f64 {
            Self::Int(number as i64)
        } else {
            Self::Float(number)
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::String(text)
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        Self::String(text.clone())
    }
}

impl From<&Value> for Value {
    fn from(value: &Value) -> Self {
        value.clone()
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::list(items)
    }
}

impl From<&Json> for Value {
    fn from(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(*flag),
            Json::Number(number) => number
                .as_i64()
                .map_or_else(|| number.as_f64().into(), Self::Int),
            Json::String(text) => text.into(),
            Json::Array(items) => Self::list(items),
            Json::Object(fields) => Self::object(fields.iter().map(|(k, v)| (k, v.into()))),
        }
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        (&json).into()
    }
}

/// Scalars print bare, as they go into a request or a message.
impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Unknown => f.write_str("(known after apply)"),
            Self::String(text) => f.write_str(text),
            other => write!(f, "{}", other.to_json()),
        }
    }
}
