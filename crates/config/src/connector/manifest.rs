//! A manifest's top level: identity, authentication and connection fields.

use lf_base::suggest::hint;

use super::fields::Reader;
use super::*;

const SCHEMES: [&str; 5] = ["none", "api_key", "bearer", "basic", "oauth2"];

impl Connector {
    /// What it gives is whole only if it has reported nothing.
    pub(crate) fn read(document: &Document<'_>) -> Option<Self> {
        let mut table = document.table()?;
        check_format(&mut table, "manifest", MANIFEST_FORMAT).then_some(())?;
        let name = table.require("connector", "its namespace").and_then(|it| it.parse(lower_name));
        let version = table.require("version", "one such as `1.0.0`").and_then(|it| {
            it.parse(|text| {
                text.parse().map_err(|why| format!("is not SemVer, such as `1.0.0`: {why}"))
            })
        });
        let self_hosted = table.take("self_hosted").and_then(|it| boolean(&it)).unwrap_or(false);

        let schemas = table.take("schemas").and_then(|it| it.table().map(|table| (it, table)));
        let (schemas, names) = schemas.unzip();
        let names = names.map(Table::into_all_entries).unwrap_or_default();
        let fields = Reader::new(names.into_iter().map(|(name, _)| name).collect());
        let mut auth = table.require("auth", "`auth: {type: …}`").and_then(|it| it.table());
        let scheme = auth.as_mut().and_then(|it| it.require("type", "its scheme")?.parse(scheme));
        let context = Context { fields, auth: scheme };
        let scopes = auth.as_mut().map(|it| context.scopes(it)).unwrap_or_default();
        auth.into_iter().for_each(Table::finish);

        let schemas = declarations(schemas, lower_name, |it| context.fields.schema(it));
        let connection = declarations(table.take("connection"), field_name, |it| {
            ConnectionField::read(it, &context, self_hosted)
        });
        let (actions, triggers) = (table.take("actions"), table.take("triggers"));
        let is_empty = |it: &Value<'_>| {
            it.json().as_object().is_some_and(|it| it.keys().all(|key| key.starts_with("x-")))
        };
        if actions.iter().chain(&triggers).all(is_empty) {
            table.refuse("declares nothing; add at least one of `actions` and `triggers`");
        }
        let actions = declarations(actions, lower_name, |it| Action::read(it, &context));
        let triggers =
            declarations(triggers, lower_name, |it| Trigger::read(it, &context, &schemas));
        table.finish_strictly();
        context.fields.finish(crate::schema::Scope { schemas: &schemas, refinements: None });
        let (name, version, auth) = (name?, version?, context.auth?);
        Some(Self {
            name,
            version,
            auth,
            scopes,
            connection,
            self_hosted,
            schemas,
            actions,
            triggers,
        })
    }
}

impl ConnectionField {
    fn read<'a>(value: &Value<'a>, context: &Context<'a>, self_hosted: bool) -> Option<Self> {
        let mut table = value.table()?;
        let field = context.fields.field(&mut table);
        let source = table.take("source").and_then(|it| it.word()).unwrap_or_default();
        let prompt = table.take("prompt").and_then(|it| it.text()).map(Into::into);
        let part = table.take("in").and_then(|it| it.word());
        if part == Some(AddressPart::Host) && table.take("pattern").is_none() && !self_hosted {
            table.refuse("a field with `in: host` needs a `pattern`, unless `self_hosted` is true");
        }
        table.finish();
        Some(Self { field, source, prompt, part })
    }
}

fn scheme(text: &str) -> Result<AuthScheme, String> {
    Ok(match text {
        "none" => AuthScheme::None,
        "api_key" => AuthScheme::ApiKey,
        "bearer" => AuthScheme::Bearer,
        "basic" => AuthScheme::Basic,
        "oauth2" => AuthScheme::OAuth2,
        _ if text.strip_prefix("x-").is_some_and(|name| !name.is_empty()) => {
            AuthScheme::Vendor(text.into())
        }
        _ => return Err(format!("unknown scheme {}; {}", quoted(text), hint(text, &SCHEMES))),
    })
}
