import assert from "node:assert/strict";
import { test } from "node:test";
import { answer, mock } from "./harness.mjs";

const GRANT = '{"outcome": "granted", "permit": "p"}';

test("a redirect keeps or drops the body and credentials as the built-in fetch does", async (t) => {
  const echo = ({ method, headers }, body) => {
    const seen = [method, body, headers.authorization, headers["content-type"]];
    return [200, {}, JSON.stringify([...seen, headers["content-length"]])];
  };
  const elsewhere = await mock(t, echo);
  const provider = await mock(t, (request, body) => {
    const { status, location } = Object.fromEntries(new URL(request.url, elsewhere).searchParams);
    return status ? [Number(status), { location }] : echo(request, body);
  });
  for (const status of [301, 302, 303, 307, 308]) {
    for (const location of ["/here", elsewhere]) {
      for (const method of ["POST", "PUT"]) {
        const send = async (fetch) => {
          const url = `${provider}/?${new URLSearchParams({ status, location })}`;
          const init = { method, body: "text", headers: { authorization: "secret" } };
          const response = await fetch(url, init);
          return [response.url, response.redirected, await response.text()];
        };
        const { result } = await answer((_, ctx) => send(ctx.fetch));
        assert.deepEqual(result, await send(fetch), `${method} ${status} ${location}`);
      }
    }
  }
});

test("an abort ends the wait for a permit", async (t) => {
  const controller = new AbortController();
  const url = await mock(t, () => {
    controller.abort(new Error("gave up"));
    return [200, {}, '{"outcome": "wait", "retryAfterMs": 3600000}'];
  });
  const { result } = await answer(
    (_, ctx) => ctx.fetch(url, { signal: controller.signal }).catch((error) => error.message),
    { hostLimits: { url, ticket: "t" } },
  );
  assert.equal(result, "gave up");
});

test("a response is kept when its permit cannot be released", async (t) => {
  const log = t.mock.method(console, "error", () => {});
  const url = await mock(t, (_, body) =>
    body.includes("acquire") ? [200, {}, GRANT] : [502, {}, '{"error": "limiter_failed"}'],
  );
  const provider = await mock(t, () => [201, {}, ""]);
  const { result } = await answer(async (_, ctx) => (await ctx.fetch(provider)).status, {
    hostLimits: { url, ticket: "t" },
  });
  assert.equal(result, 201);
  assert.deepEqual(log.mock.calls[0].arguments, ["run: the limits door refused: limiter_failed"]);
});
