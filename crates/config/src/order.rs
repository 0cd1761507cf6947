//! The graph that `after` makes of modules and processes: its checks, and the order of starts.

use std::collections::btree_map::{BTreeMap, Entry};
use std::collections::{HashMap, HashSet};

use lf_base::suggest;
use lf_yaml::{Problem, Report, Value, quoted, short};

/// A name, and where it is written.
#[derive(Clone)]
pub(crate) struct LocatedName {
    pub text: String,
    pub place: Problem,
}

impl LocatedName {
    pub fn read_list(list: Option<Value<'_>>) -> Vec<Self> {
        let read =
            |item: Value<'_>| Some(Self { text: item.text()?.into(), place: item.problem("") });
        list.iter().flat_map(Value::items).filter_map(read).collect()
    }

    pub fn problem(&self, message: String) -> Problem {
        Problem { message, ..self.place.clone() }
    }
}

/// A module or a process.
#[derive(Clone)]
pub(crate) struct Node {
    pub name: LocatedName,
    after: Vec<LocatedName>,
    is_module: bool,
    uses_api: bool,
}

impl Node {
    pub fn module(name: LocatedName, after: Vec<LocatedName>) -> Self {
        Self { name, after, is_module: true, uses_api: false }
    }

    pub fn process(name: LocatedName, after: Vec<LocatedName>, uses_api: bool) -> Self {
        Self { name, after, is_module: false, uses_api }
    }
}

#[derive(Default)]
pub(crate) struct Graph(BTreeMap<String, Node>);

impl Graph {
    /// Returns false, and reports that, if the name is taken.
    pub fn add(&mut self, node: &Node, report: &Report) -> bool {
        match self.0.entry(node.name.text.clone()) {
            Entry::Vacant(entry) => drop(entry.insert(node.clone())),
            Entry::Occupied(first) => {
                let (name, file) = (first.key(), short(&first.get().name.place.file));
                report
                    .problem(node.name.problem(format!("`{name}` is taken by {file}; rename one")));
                return false;
            }
        }
        true
    }

    pub fn is_process(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|node| !node.is_module)
    }

    pub fn refuse_unknown_names(&self, report: &Report) {
        let (noun, advice) = match self.0.values().all(|node| node.is_module) {
            true => ("module", ""),
            false => ("module or process", ", or a key of `processes`"),
        };
        let mut hints = HashMap::new();
        let dependencies = self.0.values().flat_map(|node| &node.after);
        for name in dependencies.filter(|name| !self.0.contains_key(&name.text)) {
            let hint = hints.entry(&name.text).or_insert_with(|| {
                match suggest::nearest(&name.text, self.0.keys().map(String::as_str)) {
                    Some(nearest) => format!("did you mean `{nearest}`?"),
                    None => format!("use the `name` in its lf-external.yaml{advice}"),
                }
            });
            let message = format!("no {noun} is named {}; {hint}", quoted(&name.text));
            report.problem(name.problem(message));
        }
    }

    /// The API is complete only once every module has started, so no module can wait for its user.
    pub fn refuse_modules_after_api(&self, report: &Report) {
        for link in self.0.values().filter(|node| node.is_module).flat_map(|node| &node.after) {
            if let Some(user) = self.through_processes(&link.text).iter().find(|n| n.uses_api) {
                let user = &user.name.text;
                report.problem(link.problem(format!(
                    "a cycle, so none can start: `{user}` has `api`, and so comes after every \
                     module; remove this link or that key"
                )));
            }
        }
    }

    /// Checks `core.after`, whose processes start before anything else of the host.
    pub fn check_core_after(&self, links: &[LocatedName], report: &Report) {
        let processes =
            Vec::from_iter(self.0.keys().map(String::as_str).filter(|name| self.is_process(name)));
        for link in links {
            let needed = self.through_processes(&link.text);
            let message = match needed.iter().find(|node| node.is_module || node.uses_api) {
                _ if !self.is_process(&link.text) => {
                    let hint = suggest::hint(&link.text, &processes);
                    format!("no process is named {}; {hint}", quoted(&link.text))
                }
                Some(node) => format!(
                    "a cycle, so none can start: `{}` needs the slots to be open; remove one link",
                    node.name.text
                ),
                None => continue,
            };
            report.problem(link.problem(message));
        }
    }

    /// `name` itself if it is no process, and otherwise the modules that the process waits for.
    pub fn modules_behind<'a>(&'a self, name: &'a str) -> Vec<&'a str> {
        if !self.is_process(name) {
            return vec![name];
        }
        let modules = self.through_processes(name).into_iter().filter(|node| node.is_module);
        modules.map(|node| node.name.text.as_str()).collect()
    }

    /// The node of this name and all that it comes after, looking no further than a module.
    fn through_processes(&self, name: &str) -> Vec<&Node> {
        let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![name]);
        while let Some(name) = pending.pop() {
            let Some(node) = self.0.get(name).filter(|_| seen.insert(name)) else { continue };
            found.push(node);
            if !node.is_module {
                pending.extend(node.after.iter().map(|link| link.text.as_str()));
            }
        }
        found
    }

    /// Puts dependencies first. The walk keeps its own stack, because chains may be long.
    pub fn start_order(&self, report: &Report) -> Vec<&str> {
        let mut order = Vec::new();
        let mut seen = HashSet::new();
        let mut in_cycle = HashSet::new();
        for first in self.0.values() {
            if !seen.insert(&first.name.text) {
                continue;
            }
            let mut trail = vec![(first, first.after.iter())];
            let mut depths = HashMap::from([(&first.name.text, 0)]);
            while let Some((node, dependencies)) = trail.last_mut() {
                let node = *node;
                let Some(name) = dependencies.next() else {
                    trail.pop();
                    depths.remove(&node.name.text);
                    order.push(node.name.text.as_str());
                    continue;
                };
                if let Some(&depth) = depths.get(&name.text) {
                    // Report one cycle per node: a dense graph has too many to read.
                    if in_cycle.insert(&node.name.text) {
                        let cycle =
                            [node].into_iter().chain(trail[depth..].iter().map(|step| step.0));
                        let cycle = Vec::from_iter(cycle.map(|node| &*node.name.text)).join(" -> ");
                        let message =
                            format!("a cycle, so none can start: {cycle}; remove one link");
                        report.problem(name.problem(message));
                    }
                } else if let Some(next) =
                    self.0.get(&name.text).filter(|_| seen.insert(&name.text))
                {
                    depths.insert(&name.text, trail.len());
                    trail.push((next, next.after.iter()));
                }
            }
        }
        order
    }
}
