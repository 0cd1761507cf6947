//! `@lf/models`: fills the `models` slot from an OpenAI-compatible server or Anthropic's Messages
//! API.

mod anthropic;
mod call;
mod client;
mod openai;
mod prices;
mod provider_error;
mod settings;
mod vendor;

use lf_kit::methods::Method;
use lf_kit::protocol::slots::{CallModel, GetModelPrices, ModelPrices, Price};
use lf_kit::{Ctx, Module, Result, Slot};

use crate::client::Client;
use crate::settings::Settings;

/// Builds the module.
pub fn module() -> Module {
    let client = Client::default();
    Module::core("@lf/models", Slot::Models)
        .about("Models", "Calls an OpenAI-compatible server, or Anthropic's Messages API.")
        .declare(|manifest| manifest.settings = settings::declared())
        .method(CallModel::NAME, move |ctx, params: CallModel| {
            let client = client.clone();
            async move { call::answer(&client, &ctx, &params).await }
        })
        .on(published_prices)
}

async fn published_prices(ctx: Ctx, _: GetModelPrices) -> Result<ModelPrices> {
    let prices = Settings::read(ctx.settings())?.prices.into_iter().map(|(model, price)| {
        let [input, output] = price.in_dollars();
        (model, Price { input, output })
    });
    Ok(ModelPrices { prices: prices.collect() })
}
