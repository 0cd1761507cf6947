//! Prints the generated part of a page.

use lf_protocol::signature;

use super::model::{Body, Definition, Key, Method, Protocol, Required, Type, Variant};

pub struct Page<'a> {
    pub protocol: &'a Protocol,
    pub name: &'a str,
}

impl Page<'_> {
    /// The page's methods, and then its types.
    pub fn sections(&self) -> Vec<String> {
        let (mut methods, mut types) = (Vec::new(), Vec::new());
        for definition in self.protocol.definitions.iter().filter(|own| own.page == self.name) {
            match self.protocol.method(&definition.name) {
                Some(method) => methods.push(self.method(method, definition)),
                None => types.push(self.definition(definition)),
            }
        }
        let sections = [("Methods", methods), ("Types", types)].into_iter();
        let sections = sections.filter(|(_, parts)| !parts.is_empty());
        sections.map(|(title, parts)| format!("## {title}\n\n{}", parts.join("\n\n"))).collect()
    }

    /// The error codes, and an index of all the methods.
    pub fn overview(&self) -> [String; 2] {
        let Protocol { codes, methods, .. } = self.protocol;
        let codes = codes.iter().map(|(code, doc)| [format!("`{code}`"), self.line(doc)]);
        let methods = methods.iter().map(|method| {
            let doc = method_doc(method, self.protocol.definition(&method.params));
            let required = if is_required(method) { "yes" } else { "no" };
            [
                self.link(&method.params),
                required.into(),
                self.line(doc.split("\n\n").next().unwrap()),
            ]
        });
        [
            format!("## Error codes\n\n{}", table(["Code", "Meaning"], codes)),
            format!("## All methods\n\n{}", table(["Method", "Required", "What it does"], methods)),
        ]
    }

    fn method(&self, method: &Method, params: &Definition) -> String {
        let doc = self.linked(&method_doc(method, params));
        let (doc, example) = doc.split_at(doc.find("\n\nFor example").unwrap_or(doc.len()));
        let duty = if is_required(method) { "Required" } else { "Optional" };
        let result = format!("{duty}. Result: {}.", self.of(&method.result));
        let call = match &params.body {
            Body::Object(keys) if keys.is_empty() => format!("{result} Params: `{{}}`."),
            Body::Object(keys) => format!("{result}\n\n{}", self.keys("Param", keys)),
            Body::Alias(other) => format!("{result} Params: those of {}.", self.of(other)),
            _ => panic!("the params of `{}` are not a struct", method.name),
        };
        format!("### `{}`\n\n{doc}\n\n{call}{example}", method.name)
    }

    fn definition(&self, Definition { name, doc, body, .. }: &Definition) -> String {
        let body = match body {
            Body::Object(keys) => self.keys("Key", keys),
            Body::Alias(other) => format!("It is the same as {}.", self.of(other)),
            Body::Words(variants) => {
                let row = |Variant { word, doc, .. }: &Variant| {
                    [
                        word.as_ref().map_or("Any other".into(), |word| format!("`{word}`")),
                        self.linked(doc),
                    ]
                };
                table(["String", "Meaning"], variants.iter().map(row))
            }
            Body::Tagged(tag, variants) => {
                let section = |Variant { word, doc, keys, .. }: &Variant| {
                    let head = format!(
                        "**`\"{tag}\": \"{}\"`**: {}",
                        word.as_ref().unwrap(),
                        self.linked(doc)
                    );
                    if keys.is_empty() {
                        head
                    } else {
                        format!("{head}\n\n{}", self.keys("Key", keys))
                    }
                };
                let sections = Vec::from_iter(variants.iter().map(section)).join("\n\n");
                format!("It is an object whose `{tag}` says which other keys it has.\n\n{sections}")
            }
            Body::Either(variants) => {
                let item = |Variant { holds, doc, .. }: &Variant| match holds {
                    Some(of) => format!("- {}: {}", self.of(of), self.linked(doc)),
                    None => format!("- {}", self.linked(doc)),
                };
                format!(
                    "It is one of these:\n\n{}",
                    Vec::from_iter(variants.iter().map(item)).join("\n")
                )
            }
        };
        format!("### {name}\n\n{}\n\n{body}", self.linked(doc))
    }

    fn keys(&self, title: &str, keys: &[Key]) -> String {
        let (named, rest): (Vec<_>, Vec<_>) = keys.iter().partition(|key| key.name.is_some());
        let rows = named.into_iter().chain(rest).map(|key| {
            let name = key.name.as_ref().map_or("Other keys".into(), |name| format!("`{name}`"));
            let required = match key.required {
                Required::Yes => "yes",
                Required::No => "no",
                Required::Sometimes => "sometimes",
            };
            [name, self.of(&key.of), required.into(), self.linked(&key.doc)]
        });
        table([title, "Type", "Required", "Meaning"], rows)
    }

    fn of(&self, of: &Type) -> String {
        match of {
            Type::Any => "JSON".into(),
            Type::Null => "`null`".into(),
            Type::Boolean => "boolean".into(),
            Type::String => "string".into(),
            Type::Number => "number".into(),
            Type::Integer => "integer".into(),
            Type::Array(items) => format!("array of {}", self.of(items)),
            Type::Map(values) if matches!(**values, Type::Any) => "object".into(),
            Type::Map(values) => format!("object of {}", self.of(values)),
            Type::Nullable(of) => format!("{} or `null`", self.of(of)),
            Type::Named(name) => self.link(name),
        }
    }

    /// A link to a type, or to the method whose params it is.
    fn link(&self, name: &str) -> String {
        let page = self.protocol.definition(name).page;
        let page = if page == self.name { "" } else { page };
        let text = self.protocol.method(name).map_or(name.into(), |own| format!("`{}`", own.name));
        format!("[{text}]({page}#{})", text.trim_matches('`').to_lowercase())
    }

    /// Turns rustdoc's links to types into links within the manual.
    fn linked(&self, doc: &str) -> String {
        let Some((before, rest)) = doc.split_once("[`") else { return doc.into() };
        let (name, rest) = rest.split_once("`]").unwrap();
        let rest = rest.strip_prefix('(').map_or(rest, |path| path.split_once(')').unwrap().1);
        format!("{before}{}{}", self.link(name), self.linked(rest))
    }

    fn line(&self, doc: &str) -> String {
        self.linked(&doc.replace('\n', " "))
    }
}

fn is_required(method: &Method) -> bool {
    signature(&method.name).unwrap().required
}

/// A method's doc comment, without the name that it starts with.
fn method_doc(Method { name, .. }: &Method, params: &Definition) -> String {
    let doc = params.doc.strip_prefix(&format!("`{name}`: "));
    let doc = doc.filter(|doc| doc.contains("\n\n`lf` calls it")).unwrap_or_else(|| {
        panic!(
            "document `{}` as \"`{name}`: does…\", then a paragraph \"`lf` calls it…\"",
            params.name
        )
    });
    doc[..1].to_uppercase() + &doc[1..]
}

fn table<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let head = format!("| {} |\n{}|", titles.join(" | "), "|---".repeat(N));
    rows.fold(head, |table, row| {
        format!("{table}\n| {} |", row.map(|cell| cell.replace('|', "\\|")).join(" | "))
    })
}
