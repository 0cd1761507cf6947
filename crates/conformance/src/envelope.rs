//! What every module owes, whatever its kind: a manifest, refusals, and answers side by side.

use futures_util::future::join_all;
use http::{HeaderMap, HeaderValue, StatusCode};
use lf_protocol::{Kind, Manifest, ManifestError, Request, Shape, Slot, code, empty_params};
use serde_json::json;

use super::report::{Checked, Miss, ensure};
use super::wire::{Wire, error_of, raw, refused, show};
use super::{Run, made_up};

const CALLS_AT_ONCE: usize = 16;

/// Nothing else can be checked without it.
pub async fn manifest(run: &mut Run<'_, '_>, wire: &Wire) -> Option<Manifest> {
    let answer = wire.send(Request::new("manifest", empty_params())).await;
    let answer = answer.and_then(|outcome| outcome.map_err(|error| refused("manifest", &error)));
    let (shape, version, manifest) = match answer.map(|it| Manifest::parse(&it)) {
        Ok(Ok(manifest)) => {
            let (kind, count) = (manifest.kind(), manifest.methods.len());
            (Ok(format!("kind {kind}, methods listed: {count}")), Ok("2".into()), Some(manifest))
        }
        Ok(Err(ManifestError::Version { given })) => {
            let unread = Miss::skip("it is of another version");
            (Err(unread), Err(Miss::fail("`protocolVersion: 2`", given)), None)
        }
        Ok(Err(invalid)) => (Err(Miss::fail("a valid manifest", invalid)), Ok("2".into()), None),
        Err(miss) => (Err(miss), Err(Miss::skip("there is no manifest")), None),
    };
    run.report.add("manifest", shape);
    run.report.add("manifest-version", version);
    manifest
}

pub async fn check(run: &mut Run<'_, '_>, wire: &Wire, manifest: &Manifest) {
    run.check("old-version", old_version(wire)).await;
    run.check("unknown-method", unknown_method(wire)).await;
    run.check("bad-params", bad_params(wire, manifest)).await;
    run.check("not-an-envelope", not_an_envelope(wire)).await;
    run.check("wrong-token", unauthorized(wire, Some(&made_up()))).await;
    run.check("missing-token", unauthorized(wire, None)).await;
    run.check("concurrent-calls", concurrent_calls(wire)).await;
}

fn manifest_in(version: &'static str) -> Request<'static> {
    Request { protocol_version: Some(version.into()), ..Request::new("manifest", empty_params()) }
}

async fn old_version(wire: &Wire) -> Checked {
    error_of(wire.send(manifest_in("1")).await?, code::PROTOCOL_VERSION)?;
    Ok("version 1 is refused with protocol_version".into())
}

async fn unknown_method(wire: &Wire) -> Checked {
    let outcome = wire.send(Request::new("lfConformanceNoSuchMethod", empty_params())).await?;
    error_of(outcome, code::METHOD_NOT_IMPLEMENTED)?;
    Ok("refused with method_not_implemented".into())
}

async fn bad_params(wire: &Wire, manifest: &Manifest) -> Checked {
    // Each changes nothing, even in a module that takes the params as they come.
    let method = match (manifest.kind(), manifest.slot) {
        (Kind::Plugin, _) => "invokePlugin",
        (_, None) => "describe",
        (_, Some(Slot::Store)) => "kv.get",
        (_, Some(Slot::Limiter)) => "limiter.release",
        (_, Some(Slot::Files)) => "files.open",
        (_, Some(Slot::LoopGuard)) => "guard.isEcho",
        (_, Some(Slot::Models)) => "models.call",
        (_, Some(Slot::Judge)) => "judge.arbitrate",
        (_, Some(Slot::Ocr)) => "ocr.read",
        (_, Some(Slot::Browser)) => "browser.close",
        (_, Some(_)) => return Err(Miss::skip("its slot is unknown")),
    };
    let paths: Vec<_> = match lf_protocol::signature(method).map(|it| &it.params) {
        Some(Shape::Object(keys)) => {
            keys.iter().filter(|it| it.required).map(|it| it.name).collect()
        }
        _ => Vec::new(),
    };
    let params: serde_json::Map<_, _> = paths.iter().map(|&path| (path.into(), json!(7))).collect();
    let error = error_of(wire.send(Request::new(method, &raw(&params))).await?, code::BAD_REQUEST)?;
    let rest = error.message.split_once(method).map(|(before, after)| format!("{before} {after}"));
    ensure(
        rest.is_some_and(|rest| paths.iter().any(|path| rest.contains(path))),
        format_args!("a message that names `{method}` and `{}`", paths.join("` or `")),
        &error.message,
    )?;
    Ok(error.to_string())
}

async fn not_an_envelope(wire: &Wire) -> Checked {
    for body in ["not JSON", "{}"] {
        let reply = wire.post(&format!("the body `{body}`"), body.into(), |_| ()).await?;
        let expected = format_args!("HTTP 400 to the body `{body}`");
        ensure(reply.status == StatusCode::BAD_REQUEST, expected, show(&reply))?;
    }
    Ok("refused with HTTP 400".into())
}

async fn unauthorized(wire: &Wire, token: Option<&str>) -> Checked {
    if wire.signed_in.is_empty() {
        return Err(Miss::skip("the module is called without a secret"));
    }
    let sign = |headers: &mut HeaderMap| {
        for name in &wire.signed_in {
            headers.remove(name);
            let scheme = if name == http::header::AUTHORIZATION { "Bearer " } else { "" };
            let value = token.and_then(|it| HeaderValue::try_from(format!("{scheme}{it}")).ok());
            headers.extend(value.map(|value| (name.clone(), value)));
        }
    };
    let reply = wire.post("`manifest`", manifest_in("2").to_vec().into(), sign).await?;
    ensure(reply.status == StatusCode::UNAUTHORIZED, "HTTP 401", show(&reply))?;
    Ok("refused with HTTP 401".into())
}

/// The silent connection stands for a slow call: a server that takes one at a time waits on it.
async fn concurrent_calls(wire: &Wire) -> Checked {
    let ask = async |index: usize| {
        let outcome = wire.send(manifest_in(["2", "1"][index % 2])).await?;
        Checked::Ok(
            outcome.map_or_else(|it| format!("the error {}", it.code), |_| "a result".into()),
        )
    };
    let alone = match (ask(0).await, ask(1).await) {
        (Ok(even), Ok(odd)) => [even, odd],
        _ => return Err(Miss::skip("a call fails even alone")),
    };
    wire.endpoint.disconnect();
    let connect = wire.endpoint.connect();
    let connect = async { connect.await.map_err(|error| Miss::fail("a connection", error)) };
    let _silent = wire.in_time("a connection", connect).await?;
    let answers = join_all((0..CALLS_AT_ONCE).map(ask)).await;
    wire.endpoint.disconnect();
    let among = format!("among {CALLS_AT_ONCE} calls at once, beside a connection that stays open");
    for (answer, alone) in answers.into_iter().zip(alone.iter().cycle()) {
        let answer = answer.map_err(|miss| miss.about(&among))?;
        ensure(answer == *alone, format_args!("{alone}, as for the same call alone"), answer)?;
    }
    Ok(format!("{CALLS_AT_ONCE} at once, each with its own answer"))
}
