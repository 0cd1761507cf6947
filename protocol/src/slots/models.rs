//! The `models` slot, which calls language models.

use std::collections::BTreeMap;

use serde_json::{Number, Value};

use crate::methods::{Method, methods};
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
            /// What the model is told of it.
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
            /// Those read.
            input_tokens: u64,
            /// Those written.
            output_tokens: u64,
        }
    }

    /// The params of `models.prices`.
    pub struct GetModelPrices {}

    /// The result of `models.prices`.
    pub struct ModelPrices {
        required {
            /// By model.
            prices: BTreeMap<String, Price>,
        }
    }

    /// A model's price, in dollars per million tokens.
    pub struct Price {
        required {
            /// Of those read.
            input: f64,
            /// Of those written.
            output: f64,
        }
    }
}

methods! {
    "models.call": CallModel => ModelAnswer,
    "models.prices": GetModelPrices => ModelPrices,
}
