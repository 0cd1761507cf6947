//! The protocol as its reference describes it: JSON types, with the words of their doc comments.

/// The type of a JSON value.
#[derive(Clone)]
pub enum Type {
    Any,
    Null,
    Boolean,
    String,
    Number,
    Integer,
    Array(Box<Type>),
    /// An object whose values all have one type.
    Map(Box<Type>),
    Nullable(Box<Type>),
    /// The name of a [`Definition`].
    Named(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Required {
    Yes,
    No,
    /// The key's doc comment says when.
    Sometimes,
}

pub struct Key {
    /// `None` stands for all the keys that the object does not name.
    pub name: Option<String>,
    pub of: Type,
    pub required: Required,
    pub doc: String,
}

pub struct Variant {
    /// `None` stands for any other word.
    pub word: Option<String>,
    pub doc: String,
    pub keys: Vec<Key>,
    /// What a tuple variant holds.
    pub holds: Option<Type>,
}

pub enum Body {
    Object(Vec<Key>),
    /// Another name for a type.
    Alias(Type),
    /// A string that is one of these words.
    Words(Vec<Variant>),
    /// An object in which this key holds the word of its variant.
    Tagged(String, Vec<Variant>),
    /// Forms that hand-written code tells apart.
    Either(Vec<Variant>),
}

/// A struct or an enum.
pub struct Definition {
    pub name: String,
    /// The page of the manual that describes it.
    pub page: &'static str,
    pub doc: String,
    pub body: Body,
}

pub struct Method {
    pub name: String,
    /// The name of a [`Definition`], whose doc comment describes the method.
    pub params: String,
    pub result: Type,
}

#[derive(Default)]
pub struct Protocol {
    pub methods: Vec<Method>,
    /// In the order of the source.
    pub definitions: Vec<Definition>,
    /// Each error code, with its doc comment.
    pub codes: Vec<(String, String)>,
}

impl Protocol {
    pub fn definition(&self, name: &str) -> &Definition {
        let found = self.definitions.iter().find(|definition| definition.name == name);
        found.unwrap_or_else(|| panic!("`{name}` is in none of the files of `PAGES`"))
    }

    /// The method whose params have this name.
    pub fn method(&self, params: &str) -> Option<&Method> {
        self.methods.iter().find(|method| method.params == params)
    }
}
