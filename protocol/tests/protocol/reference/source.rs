//! Reads the [`Protocol`] from the crate's source, by the rules of serde and of `objects!`.

use std::collections::HashMap;
use std::fs;

use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{Attribute, Expr, Fields, GenericArgument, Ident, Item, Lit, LitStr, Meta, Token};

use super::model::{Body, Definition, Key, Method, Protocol, Required, Type, Variant};
use crate::repository;

/// Public types that never cross the wire between a host and a module.
const NOT_ON_THE_WIRE: [&str; 4] = ["Malformed", "ManifestError", "ParseError", "Refusal"];

/// Keys that their Rust types can do without, and that validation asks for in some cases.
const SOMETIMES_REQUIRED: [(&str, &str); 11] = [
    ("Accepted", "events"),
    ("Arrival", "identity"),
    ("Arrival", "landing"),
    ("CredentialSpec", "oauth2"),
    ("Events", "events"),
    ("HeadKey", "key"),
    ("Landing", "recordId"),
    ("Manifest", "adapterType"),
    ("Manifest", "slot"),
    ("Position", "adapterType"),
    ("Position", "recordType"),
];

/// Reads the files of each page, which are relative to `src/`.
pub fn read(pages: &[(&'static str, &[&str])]) -> Protocol {
    let mut protocol = Protocol::default();
    for &(page, files) in pages {
        for file in files {
            let text = fs::read_to_string(repository("protocol/src").join(file)).unwrap();
            for item in syn::parse_file(&text).unwrap().items {
                read_item(&mut protocol, page, &item);
            }
        }
    }
    protocol
}

fn read_item(protocol: &mut Protocol, page: &'static str, item: &Item) {
    let mut define = |name: &Ident, attributes: &[Attribute], body| {
        let doc = doc(attributes, &name.to_string());
        protocol.definitions.push(Definition { name: name.to_string(), page, doc, body });
    };
    let is_on_the_wire = |name: &Ident| !NOT_ON_THE_WIRE.iter().any(|other| name == other);
    match item {
        Item::Struct(item) if is_on_the_wire(&item.ident) => {
            let object = || Body::Object(keys(&item.ident, &item.fields));
            define(&item.ident, &item.attrs, held(&item.fields).map_or_else(object, Body::Alias));
        }
        Item::Enum(item) if is_on_the_wire(&item.ident) => {
            define(&item.ident, &item.attrs, enumeration(item));
        }
        Item::Macro(item) if item.mac.path.is_ident("objects") => {
            let objects = item.mac.parse_body_with(|input: ParseStream| repeated(input, object));
            for (name, attributes, keys) in objects.unwrap() {
                define(&name, &attributes, Body::Object(keys));
            }
        }
        Item::Macro(item) if item.mac.path.is_ident("methods") => {
            let methods = item.mac.parse_body_with(|input: ParseStream| repeated(input, method));
            protocol.methods.extend(methods.unwrap());
        }
        Item::Mod(module) if module.ident == "code" => {
            for item in &module.content.as_ref().unwrap().1 {
                let Item::Const(code) = item else { continue };
                let word = string(&code.expr).unwrap();
                protocol.codes.push((word.clone(), doc(&code.attrs, &word)));
            }
        }
        _ => {}
    }
}

fn repeated<T>(
    input: ParseStream,
    one: impl Fn(ParseStream) -> syn::Result<T>,
) -> syn::Result<Vec<T>> {
    std::iter::from_fn(|| (!input.is_empty()).then(|| one(input))).collect()
}

/// Reads `"name": Params => Result,`.
fn method(input: ParseStream) -> syn::Result<Method> {
    let name = input.parse::<LitStr>()?.value();
    input.parse::<Token![:]>()?;
    let params = input.parse::<Ident>()?.to_string();
    input.parse::<Token![=>]>()?;
    let result = json_type(&input.parse()?);
    input.parse::<Token![,]>()?;
    Ok(Method { name, params, result })
}

/// Reads one struct of `objects!`.
fn object(input: ParseStream) -> syn::Result<(Ident, Vec<Attribute>, Vec<Key>)> {
    let attributes = input.call(Attribute::parse_outer)?;
    input.parse::<Token![pub]>()?;
    input.parse::<Token![struct]>()?;
    let name = input.parse()?;
    let fields;
    syn::braced!(fields in input);
    let keys = repeated(&fields, |input| {
        let attributes = input.call(Attribute::parse_outer)?;
        let is_required = input.parse::<Ident>()? == "required";
        let field = input.parse()?;
        input.parse::<Token![:]>()?;
        let of = input.parse()?;
        // What follows the type concerns only `Default` and `Debug`.
        while input.parse::<Option<Token![,]>>()?.is_none() {
            input.parse::<proc_macro2::TokenTree>()?;
        }
        Ok(key(&name, &attributes, &field, &of, is_required))
    })?;
    Ok((name, attributes, keys))
}

fn enumeration(item: &syn::ItemEnum) -> Body {
    let mut options = serde_options(&item.attrs);
    let case = options.remove("rename_all");
    let variants = item.variants.iter().map(|variant| {
        let name = variant.ident.to_string();
        let is_other = serde_options(&variant.attrs).contains_key("untagged");
        Variant {
            word: case.as_ref().filter(|_| !is_other).map(|case| renamed(&name, case)),
            doc: summary(&variant.attrs, &format!("{}::{name}", item.ident)),
            keys: keys(&variant.ident, &variant.fields),
            holds: held(&variant.fields),
        }
    });
    match options.remove("tag") {
        Some(tag) => Body::Tagged(tag, variants.collect()),
        None if case.is_some() => Body::Words(variants.collect()),
        None => Body::Either(variants.collect()),
    }
}

fn held(fields: &Fields) -> Option<Type> {
    let Fields::Unnamed(fields) = fields else { return None };
    Some(json_type(&fields.unnamed[0].ty))
}

/// The keys of a plain struct or variant. An answer's `outcome` is no key: its struct's doc
/// comment describes the keys that it stands for.
fn keys(owner: &Ident, fields: &Fields) -> Vec<Key> {
    let key = |field: &syn::Field| {
        let name = field.ident.as_ref()?;
        let outer = type_name(&field.ty).0;
        let is_required = !matches!(&*outer, "Option" | "Payload");
        let is_key = outer != "Result" && !serde_options(&field.attrs).contains_key("skip");
        is_key.then(|| key(owner, &field.attrs, name, &field.ty, is_required))
    };
    fields.iter().filter_map(key).collect()
}

fn key(
    owner: &Ident,
    attributes: &[Attribute],
    field: &Ident,
    of: &syn::Type,
    is_required: bool,
) -> Key {
    let mut options = serde_options(attributes);
    let name = options.remove("rename").unwrap_or_else(|| camel_case(&field.unraw().to_string()));
    let of = match (options.get("with").map(String::as_str), json_type(of)) {
        (Some("seconds"), _) => Type::Number,
        (Some("window"), _) => Type::String,
        // Every optional key may be `null`, so the tables do not repeat that.
        (_, Type::Nullable(of)) => *of,
        (_, of) => of,
    };
    let is_rest = options.contains_key("flatten");
    let required = if SOMETIMES_REQUIRED.contains(&(&owner.to_string(), &name)) {
        Required::Sometimes
    } else if is_required && !is_rest && !options.contains_key("default") {
        Required::Yes
    } else {
        Required::No
    };
    let doc = summary(attributes, &format!("{owner}::{field}"));
    if is_rest {
        Key { name: None, of: Type::Any, required, doc }
    } else {
        Key { name: Some(name), of, required, doc }
    }
}

fn json_type(of: &syn::Type) -> Type {
    let (name, argument) = type_name(of);
    let inner = || Box::new(json_type(argument.unwrap()));
    match &*name {
        "Value" | "RawValue" => Type::Any,
        "()" => Type::Null,
        "bool" => Type::Boolean,
        "String" | "str" => Type::String,
        "Number" | "f64" => Type::Number,
        "u16" | "u32" | "u64" | "NonZeroU32" => Type::Integer,
        "Vec" => Type::Array(inner()),
        "BTreeMap" | "Map" => Type::Map(inner()),
        "Fields" | "Payload" => Type::Map(Type::Any.into()),
        "Option" => Type::Nullable(inner()),
        "&" | "Box" | "Cow" => *inner(),
        _ => Type::Named(name),
    }
}

/// A type's name without its path, and its last type argument.
fn type_name(of: &syn::Type) -> (String, Option<&syn::Type>) {
    let last = match of {
        syn::Type::Path(of) => of.path.segments.last().unwrap(),
        syn::Type::Reference(of) => return ("&".into(), Some(&of.elem)),
        syn::Type::Tuple(of) if of.elems.is_empty() => return ("()".into(), None),
        _ => panic!("a wire type is a path, a reference or `()`"),
    };
    let argument = match &last.arguments {
        syn::PathArguments::AngleBracketed(list) => match list.args.last() {
            Some(GenericArgument::Type(argument)) => Some(argument),
            _ => None,
        },
        _ => None,
    };
    (last.ident.to_string(), argument)
}

/// The options of all `#[serde(…)]` attributes. One without a value has the empty string.
fn serde_options(attributes: &[Attribute]) -> HashMap<String, String> {
    let mut options = HashMap::new();
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("serde")) {
        let read = attribute.parse_nested_meta(|option| {
            let has_value = option.input.peek(Token![=]);
            let value =
                if has_value { option.value()?.parse::<LitStr>()?.value() } else { String::new() };
            options.insert(option.path.require_ident()?.to_string(), value);
            Ok(())
        });
        read.unwrap();
    }
    options
}

/// A whole doc comment, which `owner` must have.
fn doc(attributes: &[Attribute], owner: &str) -> String {
    let lines = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => string(&doc.value),
        _ => None,
    });
    let lines = lines.map(|line| line.strip_prefix(' ').unwrap_or(&line).to_owned());
    let doc = Vec::from_iter(lines).join("\n");
    assert!(!doc.trim().is_empty(), "`{owner}` needs a doc comment, for the protocol's reference");
    doc
}

/// The first paragraph of a doc comment, on one line. The rest is for readers of the Rust.
fn summary(attributes: &[Attribute], owner: &str) -> String {
    doc(attributes, owner).split("\n\n").next().unwrap().replace('\n', " ")
}

fn string(expression: &Expr) -> Option<String> {
    let Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) = expression else { return None };
    Some(text.value())
}

fn camel_case(field: &str) -> String {
    let mut words = field.split('_');
    let first = words.next().unwrap().to_owned();
    words.fold(first, |name, word| name + &word[..1].to_uppercase() + &word[1..])
}

/// A variant's name as `rename_all` spells it.
fn renamed(variant: &str, case: &str) -> String {
    let (first, rest) = variant.split_at(1);
    let rest = match case {
        "lowercase" => rest.to_lowercase(),
        "camelCase" => rest.to_owned(),
        "snake_case" => {
            let spell = |c: char| {
                if c.is_uppercase() { format!("_{}", c.to_lowercase()) } else { c.into() }
            };
            rest.chars().map(spell).collect()
        }
        _ => panic!("the reference does not know `rename_all = \"{case}\"`"),
    };
    first.to_lowercase() + &rest
}
