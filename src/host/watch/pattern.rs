//! A set of files, and the folders that may hold them. Only names are looked at, never the disk.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

pub const MODULE_FILE: &str = "lf-external.yaml";
/// Hidden folders are ignored too.
const IGNORED_FOLDERS: [&str; 3] = ["node_modules", "target", "__pycache__"];
/// Not `json` or `txt`: a module that keeps its data beside its code would restart itself.
const SOURCE_EXTENSIONS: [&str; 25] = [
    "c", "cc", "cjs", "cpp", "cs", "cts", "ex", "exs", "go", "h", "java", "js", "jsx", "kt", "lua",
    "mjs", "mts", "php", "py", "rb", "rs", "sh", "ts", "yaml", "yml",
];

pub struct Pattern {
    /// The literal part of the path. It is watched even if it lies in an ignored folder.
    pub base: PathBuf,
    below: Below,
}

enum Below {
    /// The base itself and, if it is a folder, all that it holds.
    Everything,
    Sources,
    /// A glob, and the most folders that lie between the base and a match.
    Glob(String, usize),
    /// The file of each module, in a folder of modules.
    ModuleFiles,
}

impl Pattern {
    pub fn literal(path: &Path) -> Self {
        Self::new(path, Below::Everything)
    }

    pub fn sources(folder: &Path) -> Self {
        Self::new(folder, Below::Sources)
    }

    pub fn module_files(externals: &Path) -> Self {
        Self::new(externals, Below::ModuleFiles)
    }

    /// `None` if what follows the literal folders is no glob on its own.
    pub fn glob(folder: &Path, text: &str) -> Option<Self> {
        let Some(wildcard) = text.find(['*', '?', '[', '{', '\\']) else {
            return Some(Self::literal(&folder.join(text)));
        };
        let (base, rest) = text.split_at(text[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        fast_glob::validate(rest).ok()?;
        // A leading `!` is part of the name, but `fast_glob` would take it for a negation.
        let glob = if rest.starts_with('!') { format!("\\{rest}") } else { rest.into() };
        let depth = if rest.contains("**") { usize::MAX } else { rest.matches('/').count() };
        Some(Self::new(&folder.join(base), Below::Glob(glob, depth)))
    }

    /// A program's file, if it lies in `folder` and in no ignored folder there.
    pub fn program(folder: &Path, program: &str) -> Option<Self> {
        let file = Self::literal(&folder.join(program));
        (program.contains('/') && Self::literal(folder).matches(&file.base)).then_some(file)
    }

    /// The file that a word of a command names, if it is one of the sources in `folder`.
    pub fn source_file(folder: &Path, word: &str) -> Option<Self> {
        let file = Self::literal(&folder.join(word));
        Self::sources(folder).matches(&file.base).then_some(file)
    }

    pub fn matches(&self, file: &Path) -> bool {
        let Ok(rest) = file.strip_prefix(&self.base) else { return false };
        let (Some(name), Some(folder)) = (rest.file_name(), file.parent()) else {
            return matches!(self.below, Below::Everything);
        };
        let is_wanted = match &self.below {
            Below::Everything => true,
            Below::Sources => !is_hidden(name) && is_source(rest),
            Below::Glob(glob, _) => fast_glob::glob_match(glob, rest.as_os_str().as_bytes()),
            Below::ModuleFiles => name == MODULE_FILE && folder != self.base,
        };
        is_wanted && !is_editor_temp(name) && self.enters(folder)
    }

    /// Whether `folder` is the base, or one below it that may hold a match.
    pub fn enters(&self, folder: &Path) -> bool {
        let Ok(rest) = folder.strip_prefix(&self.base) else { return false };
        let is_included = || !rest.iter().any(is_ignored);
        match self.below {
            Below::Everything | Below::Sources => is_included(),
            Below::Glob(_, depth) => rest.iter().count() <= depth && is_included(),
            Below::ModuleFiles => rest.iter().count() <= 1 && !rest.iter().any(is_hidden),
        }
    }

    /// Links to folders may form a cycle, so only a walk of bounded depth follows them.
    pub fn follows_links(&self) -> bool {
        match self.below {
            Below::Everything | Below::Sources => false,
            Below::Glob(_, depth) => depth < usize::MAX,
            Below::ModuleFiles => true,
        }
    }

    fn new(path: &Path, below: Below) -> Self {
        let mut base = PathBuf::new();
        for component in path.components() {
            match component {
                Component::ParentDir => drop(base.pop()),
                _ => base.push(component),
            }
        }
        Self { base, below }
    }
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

fn is_ignored(folder: &OsStr) -> bool {
    is_hidden(folder) || IGNORED_FOLDERS.iter().any(|ignored| folder == *ignored)
}

fn is_source(file: &Path) -> bool {
    SOURCE_EXTENSIONS.iter().any(|known| file.extension() == Some(known.as_ref()))
}

/// Whether Vim, Emacs, a JetBrains editor or gedit left this file. Vim probes folders with `4913`.
fn is_editor_temp(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let endings = ["~", ".swp", ".swo", ".swx", ".tmp", "___jb_tmp___", "___jb_old___"];
    name == "4913"
        || [".#", "#", ".goutputstream-"].iter().any(|start| name.starts_with(start))
        || endings.iter().any(|end| name.ends_with(end))
}
