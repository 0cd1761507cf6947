//! The functions that a module serves through `invokePlugin`.

use serde_json::{Map, Value};

use crate::wire::objects;

objects! {
    /// A module's plugins.
    pub struct PluginPackage {
        required {
            /// The tag that the package is known by, such as `@lf/web`. It is matched, never
            /// parsed.
            package: String,
            /// Its functions.
            plugins: Vec<Plugin>,
        }
    }

    /// One function.
    pub struct Plugin {
        required {
            /// Its registered name, such as `fetch-url`.
            name: String,
        }
        defaulted {
            /// What it takes and gives.
            spec: PluginSpec,
        }
    }

    /// What a plugin takes and gives.
    pub struct PluginSpec {
        defaulted {
            /// The arguments that a call may give.
            args: Vec<String>,
            /// Whether a call may cost money.
            priced: bool,
        }
        optional {
            /// The arguments' types, by name.
            arg_types: Map<String, Value>,
            /// The arguments that a call must give.
            required_args: Vec<String>,
            /// What it reads and writes, as in `{"reads": ["the web"]}`.
            effects: Option<Value>,
            /// What it gives back, as in `{"kind": "value", "type": "text"}`.
            output: Option<Value>,
            /// The arguments that a stage feeds it.
            fed_args: Option<Value>,
            /// Whether it reads only what a stage extracted.
            fed_by_extraction: bool,
            /// What the plugin does.
            description: Option<String>,
        }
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
