//! Whether a later declaration keeps what an earlier one said.

use std::cmp::Ordering;
use std::collections::{HashSet, VecDeque};
use std::fmt::Display;

use lf_base::json;
use lf_protocol::slots::same_json;
use serde_json::{Number, Value};

use super::{Field, Fields, Issue, Members, Output, Scope, Type, compare};

/// An input may come to accept more, and an output to promise more.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Flow {
    In,
    Out,
}

/// Compares the parts of two manifests, and gathers what breaks.
pub struct Comparison<'a> {
    old: Scope<'a>,
    new: Scope<'a>,
    flow: Flow,
    /// Objects that are still to be compared. A list, since schemas may chain deeper than a stack.
    pending: VecDeque<(String, Members<'a>, Members<'a>)>,
    /// The pairs of schemas met within the present input or output.
    met: HashSet<(&'a str, &'a str)>,
    pub breaks: Vec<Issue>,
}

impl<'a> Comparison<'a> {
    pub fn new(old: Scope<'a>, new: Scope<'a>) -> Self {
        let (pending, met, breaks) = Default::default();
        Self { old, new, flow: Flow::In, pending, met, breaks }
    }

    pub fn report(&mut self, path: impl Display, message: impl Display) {
        self.breaks.push(Issue { path: path.to_string(), message: message.to_string() });
    }

    pub fn input(&mut self, path: String, old: &'a Fields, new: &'a Fields) {
        self.walk(Flow::In, path, Members::Closed(old), Members::Closed(new));
    }

    pub fn output(&mut self, path: String, old: Option<&'a Output>, new: Option<&'a Output>) {
        match (old, new) {
            (Some(old), Some(new)) => {
                self.walk(Flow::Out, path, self.old.members_of(old), self.new.members_of(new))
            }
            (Some(_), None) => self.report(path, "was removed"),
            (None, _) => {}
        }
    }

    fn walk(&mut self, flow: Flow, path: String, old: Members<'a>, new: Members<'a>) {
        self.flow = flow;
        self.met.clear();
        self.pending.push_back((path, old, new));
        while let Some((path, old, new)) = self.pending.pop_front() {
            self.object(&path, old, new);
        }
    }

    fn object(&mut self, path: &str, old: Members<'a>, new: Members<'a>) {
        let [was_open, is_open] = [old, new].map(|it| matches!(it, Members::Open(_)));
        let (old, new) = match (old.fields(), new.fields()) {
            (Some(old), Some(new)) => (old, new),
            (None, None) => return,
            (None, Some(_)) => return self.report(path, "is no longer an extension point"),
            (Some(_), None) => return self.report(path, "has become an extension point"),
        };
        match (self.flow, was_open, is_open) {
            (Flow::In, true, false) => self.report(path, "no longer accepts undeclared fields"),
            (Flow::Out, false, true) => self.report(path, "may now hold undeclared fields"),
            _ => {}
        }
        for (name, field) in old {
            match new.get(name) {
                Some(later) => self.field(format!("{path}.{name}"), field, later),
                None => self.report(format_args!("{path}.{name}"), "was removed"),
            }
        }
        for (name, field) in new.iter().filter(|(name, _)| !old.contains_key(*name)) {
            let takes_anything = field.of == Type::Json && field.one_of.is_none();
            let message = match self.flow {
                Flow::In if field.required => "is a new required field",
                Flow::In if was_open && !takes_anything => {
                    "is new, and refuses values that the open object accepted"
                }
                Flow::Out if !was_open => "is new, and the earlier schema allows no other field",
                Flow::In | Flow::Out => continue,
            };
            self.report(format_args!("{path}.{name}"), message);
        }
    }

    fn field(&mut self, path: String, old: &'a Field, new: &'a Field) {
        match (self.flow, old.required, new.required) {
            (Flow::In, false, true) => self.report(&path, "has become required"),
            (Flow::Out, true, false) => self.report(&path, "has become optional"),
            _ => {}
        }
        if old.sensitive && !new.sensitive {
            self.report(&path, "is no longer `sensitive`");
        }
        let is_kept = |old: &Value| new.default.as_ref().is_some_and(|new| is_same(old, new));
        if self.flow == Flow::In && !old.default.as_ref().is_none_or(is_kept) {
            self.report(&path, "has another `default`, so leaving it out means something else");
        }
        if !self.has_same_type(&path, &old.of, &new.of) {
            return self
                .report(path, format_args!("has changed type from `{}` to `{}`", old.of, new.of));
        }
        let (inner, outer, change) = match self.flow {
            Flow::In => (old, new, "accepts fewer values"),
            Flow::Out => (new, old, "may give more values"),
        };
        for key in excluding(inner, outer) {
            self.report(&path, format_args!("{change}: its `{key}` has changed"));
        }
    }

    /// Schemas are the same type whatever their names; their fields are compared in their turn.
    fn has_same_type(&mut self, path: &str, old: &'a Type, new: &'a Type) -> bool {
        match (old, new) {
            (Type::List(old), Type::List(new)) | (Type::Map(old), Type::Map(new)) => {
                self.has_same_type(&format!("{path}[]"), old, new)
            }
            (Type::Named(old), Type::Named(new)) => {
                if self.met.insert((old, new)) {
                    self.pending.push_back((
                        path.into(),
                        self.old.members(old),
                        self.new.members(new),
                    ));
                }
                true
            }
            _ => old == new,
        }
    }
}

/// The constraints of `outer` that may refuse a value which `inner` allows.
fn excluding(inner: &Field, outer: &Field) -> impl Iterator<Item = &'static str> {
    // An enum's members can each be tried. Of two patterns it is known only whether they are the same.
    let admits_all = |constraint: Field| {
        let field = Field { of: constraint_type(&outer.of), ..constraint };
        let scope = Scope { schemas: &Default::default(), refinements: None };
        inner
            .one_of
            .as_ref()
            .is_some_and(|all| all.iter().all(|it| scope.value("", &field, &json::raw(it)).is_ok()))
    };
    let is_within = |inner: &Option<Number>, outer: &Option<Number>, beyond| {
        outer
            .as_ref()
            .is_none_or(|outer| inner.as_ref().is_some_and(|it| compare(it, outer) != Some(beyond)))
    };
    let Field { one_of, pattern, min, max, .. } = outer.clone();
    let held = [
        ("enum", one_of.is_none(), Field { one_of, ..Field::default() }),
        (
            "pattern",
            pattern.is_none() || pattern == inner.pattern,
            Field { pattern, ..Field::default() },
        ),
        ("min", is_within(&inner.min, &min, Ordering::Less), Field { min, ..Field::default() }),
        ("max", is_within(&inner.max, &max, Ordering::Greater), Field { max, ..Field::default() }),
    ];
    let broken =
        held.map(|(key, holds, constraint)| (!holds && !admits_all(constraint)).then_some(key));
    broken.into_iter().flatten()
}

/// A type that is measured as `of` is, and looks no further in.
fn constraint_type(of: &Type) -> Type {
    match of {
        Type::List(_) => Type::List(Type::Json.into()),
        Type::Map(_) => Type::Map(Type::Json.into()),
        _ => Type::Json,
    }
}

fn is_same(a: &Value, b: &Value) -> bool {
    same_json(&json::raw(a), &json::raw(b))
}
