//! The functions that a module serves through `invokePlugin`.

use serde_json::{Map, Value};

use crate::wire::objects;

objects! {
    /// A module's plugins.
    pub struct PluginPackage {
        /// The tag that the package is known by, such as `@lf/web`. It is matched, never parsed.
        required package: String,
        /// Its functions.
        required plugins: Vec<Plugin>,
    }

    /// One function.
    pub struct Plugin {
        /// Its registered name, such as `fetch-url`.
        required name: String,
        /// What it takes and gives.
        defaulted spec: PluginSpec,
    }

    /// What a plugin takes and gives.
    pub struct PluginSpec {
        /// The arguments that a call may give.
        defaulted args: Vec<String>,
        /// Whether a call may cost money.
        defaulted priced: bool,
        /// The arguments' types, by name.
        optional arg_types: Map<String, Value>,
        /// The arguments that a call must give.
        optional required_args: Vec<String>,
        /// What it reads and writes, as in `{"reads": ["the web"]}`.
        optional effects: Option<Value>,
        /// What it gives back, as in `{"kind": "value", "type": "text"}`.
        optional output: Option<Value>,
        /// The arguments that a stage feeds it.
        optional fed_args: Option<Value>,
        /// Whether it reads only what a stage extracted.
        optional fed_by_extraction: bool,
        /// What the plugin does.
        optional description: Option<String>,
    }
}

impl Plugin {
    /// The name that programs call it by: `fetch-url` and `fetch_url` are both `fetchUrl`.
    #[doc(hidden)]
    pub fn camel_name(&self) -> String {
        let mut words = self.name.split(['-', '_']);
        let mut name = words.next().unwrap_or_default().to_owned();
        for mut letters in words.map(str::chars) {
            name.extend(letters.next().into_iter().flat_map(char::to_uppercase));
            name.extend(letters);
        }
        name
    }
}
