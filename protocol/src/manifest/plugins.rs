//! The functions that a module serves through `invokePlugin`.

use serde_json::{Map, Value};

use crate::wire::objects;

objects! {
    /// A module's plugins.
    pub struct PluginPackage {
        /// The name that the package is known by, such as `@acme/web`. It may be any text that is
        /// not empty.
        required package: String,
        /// Its functions.
        required plugins: Vec<Plugin>,
    }

    /// One function.
    pub struct Plugin {
        /// Its registered name, such as `fetch-url`. Callers may also use the camel case,
        /// `fetchUrl`, so no two plugins may share that.
        required name: String,
        /// What it takes and gives.
        defaulted spec: PluginSpec,
    }

    /// What a plugin takes and gives.
    pub struct PluginSpec {
        /// The names of its arguments.
        defaulted args: Vec<String>,
        /// Whether a call may cost money.
        defaulted priced: bool,
        /// The arguments' types, by name. `lf` checks arguments of the types `text`, `date`,
        /// `number`, `boolean` and `file`, and gives a file a `url`.
        optional arg_types: Map<String, Value>,
        /// The arguments that a call must give. `lf` refuses a call that lacks one.
        optional required_args: Vec<String>,
        /// What it reads and writes, as in `{"reads": ["the web"]}`. `lf` only uses it to tell an
        /// agent whether the plugin may change things.
        optional effects: Option<Value>,
        /// What it gives back. `{"kind": "value", "type": "text"}` declares one value at
        /// `data.value`, whose type `lf generate` then knows.
        optional output: Option<Value>,
        /// The arguments that a stage of a Listen-Fire automation supplies. `lf` does not act on
        /// it.
        optional fed_args: Option<Value>,
        /// Whether it reads only `extractedContext`. `lf` does not act on it.
        optional fed_by_extraction: bool,
        /// What the plugin does.
        optional description: Option<String>,
        /// A JSON Schema of its `config`, from which `lf generate` takes closer types than
        /// `argTypes` gives. Agents are shown it. `lf` checks no call against it.
        optional input_schema: Option<Value>,
        /// A JSON Schema of its result's `data`, for `lf generate`.
        optional output_schema: Option<Value>,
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
