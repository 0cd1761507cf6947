//! Whether a model's published price is zero.

use std::collections::BTreeMap;

use lf_protocol::slots::{CostLine, Price};

/// The model is the one that a cost's label names, as `model` or `provider/model`, or else the one
/// that was asked for. If nothing names the model, any price of zero in the list will do.
pub fn is_free(prices: &BTreeMap<String, Price>, asked: Option<&str>, cost: &[CostLine]) -> bool {
    let is_zero = |price: &Price| price.input == 0.0 && price.output == 0.0;
    let labels = cost.iter().map(|line| line.label.as_str());
    let names =
        labels.flat_map(|label| [label, label.split_once('/').map_or(label, |(_, model)| model)]);
    match names.chain(asked).find_map(|name| prices.get(name)) {
        Some(price) => is_zero(price),
        None => asked.is_none() && prices.values().any(is_zero),
    }
}
