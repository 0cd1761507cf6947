//! `lf init`

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use lf_config::Description;

use super::ui::{DIM, TYPE};
use super::{schema, ui};

const PROJECT: &str = include_str!("../../lf.yaml.example");
const MODULES: [(&str, &str); 2] = [
    ("acme_crm", include_str!("../../examples/externals/acme_crm/lf-external.yaml")),
    ("text", include_str!("../../examples/externals/text/lf-external.yaml")),
];
const DEFAULT_PORT: u16 = 4100;

/// Write a project that runs at once, with the bundled CRM and text modules
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lf init demo && cd demo && lf up")]
pub struct Args {
    /// The project's folder, which is made if need be
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn run(Args { dir }: &Args) -> anyhow::Result<()> {
    let project = PROJECT.replace("examples/externals", "externals");
    let project = project.replace(&format!(":{DEFAULT_PORT}"), &format!(":{}", free_port()?));
    let modules = MODULES.map(|(name, text)| {
        let text = schema::modeline(Description::Module, 2) + text;
        (format!("externals/{name}/lf-external.yaml"), text)
    });
    let project = ("lf.yaml".to_owned(), schema::modeline(Description::Project, 0) + &project);
    let files = [project].into_iter().chain(modules);
    let files: Vec<_> = files.map(|(name, text)| (dir.join(name), text)).collect();

    // `lf.yaml` is written last, so an interrupted run leaves only files that the next one accepts.
    let is_in_the_way = |(path, text): &&(PathBuf, String)| {
        let is_left_over = !path.ends_with("lf.yaml")
            && std::fs::read_to_string(path).is_ok_and(|found| found == *text);
        path.symlink_metadata().is_ok() && !is_left_over
    };
    if let Some((path, _)) = files.iter().find(is_in_the_way) {
        bail!("{} already exists, so nothing was written; name another folder", path.display());
    }
    schema::write_all(&dir.join(schema::FOLDER))?;
    for (path, text) in files.iter().rev() {
        schema::write_file(path, text)?;
        ui::done("Created", path.strip_prefix(".").unwrap_or(path).display());
    }
    let cd = format!("cd {} && ", shell_words::quote(&dir.to_string_lossy()));
    let enter = if dir == Path::new(".") { "" } else { &cd };
    ui::say(format_args!("{DIM}Try{DIM:#} {TYPE}{enter}lf up{TYPE:#}"));
    Ok(())
}

/// The first free port from the default up. An ephemeral port could later go to any client.
pub fn free_port() -> anyhow::Result<u16> {
    let is_free = |&port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    let mut ports = DEFAULT_PORT..DEFAULT_PORT + 1000;
    ports.find(is_free).context("cannot find a free port on 127.0.0.1")
}
