//! Files survive their move from the state folder into the store, whatever else is going on.

use std::io::{self, Read};
use std::sync::Arc;

use lf_protocol::methods::FileRef;
use lf_protocol::slots::{
    FileRange, Files, ListedFile, OpenFile, OpenedFile, Outcome, OwnsFile, PutFile, ReadRange,
    Store,
};
use serde_json::json;

use super::{open, sample, upload};
use crate::harness::postgres::Schema;
use crate::harness::{Process, Project, eventually};
use crate::postgres::{parse, runtime};

/// A folder, from which another host begins to copy a file just as this one has read all of it.
struct SharedFolder {
    folder: Arc<dyn Files>,
    store: Arc<dyn Store>,
    file: ListedFile,
}

impl Files for SharedFolder {
    fn put(&self, request: PutFile) -> Outcome<'_, FileRef> {
        self.folder.put(request)
    }

    fn owns(&self, request: OwnsFile) -> Outcome<'_, bool> {
        self.folder.owns(request)
    }

    fn open(&self, request: OpenFile) -> Outcome<'_, OpenedFile> {
        self.folder.open(request)
    }

    fn read_range(&self, request: ReadRange) -> Outcome<'_, FileRange> {
        Box::pin(async move {
            let range = self.folder.read_range(request).await?;
            if range.bytes.is_empty() {
                // This copy finds nothing to read, so it stops once it has begun its draft.
                let nothing = lf_local_files::files("/nonexistent".into());
                let store = Arc::clone(&self.store);
                lf_store_files::copy(store, &*nothing, &self.file).await.unwrap_err();
            }
            Ok(range)
        })
    }
}

#[test]
fn a_copy_that_another_host_overtakes_stores_no_short_file() {
    let project = Project::new();
    runtime().block_on(async {
        let store = lf_sqlite_store::store(project.path("state.db"));
        store.open(parse(json!({"settings": {}}))).await.unwrap();
        let folder = lf_local_files::files(project.path("files"));
        let (tenant, name, content_type) = ("t".into(), "a".into(), "text/plain".into());
        let put = PutFile { tenant, name, content_type, bytes: sample().into() };
        let r#ref = folder.put(put).await.unwrap();
        let object_uri = r#ref.source["objectUri"].as_str().unwrap().into();
        let file = ListedFile { r#ref, stored_at: jiff::Timestamp::now() };
        let shared = SharedFolder { folder, store: Arc::clone(&store), file };
        let copy = |from| lf_store_files::copy(Arc::clone(&store), from, &shared.file);

        copy(&shared as &dyn Files).await.unwrap_err();
        copy(&*shared.folder).await.unwrap();

        let stored = lf_store_files::files(Arc::clone(&store));
        assert!(stored.open(OpenFile { object_uri }).await.unwrap().bytes == sample());
    });
}

#[test]
fn a_backup_has_a_file_that_moves_after_the_store_was_read() {
    let (project, target) = (Project::new(), Project::in_folder("other"));
    let file = upload(&project.up(), b"moving");
    let project = project.config("core: {files: '@lf/store-files'}");
    // The store is now larger than a pipe, so the backup stalls before it reaches the folder.
    project.write("large", &"x".repeat(500_000));
    project.lf("file put large").exits(0);
    let (mut reader, writer) = io::pipe().unwrap();
    let backup = Process::spawn_with(&mut project.command("backup -"), |lf| lf.stdout(writer));
    let mut bytes = vec![0];
    reader.read_exact(&mut bytes).unwrap();

    let host = project.up();
    host.process.logged("a backup is reading");
    reader.read_to_end(&mut bytes).unwrap();
    backup.wait().exits(0);

    host.process.logged("moved 1 ");
    std::fs::write(target.home().join("backup"), bytes).unwrap();
    target.lf("restore ../home/backup").exits(0);
    assert_eq!(open(&target.up(), &file).bytes(), b"moving");
}

fn imports_keep_moved_files(project: Project, store: &str) {
    let with_files = |files| format!("core: {{store: '{store}', files: '{files}'}}");
    let project = project.config(&with_files("@lf/local-files"));
    let early = upload(&project.up(), b"early");
    project.lf("store export before").exits(0);
    let project = project.config(&with_files("@lf/store-files"));
    project.up().process.logged("moved 1 ");
    let import = |name: &str| {
        let command = format!("store import --replace {name}");
        eventually("the last host has let go", || project.lf(&command).status.success());
    };

    import("before");
    assert_eq!(open(&project.up(), &early).bytes(), b"early");

    project.lf("store export after").exits(0);
    upload(&project.up(), b"late");
    import("after");
    let host = project.up();
    assert_eq!(open(&host, &early).bytes(), b"early");
    assert_eq!(project.lf("file list").exits(0).stdout.matches("lf-file:").count(), 1);
}

#[test]
fn an_import_of_an_export_from_before_the_move_loses_no_file() {
    imports_keep_moved_files(Project::new(), "@lf/sqlite-store");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_import_into_postgres_loses_no_file() {
    let schema = Schema::new();
    imports_keep_moved_files(schema.serve(Project::new()), "@lf/postgres-store");
}
