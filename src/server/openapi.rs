//! Derives the OpenAPI description from the types that each handler takes and returns.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use http::{HeaderMap, HeaderName};
use lf_api::calls::CallQuery;
use lf_api::error::ErrorBody;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::access::Access;
use super::extract::{JsonBody, ModuleCaller, Param, Query, SecretBody};
use super::response::Json202;

const LICENSE: &str = env!("CARGO_PKG_LICENSE");
const JSON: &str = "application/json";

/// Adds to an OpenAPI operation what a handler's argument or answer implies.
pub trait Describe {
    fn describe(_operation: &mut Value, _schemas: &mut SchemaGenerator) {}
}

impl<T> Describe for State<T> {}
impl Describe for Access {}
impl Describe for Param {}
impl Describe for HeaderMap {}
impl<const N: usize> Describe for [(HeaderName, &str); N] {}

impl<T: JsonSchema> Describe for Query<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        let mut query = T::json_schema(schemas);
        remove_optional_nulls(&mut query);
        let fields = query.get("properties").and_then(Value::as_object).into_iter().flatten();
        let parameters = fields.map(|(name, schema)| {
            let required = is_required(&query, name);
            json!({ "name": name, "in": "query", "required": required, "schema": schema })
        });
        operation["parameters"] = parameters.collect();
    }
}

impl Describe for ModuleCaller {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        Query::<CallQuery>::describe(operation, schemas);
    }
}

impl<T: JsonSchema, const MAX: usize> Describe for JsonBody<T, MAX> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        operation["requestBody"]["content"][JSON]["schema"] = schemas.subschema_for::<T>().into();
    }
}

impl<T: JsonSchema> Describe for SecretBody<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        JsonBody::<T>::describe(operation, schemas);
    }
}

/// A request whose body another specification describes.
impl Describe for axum::extract::Request {
    fn describe(operation: &mut Value, _: &mut SchemaGenerator) {
        operation["requestBody"]["content"][JSON]["schema"] = json!({ "type": "object" });
    }
}

impl Describe for Body {
    fn describe(operation: &mut Value, _: &mut SchemaGenerator) {
        operation["requestBody"]["content"]["*/*"]["schema"] = json!({});
    }
}

impl<T: JsonSchema> Describe for Json<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        operation["responses"]["200"] = success(JSON, schemas.subschema_for::<T>().into());
    }
}

impl<T: JsonSchema> Describe for Json202<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        operation["responses"]["202"] = success(JSON, schemas.subschema_for::<T>().into());
    }
}

/// Any bytes, unless the route has named its media type.
impl Describe for Response {
    fn describe(operation: &mut Value, _: &mut SchemaGenerator) {
        if operation["responses"].is_null() {
            operation["responses"]["200"] = success("*/*", json!({}));
        }
    }
}

impl<T: Describe, E> Describe for Result<T, E> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        T::describe(operation, schemas);
    }
}

/// An async function. `Types` is the tuple of its arguments' types and its answer's.
pub trait Signature<Types> {}

macro_rules! signature {
    ($($argument:ident)*) => {
        impl<H, F: Future, $($argument),*> Signature<($($argument,)* F::Output,)> for H
        where
            H: Fn($($argument),*) -> F,
        {
        }

        impl<$($argument: Describe,)* R: Describe> Describe for ($($argument,)* R,) {
            fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
                $($argument::describe(operation, schemas);)*
                R::describe(operation, schemas);
            }
        }
    };
}

signature!();
signature!(A);
signature!(A B);
signature!(A B C);
signature!(A B C D);
signature!(A B C D E);
signature!(A B C D E G);

pub fn success(media_type: &str, schema: Value) -> Value {
    json!({ "description": "Done", "content": { media_type: { "schema": schema } } })
}

pub fn schema_generator() -> SchemaGenerator {
    let mut settings = SchemaSettings::draft2020_12();
    settings.definitions_path = "/components/schemas".into();
    settings.into_generator()
}

/// The whole description. `generator` holds the schemas that `paths` refers to.
pub fn document(paths: Value, mut generator: SchemaGenerator) -> Value {
    let refusal = generator.subschema_for::<ErrorBody>();
    let mut schemas = generator.take_definitions(false);
    for schema in schemas.values_mut().filter_map(|schema| schema.try_into().ok()) {
        RecursiveTransform(remove_optional_nulls).transform(schema);
    }
    let mut schemas = Value::Object(schemas);
    // schemars overlooks serde's `tag` on a struct.
    schemas["FileRef"]["properties"]["__brand"] = json!({ "type": "string", "const": "FileRef" });
    let bearer = |text: &str| json!({ "type": "http", "scheme": "bearer", "description": text });
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "lf",
            "description": "One way to call modules that speak Listen-Fire's adapter protocol 2. \
                Answers may gain keys.",
            "license": { "name": LICENSE, "identifier": LICENSE },
            "version": env!("CARGO_PKG_VERSION"),
        },
        "servers": [{ "url": "http://127.0.0.1:4100" }],
        "security": [{ "apiToken": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "apiToken": bearer("LF_API_TOKEN, else .lf/api-token."),
                "scopedToken": bearer("A token from `lf token create` that names all that the request does."),
                "door": bearer("The module's LF_HOST_TOKEN, or its secret."),
                "ticket": bearer("A ticket that lf has given out for this route."),
            },
            "responses": {
                "Refusal": { "description": "Refused", "content": { JSON: { "schema": refusal } } },
            },
            "schemas": schemas,
        },
    })
}

fn is_required(object: &Schema, key: &str) -> bool {
    object.get("required").and_then(Value::as_array).is_some_and(|keys| keys.contains(&key.into()))
}

/// schemars lets every `Option` be `null`, but an optional key is left out instead.
fn remove_optional_nulls(object: &mut Schema) {
    let original = object.clone();
    let fields = object.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    for (_, field) in fields.filter(|(key, _)| !is_required(&original, key)) {
        let Some(field) = field.as_object_mut() else { continue };
        field.retain(|_, value| !value.is_null());
        if let Some(Value::Array(types)) = field.get("type") {
            field.insert("type".into(), types[0].clone());
        }
        if let Some(Value::Array(choices)) = field.get("anyOf")
            && let [Value::Object(value), null] = &choices.clone()[..]
            && null["type"] == "null"
        {
            field.shift_remove("anyOf");
            field.extend(value.clone());
        }
    }
}
