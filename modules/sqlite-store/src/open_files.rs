//! The files of an open database. SQLite goes on writing to a file that has been deleted or
//! replaced, so a commit counts only while each file is still at its path.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use lf_base::{FileIdentity, FileLost};

/// Where the database `file`, its log and the log's index are, with links resolved.
pub fn paths(file: &Path) -> io::Result<[PathBuf; 3]> {
    let file = fs::canonicalize(file)?.into_os_string();
    Ok(["", "-wal", "-shm"].map(|suffix| {
        let mut path = file.clone();
        path.push(suffix);
        path.into()
    }))
}

pub(crate) struct OpenFiles {
    /// The database, its log and the log's index.
    identities: [FileIdentity; 3],
    /// It is never closed, since that would drop the locks of every connection in this process.
    database: ManuallyDrop<File>,
}

impl OpenFiles {
    /// A connection must have read `file` in WAL mode, which keeps all three files open.
    pub fn of(file: &Path) -> io::Result<Self> {
        let [_, log, index] = paths(file)?.map(FileIdentity::at);
        let database = ManuallyDrop::new(File::open(file)?);
        Ok(Self { identities: [FileIdentity::of(&database, file)?, log?, index?], database })
    }

    pub fn check(&self) -> Result<(), FileLost> {
        self.identities.iter().try_for_each(FileIdentity::check)
    }

    /// Whether the database's path now holds other contents, which this log would corrupt. An exact
    /// copy of the database needs the log.
    pub fn is_replaced_by_another(&self) -> bool {
        let Err(FileLost::Replaced(path)) = self.identities[0].check() else { return false };
        let differs = || {
            let mut original = &*self.database;
            original.rewind()?;
            let replacement = File::open(path)?;
            let bytes = |file| BufReader::new(file).bytes().map_while(Result::ok);
            io::Result::Ok(bytes(original).ne(bytes(&replacement)))
        };
        differs().unwrap_or(false)
    }
}
