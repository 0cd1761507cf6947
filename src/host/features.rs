//! Builds the features from the services that each uses.

use std::sync::Arc;

use lf_features::actions::Actions;
use lf_features::connections::{ConnectionEditor, InstallEditor, SignIns};
use lf_features::connectors::Connectors;
use lf_features::events::{Dependencies, Events};
use lf_features::records::Records;
use lf_features::tokens::Tokens;

use super::services::Services;

pub struct Features {
    pub records: Arc<Records>,
    pub connectors: Arc<Connectors>,
    pub actions: Arc<Actions>,
    pub events: Arc<Events>,
    pub installs: Arc<InstallEditor>,
    pub connections: Arc<ConnectionEditor>,
    pub sign_ins: Arc<SignIns>,
    pub tokens: Arc<Tokens>,
}

impl Features {
    pub fn new(services: &Services) -> Self {
        let Services { project, supervisor, slots, store, credentials, runs, calls, .. } = services;
        let records = Records::new(Arc::clone(slots), Arc::clone(runs));
        let connectors = Connectors::new(project, Arc::clone(credentials));
        let actions = Actions::new(&connectors, calls, supervisor);
        let events = Events::new(
            project,
            Dependencies {
                store,
                calls,
                credentials,
                public_url: &services.public_url,
                connectors: &connectors,
                records: &records,
                supervisor,
                wake: slots.wake.clone().map(|slot| slot as _),
            },
        );
        let edit_lock = Arc::default();
        let installs = InstallEditor::new(
            project,
            Arc::clone(credentials),
            Arc::clone(supervisor),
            Arc::clone(&connectors),
            Arc::clone(&edit_lock),
            services.host_info.team.clone(),
            services.closing.clone(),
        );
        let connections = ConnectionEditor::new(
            Arc::clone(credentials),
            Arc::clone(supervisor),
            Arc::clone(&connectors),
            Arc::clone(&events),
            edit_lock,
        );
        let sign_ins = Arc::new(SignIns::new(Arc::clone(&connections)));
        let tokens = Tokens::new(slots, supervisor);
        Self { records, connectors, actions, events, installs, connections, sign_ins, tokens }
    }
}
