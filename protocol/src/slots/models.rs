//! The `models` slot, which calls language models.

use std::collections::BTreeMap;

use serde_json::{Number, Value};

use crate::methods::methods;
use crate::wire::objects;

objects! {
    /// One thing that was paid for.
    pub struct CostLine {
        required {
            /// Millionths of a US dollar.
            microdollars: Number = 0.into(),
            /// What it bought.
            label: String,
        }
    }

    /// The params of `models.call`.
    pub struct CallModel {
        required {
            /// What the call is for, as its cost is to be shown.
            label: String,
            /// The system prompt.
            system: String,
            /// The one message.
            user_message: String,
        }
        optional {
            /// The model, if not the slot's default.
            model: Option<String>,
            /// How hard it should think.
            effort: Option<String>,
            /// The most tokens that it may write.
            max_tokens: Option<u32>,
            /// A JSON Schema for the answer's `data`.
            schema: Option<Value>,
            /// The name under which the schema is shown to the model.
            tool_name: Option<String>,
            /// The description of the schema that is shown to the model.
            tool_description: Option<String>,
        }
    }

    /// The result of `models.call`.
    pub struct ModelAnswer {
        required {
            /// What the model wrote.
            text: String,
        }
        defaulted {
            /// What the call cost.
            cost: Vec<CostLine>,
        }
        optional {
            /// The value that `schema` asked for.
            data: Option<Value>,
            /// The tokens that it used.
            usage: Option<Usage>,
        }
    }

    /// The tokens of one call.
    pub struct Usage {
        required {
            /// The tokens that the model read.
            input_tokens: u64,
            /// The tokens that the model wrote.
            output_tokens: u64,
        }
    }

    /// The params of `models.prices`.
    pub struct GetModelPrices {}

    /// The result of `models.prices`.
    pub struct ModelPrices {
        required {
            /// The prices, by model name.
            prices: BTreeMap<String, Price>,
        }
    }

    /// A model's price, in dollars per million tokens.
    pub struct Price {
        required {
            /// The price of tokens read.
            input: f64,
            /// The price of tokens written.
            output: f64,
        }
    }
}

methods! {
    "models.call": CallModel => ModelAnswer,
    "models.prices": GetModelPrices => ModelPrices,
}
