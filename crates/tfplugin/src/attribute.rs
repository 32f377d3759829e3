//! The one declaration of an attribute or block, from which everything else derives.

use std::any::Any;
use std::sync::Arc;

use super::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Bool,
    Number,
    String,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Object(Vec<(&'static str, Type)>),
}

impl Type {
    pub fn list(self) -> Self {
        Self::List(Box::new(self))
    }

    pub fn set(self) -> Self {
        Self::Set(Box::new(self))
    }

    pub fn map(self) -> Self {
        Self::Map(Box::new(self))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nesting {
    Single,
    List,
    Set,
    /// By keys that the user chooses.
    Map,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Plain(Type),
    /// `name { … }`. A `max` of 0 is no limit.
    Block {
        nesting: Nesting,
        min: u32,
        max: u32,
    },
    /// `name = { … }`, where each field has its own flags.
    Nested(Nesting),
    /// A plain list or set of objects, which Terraform also accepts in block syntax.
    Records(Nesting),
}

impl Kind {
    fn block(nesting: Nesting) -> Self {
        let (min, max) = (0, 0);
        Self::Block { nesting, min, max }
    }
}

pub(super) type Validator = Arc<dyn Fn(&Value) -> Result<(), String> + Send + Sync>;

/// Optional, unless a builder method says otherwise.
#[derive(Clone)]
pub struct Attr {
    pub name: &'static str,
    pub doc: &'static str,
    pub kind: Kind,
    /// The members of a block, nested attribute or record.
    pub fields: Vec<Attr>,
    pub required: bool,
    pub optional: bool,
    pub computed: bool,
    pub sensitive: bool,
    pub write_only: bool,
    pub replaces: bool,
    pub volatile: bool,
    pub deprecated: Option<&'static str>,
    pub unsupported: Option<&'static str>,
    pub default: Value,
    pub choices: &'static [&'static str],
    pub(super) validators: Vec<Validator>,
    pub(super) normalize: Option<fn(&Value) -> Value>,
    pub(super) conflicts: Vec<&'static str>,
    pub(super) companions: Vec<&'static str>,
    extensions: Vec<Arc<dyn Any + Send + Sync>>,
}

impl Attr {
    fn new(name: &'static str, doc: &'static str, kind: Kind, fields: Vec<Attr>) -> Self {
        Self {
            name,
            doc,
            kind,
            fields,
            required: false,
            optional: true,
            computed: false,
            sensitive: false,
            write_only: false,
            replaces: false,
            volatile: false,
            deprecated: None,
            unsupported: None,
            default: Value::Null,
            choices: &[],
            validators: Vec::new(),
            normalize: None,
            conflicts: Vec::new(),
            companions: Vec::new(),
            extensions: Vec::new(),
        }
    }

    pub fn typed(name: &'static str, of: Type, doc: &'static str) -> Self {
        Self::new(name, doc, Kind::Plain(of), Vec::new())
    }

    pub fn string(name: &'static str, doc: &'static str) -> Self {
        Self::typed(name, Type::String, doc)
    }

    pub fn bool(name: &'static str, doc: &'static str) -> Self {
        Self::typed(name, Type::Bool, doc)
    }

    /// A number that may have a fraction.
    pub fn float(name: &'static str, doc: &'static str) -> Self {
        Self::typed(name, Type::Number, doc)
    }

    pub fn int(name: &'static str, doc: &'static str) -> Self {
        Self::float(name, doc).validate(|number| match number {
            Value::Int(_) => Ok(()),
            _ => Err("must be a whole number".into()),
        })
    }

    pub fn strings(name: &'static str, doc: &'static str) -> Self {
        Self::typed(name, Type::String.list(), doc)
    }

    pub fn string_set(name: &'static str, doc: &'static str) -> Self {
        Self::typed(name, Type::String.set(), doc)
    }

    pub fn string_map(name: &'static str, doc: &'static str) -> Self {
        Self::typed(name, Type::String.map(), doc)
    }

    /// The `id` of a type that is SDKv2 in the peer.
    pub fn legacy_id(doc: &'static str) -> Self {
        Self::string("id", doc).computed()
    }

    /// A block that may be written once. Its value is a list of no or one object.
    pub fn block(name: &'static str, doc: &'static str, fields: Vec<Attr>) -> Self {
        Self::blocks(name, doc, fields).count(0, 1)
    }

    pub fn blocks(name: &'static str, doc: &'static str, fields: Vec<Attr>) -> Self {
        Self::new(name, doc, Kind::block(Nesting::List), fields)
    }

    pub fn block_set(name: &'static str, doc: &'static str, fields: Vec<Attr>) -> Self {
        Self::new(name, doc, Kind::block(Nesting::Set), fields)
    }

    /// A block that may be written once. Its value is an object, or null.
    pub fn single_block(name: &'static str, doc: &'static str, fields: Vec<Attr>) -> Self {
        Self::new(name, doc, Kind::block(Nesting::Single), fields)
    }

    pub fn nested(
        name: &'static str,
        nesting: Nesting,
        doc: &'static str,
        fields: Vec<Attr>,
    ) -> Self {
        Self::new(name, doc, Kind::Nested(nesting), fields)
    }

    pub fn records(
        name: &'static str,
        nesting: Nesting,
        doc: &'static str,
        fields: Vec<Attr>,
    ) -> Self {
        Self::new(name, doc, Kind::Records(nesting), fields)
    }

    /// How often a block may be written; a `most` of 0 is no limit.
    pub fn count(mut self, least: u32, most: u32) -> Self {
        if let Kind::Block { min, max, .. } = &mut self.kind {
            (*min, *max) = (least, most);
        }
        self
    }

    pub fn required(mut self) -> Self {
        (self.required, self.optional) = (true, false);
        self
    }

    /// When omitted, it takes its default, or else whatever the server has.
    pub fn computed(mut self) -> Self {
        self.computed = true;
        self
    }

    pub fn read_only(mut self) -> Self {
        (self.computed, self.optional) = (true, false);
        self
    }

    /// A computed value that any update may change. Others keep their stored value in a plan.
    pub fn volatile(mut self) -> Self {
        self.volatile = true;
        self
    }

    /// Outside a legacy schema, Terraform accepts a default only on a computed attribute.
    pub fn default(mut self, value: impl Into<Value>) -> Self {
        self.default = value.into();
        self
    }

    pub fn sensitive(mut self) -> Self {
        self.sensitive = true;
        self
    }

    /// Reaches neither plan nor state; read it from the configuration.
    pub fn write_only(mut self) -> Self {
        self.write_only = true;
        self.sensitive()
    }

    pub fn replaces(mut self) -> Self {
        self.replaces = true;
        self
    }

    pub fn deprecated(mut self, advice: &'static str) -> Self {
        self.deprecated = Some(advice);
        self
    }

    /// In the schema so that the peer's state opens, but refused when it is given a value.
    pub fn unsupported(mut self, reason: &'static str) -> Self {
        self.unsupported = Some(reason);
        self
    }

    /// Values that normalise alike are the same: they show no diff, and the stored spelling stays.
    /// The function sees known values only, never null.
    pub fn normalized(mut self, normalize: fn(&Value) -> Value) -> Self {
        self.normalize = Some(normalize);
        self
    }

    /// May not be set together with this sibling.
    pub fn conflicts_with(mut self, sibling: &'static str) -> Self {
        self.conflicts.push(sibling);
        self
    }

    /// May be set only together with this sibling.
    pub fn requires(mut self, sibling: &'static str) -> Self {
        self.companions.push(sibling);
        self
    }

    /// Attaches what a layer above needs to know, such as the server's name for the attribute.
    pub fn extend<T: Any + Send + Sync>(mut self, extension: T) -> Self {
        self.extensions.retain(|held| !held.is::<T>());
        self.extensions.push(Arc::new(extension));
        self
    }

    pub fn extension<T: Any>(&self) -> Option<&T> {
        self.extensions.iter().find_map(|held| held.downcast_ref())
    }

    pub fn field(&self, name: &str) -> Option<&Attr> {
        self.fields.iter().find(|field| field.name == name)
    }

    pub fn is_normalized(&self) -> bool {
        self.normalize.is_some()
    }

    pub fn is_block(&self) -> bool {
        matches!(self.kind, Kind::Block { .. })
    }

    /// How its objects are held; `None` for a plain attribute.
    pub fn nesting(&self) -> Option<Nesting> {
        match self.kind {
            Kind::Plain(_) => None,
            Kind::Block { nesting, .. } | Kind::Nested(nesting) | Kind::Records(nesting) => {
                Some(nesting)
            }
        }
    }

    pub fn value_type(&self) -> Type {
        if let Kind::Plain(plain) = &self.kind {
            return plain.clone();
        }
        let object = Type::Object(
            self.fields
                .iter()
                .map(|f| (f.name, f.value_type()))
                .collect(),
        );
        match self.nesting() {
            Some(Nesting::List) => object.list(),
            Some(Nesting::Set) => object.set(),
            Some(Nesting::Map) => object.map(),
            _ => object,
        }
    }

    /// Rebuilds a block's or nested attribute's value from its objects. Null and unknown pass.
    pub fn map_objects(&self, value: &Value, mut map: impl FnMut(usize, &Value) -> Value) -> Value {
        match value {
            Value::Map(_) if self.nesting() == Some(Nesting::Map) => Value::object(
                (value.entries().enumerate()).map(|(index, (key, item))| match item {
                    Value::Map(_) => (key, map(index, item)),
                    other => (key, other.clone()),
                }),
            ),
            Value::Map(_) => map(0, value),
            Value::List(items) => {
                Value::list(items.iter().enumerate().map(|(index, item)| match item {
                    Value::Map(_) => map(index, item),
                    other => other.clone(),
                }))
            }
            other => other.clone(),
        }
    }
}
