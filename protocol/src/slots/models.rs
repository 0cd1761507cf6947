//! The `models` slot, which calls language models.

use std::collections::BTreeMap;

use serde_json::{Number, Value};

use crate::methods::methods;
use crate::wire::objects;

objects! {
    /// One thing that was paid for.
    pub struct CostLine {
        /// Millionths of a US dollar.
        required microdollars: Number = 0.into(),
        /// What it bought.
        required label: String,
    }

    /// The params of `models.call`.
    pub struct CallModel {
        /// What the call is for, as its cost is to be shown.
        required label: String,
        /// The system prompt.
        required system: String,
        /// The one message.
        required user_message: String,
        /// The model, if not the slot's default.
        optional model: Option<String>,
        /// How hard it should think.
        optional effort: Option<String>,
        /// The most tokens that it may write.
        optional max_tokens: Option<u32>,
        /// A JSON Schema for the answer's `data`.
        optional schema: Option<Value>,
        /// The name under which the schema is shown to the model.
        optional tool_name: Option<String>,
        /// The description of the schema that is shown to the model.
        optional tool_description: Option<String>,
    }

    /// The result of `models.call`.
    pub struct ModelAnswer {
        /// What the model wrote.
        required text: String,
        /// What the call cost.
        defaulted cost: Vec<CostLine>,
        /// The value that `schema` asked for.
        optional data: Option<Value>,
        /// The tokens that it used.
        optional usage: Option<Usage>,
    }

    /// The tokens of one call.
    pub struct Usage {
        /// The tokens that the model read.
        required input_tokens: u64,
        /// The tokens that the model wrote.
        required output_tokens: u64,
    }

    /// The params of `models.prices`.
    pub struct GetModelPrices {}

    /// The result of `models.prices`.
    pub struct ModelPrices {
        /// The prices, by model name.
        required prices: BTreeMap<String, Price>,
    }

    /// A model's price, in dollars per million tokens.
    pub struct Price {
        /// The price of tokens read.
        required input: f64,
        /// The price of tokens written.
        required output: f64,
    }
}

methods! {
    "models.call": CallModel => ModelAnswer,
    "models.prices": GetModelPrices => ModelPrices,
}
