//! The `--config` flag, which says which project a command is for.

use std::path::PathBuf;

use lf_client::Client;
use lf_config::Project;
use lf_discovery::Location;
use lf_yaml::Problems;

use crate::bundled::BUNDLE;

#[derive(clap::Args)]
pub struct ProjectArg {
    /// The project's lf.yaml [default: the nearest, from the working folder upwards]
    #[arg(long, short, global = true, env = "LF_CONFIG", value_name = "FILE", display_order = 100)]
    pub config: Option<PathBuf>,
}

impl ProjectArg {
    pub fn locate(&self) -> Result<Location, Problems> {
        Location::find(self.config.as_deref())
    }

    pub fn load(&self) -> Result<Project, Problems> {
        Project::load(&self.locate()?, BUNDLE)
    }

    /// A client of the project's running host.
    pub fn client(&self) -> anyhow::Result<Client> {
        Ok(Client::at(&self.locate()?)?)
    }

    /// The start of a command line that selects this project again.
    pub fn invocation(&self) -> String {
        match &self.config {
            Some(file) if std::env::var_os("LF_CONFIG").as_deref() != Some(file.as_os_str()) => {
                format!("lf --config {}", shell_words::quote(&file.to_string_lossy()))
            }
            _ => "lf".into(),
        }
    }
}
