//! The folder of modules: finds them, checks them against each other and puts them in order.

use std::collections::btree_map::{BTreeMap, Entry};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use lf_base::suggest;
use lf_yaml::{Problem, Report, file, quoted, short};

use crate::module::ModuleSpec;
use crate::module_file::{ModuleDraft, ProjectContext};

const FILE_NAME: &str = "lf-external.yaml";

type Drafts = BTreeMap<String, ModuleDraft>;

pub(crate) fn read(folder: &Path, context: &ProjectContext<'_>) -> Vec<Arc<ModuleSpec>> {
    let report = context.report;
    let mut drafts = Drafts::new();
    let mut knows_every_name = true;
    for found in module_files(folder, report) {
        let file = found.map_err(|problem| report.problem(problem));
        let Some(draft) = file.ok().and_then(|file| ModuleDraft::read(&file, context)) else {
            knows_every_name = false;
            continue;
        };
        match drafts.entry(draft.name.text.clone()) {
            Entry::Vacant(entry) => drop(entry.insert(draft)),
            Entry::Occupied(first) => {
                let (name, file) = (first.key(), short(&first.get().name.place.file));
                let message = format!("`{name}` is taken by {file}; rename one");
                report.problem(draft.name.problem(message));
            }
        }
    }
    refuse_shared_namespaces(&drafts, report);
    // A name that seems unknown may belong to the module that could not be read.
    if knows_every_name {
        refuse_unknown_dependencies(&drafts, report);
        let fills_slot =
            |name: &str| context.bundle.find(name).is_ok_and(|bundled| bundled.slot().is_some());
        let is_module = |name: &str| drafts.contains_key(name) || fills_slot(name);
        context.installs.notice_unused(is_module, report);
    }
    start_order(&drafts, report).into_iter().filter_map(|draft| draft.spec.clone()).collect()
}

fn refuse_shared_namespaces(drafts: &Drafts, report: &Report) {
    let mut owners = HashMap::new();
    for spec in drafts.values().filter_map(|draft| draft.spec.as_ref()) {
        let Some(connector) = &spec.connector else { continue };
        if let Some(first) = owners.insert(&connector.name, &spec.name) {
            let name = &connector.name;
            let message =
                format!("module `{first}` publishes the connector `{name}` too; keep one");
            report.problem(Problem::at_key(&spec.file, "connector", message));
        }
    }
}

fn module_files(folder: &Path, report: &Report) -> Vec<Result<PathBuf, Problem>> {
    let module_file = |path: PathBuf| {
        if let Err(error) = path.metadata() {
            let message = format!("cannot follow it: {error}; fix the link or remove it");
            return Some(Err(Problem::in_file(&path, message)));
        }
        let file = path.join(FILE_NAME);
        if file::is_present(&file) {
            return Some(Ok(file));
        }
        if let Some(found) = file::near_miss(&file) {
            return Some(Err(Problem::misnamed(&found, &file)));
        }
        notice_misnamed_file(path, report);
        None
    };
    match visible_entries(folder) {
        Ok(paths) => paths.into_iter().filter_map(module_file).collect(),
        Err(error) => vec![Err(Problem::in_file(folder, format!("cannot list it: {error}")))],
    }
}

/// Points out a file that was probably meant as a module's, at `path` or just inside it.
fn notice_misnamed_file(path: PathBuf, report: &Report) {
    for candidate in visible_entries(&path).unwrap_or_else(|_| vec![path]) {
        let name = candidate.file_name().unwrap_or_default().to_string_lossy();
        if suggest::nearest(&name, [FILE_NAME]).is_some() {
            let message = format!("skipped; a module is a folder with a file named {FILE_NAME}");
            report.notice(Problem::in_file(&candidate, message));
        }
    }
}

fn visible_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths: Vec<_> =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    paths.retain(|path| !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"."));
    paths.sort();
    Ok(paths)
}

fn refuse_unknown_dependencies(drafts: &Drafts, report: &Report) {
    let mut hints = HashMap::new();
    let dependencies = drafts.values().flat_map(|draft| &draft.after);
    for name in dependencies.filter(|name| !drafts.contains_key(&name.text)) {
        let hint = hints.entry(&name.text).or_insert_with(|| {
            match suggest::nearest(&name.text, drafts.keys().map(String::as_str)) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!("use the `name` in its {FILE_NAME}"),
            }
        });
        report.problem(name.problem(format!("no module is named {}; {hint}", quoted(&name.text))));
    }
}

/// Puts dependencies first. The walk keeps its own stack, because chains may be long.
fn start_order<'a>(drafts: &'a Drafts, report: &Report) -> Vec<&'a ModuleDraft> {
    let mut order = Vec::new();
    let mut seen = HashSet::new();
    let mut in_cycle = HashSet::new();
    for first in drafts.values() {
        if !seen.insert(&first.name.text) {
            continue;
        }
        let mut trail = vec![(first, first.after.iter())];
        let mut depths = HashMap::from([(&first.name.text, 0)]);
        while let Some((draft, dependencies)) = trail.last_mut() {
            let draft = *draft;
            let Some(name) = dependencies.next() else {
                trail.pop();
                depths.remove(&draft.name.text);
                order.push(draft);
                continue;
            };
            if let Some(&depth) = depths.get(&name.text) {
                // Report one cycle per module: a dense graph has too many to read.
                if in_cycle.insert(&draft.name.text) {
                    let cycle = [draft].into_iter().chain(trail[depth..].iter().map(|step| step.0));
                    let cycle = Vec::from_iter(cycle.map(|draft| &*draft.name.text)).join(" -> ");
                    let message = format!("a cycle, so none can start: {cycle}; remove one link");
                    report.problem(name.problem(message));
                }
            } else if let Some(next) = drafts.get(&name.text).filter(|_| seen.insert(&name.text)) {
                depths.insert(&name.text, trail.len());
                trail.push((next, next.after.iter()));
            }
        }
    }
    order
}
