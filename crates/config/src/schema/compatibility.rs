//! Finds the changes between two declarations that break callers.

use std::cmp::Ordering;
use std::collections::{HashSet, VecDeque};
use std::fmt::Display;

use lf_base::json;
use lf_protocol::slots::same_json;
use serde_json::{Number, Value};

use self::Direction::{In, Out};
use super::check::{Issue, compare};
use super::model::{Field, Fields, Members, Output, Scope, Type};

/// A compatible change lets an input accept more values, or an output give fewer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Direction {
    In,
    Out,
}

/// Compares the parts of two manifests, and gathers what breaks.
pub struct Comparison<'a> {
    old: Scope<'a>,
    new: Scope<'a>,
    direction: Direction,
    /// Objects still to be compared. This is a queue because recursion could overflow the stack.
    pending: VecDeque<(String, Members<'a>, Members<'a>)>,
    /// The pairs of schemas already queued for the current input or output.
    visited: HashSet<(&'a str, &'a str)>,
    pub breaks: Vec<Issue>,
}

impl<'a> Comparison<'a> {
    pub fn new(old: Scope<'a>, new: Scope<'a>) -> Self {
        let (pending, visited) = (VecDeque::new(), HashSet::new());
        Self { old, new, direction: In, pending, visited, breaks: Vec::new() }
    }

    pub fn report(&mut self, path: impl Display, message: impl Display) {
        self.breaks.push(Issue { path: path.to_string(), message: message.to_string() });
    }

    pub fn input(&mut self, path: String, old: &'a Fields, new: &'a Fields) {
        self.walk(In, path, Members::Closed(old), Members::Closed(new));
    }

    pub fn output(&mut self, path: String, old: Option<&'a Output>, new: Option<&'a Output>) {
        match (old, new) {
            (Some(old), Some(new)) => {
                self.walk(Out, path, self.old.members_of(old), self.new.members_of(new))
            }
            (Some(_), None) => self.report(path, "was removed"),
            (None, _) => {}
        }
    }

    fn walk(&mut self, direction: Direction, path: String, old: Members<'a>, new: Members<'a>) {
        self.direction = direction;
        self.visited.clear();
        self.pending.push_back((path, old, new));
        while let Some((path, old, new)) = self.pending.pop_front() {
            self.object(&path, old, new);
        }
    }

    fn object(&mut self, path: &str, old: Members<'a>, new: Members<'a>) {
        let [was_open, is_open] = [old, new].map(|members| matches!(members, Members::Open(_)));
        let (old, new) = match (old.fields(), new.fields()) {
            (Some(old), Some(new)) => (old, new),
            (None, None) => return,
            (None, Some(_)) => return self.report(path, "is no longer an extension point"),
            (Some(_), None) => return self.report(path, "has become an extension point"),
        };
        match (self.direction, was_open, is_open) {
            (In, true, false) => self.report(path, "no longer accepts undeclared fields"),
            (Out, false, true) => self.report(path, "may now hold undeclared fields"),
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
            let message = match self.direction {
                In if field.required => "is a new required field",
                In if was_open && !takes_anything => {
                    "is new, and refuses values that the open object accepted"
                }
                Out if !was_open => "is new, and the earlier schema allows no other field",
                In | Out => continue,
            };
            self.report(format_args!("{path}.{name}"), message);
        }
    }

    fn field(&mut self, path: String, old: &'a Field, new: &'a Field) {
        match (self.direction, old.required, new.required) {
            (In, false, true) => self.report(&path, "has become required"),
            (Out, true, false) => self.report(&path, "has become optional"),
            _ => {}
        }
        if old.sensitive && !new.sensitive {
            self.report(&path, "is no longer `sensitive`");
        }
        let is_kept = |old: &Value| new.default.as_ref().is_some_and(|new| is_same(old, new));
        if self.direction == In && !old.default.as_ref().is_none_or(is_kept) {
            self.report(&path, "has another `default`, so leaving it out means something else");
        }
        if !self.has_same_type(&path, &old.of, &new.of) {
            let message = format!("has changed type from `{}` to `{}`", old.of, new.of);
            return self.report(path, message);
        }
        let (inner, outer, change) = match self.direction {
            In => (old, new, "accepts fewer values"),
            Out => (new, old, "may give more values"),
        };
        for key in excluding(inner, outer) {
            self.report(&path, format_args!("{change}: its `{key}` has changed"));
        }
    }

    /// Two schemas count as the same type whatever their names. Their fields are compared later.
    fn has_same_type(&mut self, path: &str, old: &'a Type, new: &'a Type) -> bool {
        match (old, new) {
            (Type::List(old), Type::List(new)) | (Type::Map(old), Type::Map(new)) => {
                self.has_same_type(&format!("{path}[]"), old, new)
            }
            (Type::Named(old), Type::Named(new)) => {
                if self.visited.insert((old, new)) {
                    let (old, new) = (self.old.members(old), self.new.members(new));
                    self.pending.push_back((path.into(), old, new));
                }
                true
            }
            _ => old == new,
        }
    }
}

/// The constraints of `outer` that may refuse a value which `inner` allows.
fn excluding(inner: &Field, outer: &Field) -> impl Iterator<Item = &'static str> {
    // Each member of an enum can be tested. Two patterns can only be compared for equality.
    let admits_all = |constraint: Field| {
        let field = Field { of: constraint_type(&outer.of), ..constraint };
        let scope = Scope { schemas: &Default::default(), refinements: None };
        let admits = |member| scope.value("", &field, &json::raw(member)).is_ok();
        inner.one_of.as_ref().is_some_and(|members| members.iter().all(admits))
    };
    let is_within = |inner: &Option<Number>, outer: &Option<Number>, beyond| {
        let Some(outer) = outer else { return true };
        inner.as_ref().is_some_and(|inner| compare(inner, outer) != Some(beyond))
    };
    let Field { one_of, pattern, min, max, .. } = outer.clone();
    let keeps_pattern = pattern.is_none() || pattern == inner.pattern;
    let held = [
        ("enum", one_of.is_none(), Field { one_of, ..Field::default() }),
        ("pattern", keeps_pattern, Field { pattern, ..Field::default() }),
        ("min", is_within(&inner.min, &min, Ordering::Less), Field { min, ..Field::default() }),
        ("max", is_within(&inner.max, &max, Ordering::Greater), Field { max, ..Field::default() }),
    ];
    let broken =
        held.map(|(key, holds, constraint)| (!holds && !admits_all(constraint)).then_some(key));
    broken.into_iter().flatten()
}

/// A type whose size is measured like that of `of`, but whose items are not checked.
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
