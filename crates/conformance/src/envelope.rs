//! The checks for every kind of module: its manifest, its refusals and concurrent calls.

use futures_util::future::join_all;
use http::{HeaderMap, HeaderValue, StatusCode};
use lf_protocol::{
    Kind, LATEST_MINOR, Manifest, ManifestError, Request, Shape, Slot, code, empty_params,
};
use serde_json::json;

use crate::client::{ModuleClient, error_of, expect_status, refused};
use crate::report::{CheckResult, ensure, fail, skip, skip_if};
use crate::run::{Run, random_name};

const CALLS_AT_ONCE: usize = 16;

/// Checks the manifest and returns it. No other check can run without it.
pub async fn manifest(
    run: &mut Run<'_, '_>,
    client: &ModuleClient,
    name: &str,
) -> Option<Manifest> {
    let answer = client.send("manifest", &empty_params()).await;
    let answer = answer.and_then(|outcome| outcome.map_err(|error| refused("manifest", &error)));
    let (shape, version, manifest) = match answer.map(|result| Manifest::parse(&result)) {
        Ok(Ok(manifest)) => {
            let (kind, count) = (manifest.kind(), manifest.methods.len());
            (Ok(format!("kind {kind}, methods listed: {count}")), Ok("2".into()), Some(manifest))
        }
        Ok(Err(ManifestError::Version { given })) => {
            let expected = format!("`{name}` to speak adapter protocol 2.0 to 2.{LATEST_MINOR}");
            (skip("it is of another version"), fail(expected, given), None)
        }
        Ok(Err(invalid)) => (fail("a valid manifest", invalid), Ok("2".into()), None),
        Err(error) => (Err(error), skip("there is no manifest"), None),
    };
    run.report.add("manifest", shape);
    run.report.add("manifest-version", version);
    manifest
}

pub async fn check(run: &mut Run<'_, '_>, client: &ModuleClient, manifest: &Manifest) {
    run.check("old-version", old_version(client)).await;
    run.check("unknown-method", unknown_method(client)).await;
    run.check("bad-params", bad_params(client, manifest)).await;
    run.check("not-an-envelope", not_an_envelope(client)).await;
    run.check("wrong-token", unauthorized(client, Some(&random_name()))).await;
    run.check("missing-token", unauthorized(client, None)).await;
    run.check("concurrent-calls", concurrent_calls(client)).await;
}

fn manifest_in(version: &'static str) -> Request<'static> {
    Request { protocol_version: Some(version.into()), ..Request::new("manifest", empty_params()) }
}

async fn old_version(client: &ModuleClient) -> CheckResult {
    error_of(client.send_request(manifest_in("1")).await?, code::PROTOCOL_VERSION)?;
    Ok("version 1 is refused with protocol_version".into())
}

async fn unknown_method(client: &ModuleClient) -> CheckResult {
    let outcome = client.send("lfConformanceNoSuchMethod", &empty_params()).await?;
    error_of(outcome, code::METHOD_NOT_IMPLEMENTED)?;
    Ok("refused with method_not_implemented".into())
}

async fn bad_params(client: &ModuleClient, manifest: &Manifest) -> CheckResult {
    // None of these methods changes anything, even in a module that does not check its params.
    let method = match (manifest.kind(), manifest.slot) {
        (Kind::Plugin, _) => "invokePlugin",
        (_, None) => "describe",
        (_, Some(Slot::Store)) => "kv.get",
        (_, Some(Slot::Limiter)) => "limiter.release",
        (_, Some(Slot::Files)) => "files.open",
        (_, Some(Slot::LoopGuard)) if manifest.offers("guard.isEcho") => "guard.isEcho",
        // A write by the listen `7` silences no event.
        (_, Some(Slot::LoopGuard)) => "guard.recordWrite",
        (_, Some(Slot::Secrets)) => "secrets.resolve",
        (_, Some(Slot::Wake)) => "wake.at",
        (_, Some(Slot::Models)) => "models.call",
        (_, Some(Slot::Judge)) => "judge.arbitrate",
        (_, Some(Slot::Ocr)) => "ocr.read",
        (_, Some(Slot::Browser)) => "browser.close",
        (_, Some(_)) => return skip("its slot is unknown"),
    };
    let keys = match lf_protocol::signature(method).map(|signature| &signature.params) {
        Some(Shape::Object(keys)) => &keys[..],
        _ => &[],
    };
    let paths = Vec::from_iter(keys.iter().filter(|key| key.required).map(|key| key.name));
    let params: serde_json::Map<_, _> = paths.iter().map(|&path| (path.into(), json!(7))).collect();
    let error = error_of(client.send(method, &params).await?, code::BAD_REQUEST)?;
    let rest = error.message.split_once(method).map(|(before, after)| format!("{before} {after}"));
    let names_both = rest.is_some_and(|rest| paths.iter().any(|path| rest.contains(path)));
    let expected = format!("a message that names `{method}` and `{}`", paths.join("` or `"));
    ensure(names_both, expected, &error.message)?;
    Ok(error.to_string())
}

async fn not_an_envelope(client: &ModuleClient) -> CheckResult {
    for body in ["not JSON", "{}"] {
        let reply = client.post(&format!("the body `{body}`"), body.into(), |_| ()).await?;
        expect_status(&reply, StatusCode::BAD_REQUEST, &format!("HTTP 400 to the body `{body}`"))?;
    }
    Ok("refused with HTTP 400".into())
}

async fn unauthorized(client: &ModuleClient, token: Option<&str>) -> CheckResult {
    skip_if(client.auth_headers.is_empty(), "the module is called without a secret")?;
    let sign = |headers: &mut HeaderMap| {
        for name in &client.auth_headers {
            headers.remove(name);
            let scheme = if name == http::header::AUTHORIZATION { "Bearer " } else { "" };
            let value = token.map(|token| HeaderValue::try_from(format!("{scheme}{token}")));
            headers.extend(value.and_then(Result::ok).map(|value| (name.clone(), value)));
        }
    };
    let reply = client.post("`manifest`", manifest_in("2").to_vec().into(), sign).await?;
    expect_status(&reply, StatusCode::UNAUTHORIZED, "HTTP 401")?;
    Ok("refused with HTTP 401".into())
}

/// The silent connection acts as a slow call: it blocks a server that handles one at a time.
async fn concurrent_calls(client: &ModuleClient) -> CheckResult {
    let ask = async |index: usize| -> CheckResult {
        let error = client.send_request(manifest_in(["2", "1"][index % 2])).await?.err();
        Ok(error.map_or("a result".into(), |error| format!("the error {}", error.code)))
    };
    let (Ok(even), Ok(odd)) = (ask(0).await, ask(1).await) else {
        return skip("a call fails even alone");
    };
    client.endpoint.disconnect();
    let connected = client.with_timeout("a connection", client.endpoint.connect()).await?;
    let _silent = connected.or_else(|error| fail("a connection", error))?;
    let answers = join_all((0..CALLS_AT_ONCE).map(ask)).await;
    client.endpoint.disconnect();
    let among = format!("among {CALLS_AT_ONCE} calls at once, beside a connection that stays open");
    for (answer, alone) in answers.into_iter().zip([even, odd].iter().cycle()) {
        let answer = answer.map_err(|error| error.with_clause(&among))?;
        ensure(answer == *alone, format_args!("{alone}, as for the same call alone"), answer)?;
    }
    Ok(format!("{CALLS_AT_ONCE} at once, each with its own answer"))
}
