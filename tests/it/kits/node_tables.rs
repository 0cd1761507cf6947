//! Holds what the Node kit knows of the protocol equal to the types that the Rust kit uses.

use std::collections::BTreeSet;

use lf_protocol as protocol;
use serde::de::{self, DeserializeOwned, Visitor};
use serde_json::{Value, json};

use crate::harness::{Process, Project, repository};

/// Fails at once, with the keys of a struct or the words of an enum as its error.
struct NameProbe;

impl<'de> de::Deserializer<'de> for NameProbe {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        panic!("neither a struct nor an enum")
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &[&str],
        _: V,
    ) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom(names.join(" ")))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.deserialize_struct(name, names, visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map identifier ignored_any
    }
}

fn names<T: DeserializeOwned>() -> BTreeSet<String> {
    T::deserialize(NameProbe).err().unwrap().to_string().split(' ').map(Into::into).collect()
}

/// The keys or the words that a Node module may have at `path`, going by the Rust types.
fn expected(path: &str) -> BTreeSet<String> {
    let swap = |mut names: BTreeSet<String>, derived: &str, written: &str| {
        assert!(names.remove(derived));
        names.insert(written.into());
        names
    };
    let shared_secret = json!(protocol::AuthStrategy::SharedSecret { header: Some("x".into()) });
    match path {
        // The kit derives the version and a plugin's name, and takes handlers beside declarations.
        "" => swap(names::<protocol::Manifest>(), "protocolVersion", "actions"),
        ".plugins.plugins" => swap(names::<protocol::Plugin>(), "name", "run"),
        // serde does not tell the names of a tagged enum.
        ".authStrategy" => shared_secret.as_object().unwrap().keys().cloned().collect(),
        ".authStrategy.kind" => [json!(protocol::AuthStrategy::Bearer), shared_secret]
            .map(|strategy| strategy["kind"].as_str().unwrap().into())
            .into(),
        ".credentials" => names::<protocol::CredentialSpec>(),
        ".credentials.fields" | ".settings" => names::<protocol::Field>(),
        ".credentials.kind" => names::<protocol::CredentialKind>(),
        ".credentials.oauth2" => names::<protocol::OAuth2>(),
        ".credentials.oauth2.clientAuth" => names::<protocol::ClientAuth>(),
        ".handbookSection" => names::<protocol::HandbookSection>(),
        ".inbound" => names::<protocol::Inbound>(),
        ".inbound.deliveryId" => names::<protocol::DeliveryId>(),
        ".inbound.intercepts" => names::<protocol::Intercept>(),
        ".inbound.scheme" => names::<protocol::Scheme>(),
        ".inbound.secretIssuedBy" => names::<protocol::SecretIssuer>(),
        ".kind" => names::<protocol::Kind>(),
        ".limits" => names::<protocol::Limit>(),
        ".limits.scope" => names::<protocol::LimitScope>(),
        ".listenConfig" => names::<protocol::ListenKey>(),
        ".listenConfig.format" => names::<protocol::ListenFormat>(),
        ".periodic" => names::<protocol::Periodic>(),
        ".plugins" => names::<protocol::PluginPackage>(),
        ".plugins.plugins.spec" => names::<protocol::PluginSpec>(),
        ".poll" => names::<protocol::PollSchedule>(),
        ".positionArgs" => names::<protocol::PositionArg>(),
        ".runtimeCapabilities" => names::<protocol::RuntimeCapabilities>(),
        ".runtimeCapabilities.traversal" => names::<protocol::Traversal>(),
        ".slot" => names::<protocol::Slot>(),
        _ => panic!("name the Rust type of {path} here"),
    }
}

/// Compares one of the kit's shapes, and those within it, with the Rust types. Returns TypeScript
/// that compiles only if the declared type `declared` has the same names too.
fn compare(shape: &Value, path: &str, declared: &str) -> String {
    let (inner, declared) = (&shape["of"], format!("NonNullable<{declared}>"));
    let same = |names: Vec<&Value>, union: &str| {
        let names: BTreeSet<String> =
            names.iter().map(|name| name.as_str().unwrap().into()).collect();
        assert_eq!(names, expected(path), "the Node kit and the Rust kit differ at `{path}`");
        let members: Vec<_> = names.iter().map(|name| format!("{name}: 0")).collect();
        format!("({{ {} }}) satisfies Record<{union}, 0>;\n", members.join(", "))
    };
    match shape["is"].as_str().unwrap() {
        "list" => compare(inner, path, &format!("{declared}[number]")),
        "map" => compare(inner, path, &format!("{declared}[string]")),
        "word" => same(inner.as_array().unwrap().iter().collect(), &declared),
        "closed" => {
            let keys = inner.as_array().unwrap();
            let own =
                same(keys.iter().map(|key| &key["name"]).collect(), &format!("keyof {declared}"));
            keys.iter().fold(own, |checks, key| {
                let name = key["name"].as_str().unwrap();
                let (path, declared) = (format!("{path}.{name}"), format!("{declared}['{name}']"));
                checks + &compare(&key["shape"], &path, &declared)
            })
        }
        _ => String::new(),
    }
}

#[test]
#[ignore = "needs node, and the tsc that .ci/run installs"]
fn the_manifests_keys_and_their_declarations_equal_the_rust_kits() {
    let project = Project::in_folder("keys");
    project.lf("kit write node node_modules/@lf/kit").exits(0);
    let print = "import { DEFINITION } from './node_modules/@lf/kit/src/shapes.mjs';
        console.log(JSON.stringify(DEFINITION));";
    project.write("print.mjs", print);
    let definition = Process::spawn(&mut project.shell("node print.mjs")).wait().exits(0).json();
    let checks = compare(&definition, "", "Module");
    project.write("keys.mts", &format!("import type {{ Module }} from '@lf/kit';\n{checks}"));
    let mut tsc = project.program(repository("target/ci-tools/node_modules/.bin/tsc"));
    tsc.args(["--strict", "--noEmit", "--module", "nodenext", "keys.mts"]);
    Process::spawn(&mut tsc).wait().exits(0);
}
