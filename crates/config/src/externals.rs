//! The folder of modules: finds them, checks them against each other and puts them in order.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use lf_base::suggest;
use lf_yaml::{Problem, Report, file};

use crate::module::ModuleSpec;
use crate::module_file::{ModuleDraft, ProjectContext};
use crate::order::Graph;

const FILE_NAME: &str = "lf-external.yaml";

type Drafts = BTreeMap<String, ModuleDraft>;

/// Adds the modules to `graph`, which has the processes already, and checks the whole of it.
pub(crate) fn read(
    folder: Option<&Path>,
    graph: &mut Graph,
    context: &ProjectContext<'_>,
) -> Vec<Arc<ModuleSpec>> {
    let report = context.report;
    let mut drafts = Drafts::new();
    let mut knows_every_name = true;
    for found in folder.into_iter().flat_map(|folder| module_files(folder, report)) {
        let file = found.map_err(|problem| report.problem(problem));
        let Some(draft) = file.ok().and_then(|file| ModuleDraft::read(&file, context)) else {
            knows_every_name = false;
            continue;
        };
        if graph.add(&draft.node, report) {
            drafts.insert(draft.node.name.text.clone(), draft);
        }
    }
    refuse_shared_namespaces(&drafts, report);
    // A name that seems unknown may belong to the module that could not be read.
    if knows_every_name {
        graph.refuse_unknown_names(report);
    }
    if knows_every_name && folder.is_some() {
        let fills_slot =
            |name: &str| context.bundle.find(name).is_ok_and(|bundled| bundled.slot().is_some());
        let is_module = |name: &str| drafts.contains_key(name) || fills_slot(name);
        context.installs.notice_unused(is_module, report);
    }
    graph.refuse_modules_after_api(report);
    let order = graph.start_order(report).into_iter();
    order.filter_map(|name| drafts.get(name)?.spec.clone()).collect()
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
