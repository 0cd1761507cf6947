"""`lf_kit.testing`, as a module's author uses it."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

import lf_kit
from lf_kit import UNSET, Credential, Error, Module
from lf_kit.testing import Reply, TestModule

CREDENTIALS = [{"name": "login", "kind": "static", "fields": [{"name": "session"}]}]
LOGIN = Credential("login", {"session": "first"})


def running(handler, declarations={}, method="run", **options):  # noqa: B006
    module = Module("crm", **declarations)
    module.method(method)(handler)
    return TestModule(module, **options)


def test_each_module_has_its_own_state():
    def count(_, ctx):
        return ctx.kv.update("count", lambda count: count + 1, default=0)

    seeded, empty = running(count, kv={"count": 10}), running(count)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda module: module.call("run"), [seeded] * 30 + [empty]))
    assert (seeded.kv, empty.kv) == ({"count": 40}, {"count": 1})


def test_the_state_behaves_as_the_hosts():
    def run(_, ctx):
        assert list(ctx.kv.list("a/").items()) == [("a/1", {"on": True}), ("a/2", None)]
        assert not ctx.kv.compare_and_set("a/1", {"on": 1}, 0)
        assert not ctx.kv.compare_and_set("a/2", UNSET, 0)
        assert not ctx.kv.compare_and_set("unset", None, 0)
        assert ctx.kv.compare_and_set("a/1", {"on": True}, 0)
        assert [ctx.kv.delete("a/2"), ctx.kv.delete("a/2")] == [True, False]
        ctx.kv.set("big", "x" * (256 << 10))

    module = running(run, kv={"b": 1, "a/2": None, "a/1": {"on": True}})
    with pytest.raises(Error, match="over the 256 KiB limit"):
        module.call("run")
    assert module.kv == {"a/1": 0, "b": 1}


def test_pushes_are_kept_and_malformed_ones_refused():
    module = running(lambda params, ctx: getattr(ctx, params["op"])(*params["args"]))

    def push(op, *args):
        module.call("run", {"op": op, "args": args})

    arrival = {"edge": "Deal", "identity": "1", "landing": {"fields": {}}}
    push("emit", [{"payload": 1}], "acme")
    push("arrive", [arrival])
    push("wake", ["a"])
    push("invalidate_plugin", "slugify")
    push("log", "seen", 2)
    for op, item, problem in [
        ("emit", {"tag": "a"}, "payload: missing"),
        ("arrive", {"edge": "Deal"}, "landing: missing"),
        ("arrive", arrival | {"identity": 1}, "identity: expected a string"),
        ("wake", 1, "expected a string"),
    ]:
        with pytest.raises(Error, match=problem):
            push(op, [item])
    assert module.emitted == [{"payload": 1, "using": "acme"}]
    assert (module.arrived, module.woken) == ([arrival], ["a"])
    assert (module.invalidated, module.logs) == ([{"plugin": "slugify"}], ["run: seen 2"])


def test_params_are_filled_in_and_results_checked():
    def create(params, _):
        return {"adapterType": "crm", "data": params["mutationContext"], **params["fields"]}

    module = running(create, method="createRecord", now="2030-01-01T00:00:00Z")
    created = module.call("createRecord", {"recordType": "Deal", "fields": {"externalId": "1"}})
    assert created["data"]["occurredAt"] == "2030-01-01T00:00:00.000Z"
    with pytest.raises(Error, match=r"invalid_result: .*externalId: expected a string"):
        module.call("createRecord", {"recordType": "Deal", "fields": {"externalId": 1}})
    with pytest.raises(Error, match="bad_request"):
        module.call("createRecord")


@pytest.mark.parametrize("options", [{"settings": {"login": "a"}}, {"credential": LOGIN}])
def test_only_declared_settings_and_credentials_are_sent(options):
    with pytest.raises(ValueError, match='send "login"'):
        running(print, **options).call("run")


def test_what_is_added_to_an_answer_counts_even_if_the_call_fails():
    def rotate(_, ctx):
        ctx.update_credential({"session": ctx.credential.fields["session"] + "+"})
        ctx.charge(1500, "lookup")
        ctx.retry_after(2)
        raise Error("busy", "later", retryable=True, data=[1])

    module = running(rotate, {"credentials": CREDENTIALS}, credential=LOGIN)
    for _ in range(2):
        with pytest.raises(Error) as failure:
            module.call("run")
    assert (failure.value.code, failure.value.retryable, failure.value.data) == ("busy", True, [1])
    assert module.credential_updates == [{"session": "first+"}, {"session": "first++"}]
    assert LOGIN.fields == {"session": "first"}
    assert (module.charges[1], module.retry_after) == ({"microdollars": 1500, "label": "lookup"}, 2)


def test_a_refreshed_credential_is_carried_by_later_calls():
    fresh, declared = {"fields": {"session": "second"}}, {"credentials": CREDENTIALS}
    module = running(lambda *_: fresh, declared, "refreshCredential", credential=LOGIN)
    module.call("refreshCredential")
    assert module.credential == ("login", {"session": "second"})


def test_fetch_goes_to_the_fake_provider_with_its_permits_and_pauses():
    def post(_, ctx):
        return ctx.fetch("https://crm.invalid/deals", json=[1]).status

    def provider(_):
        return Reply(429, headers={"Retry-After": "30"})

    limited = running(post, {"host_limits": True}, provider=provider)
    plain = running(post, provider=provider)
    assert limited.call("run") == plain.call("run") == 429
    assert (limited.permits, limited.throttles) == (1, [30])
    assert (plain.permits, plain.retry_after) == (0, 30)
    assert [(sent.method, sent.json()) for sent in plain.requests] == [("POST", [1])]


def test_with_no_fake_fetch_stays_on_loopback(monkeypatch):
    local = running(print, provider=lambda _: Reply(body="local"))
    module = running(lambda params, ctx: ctx.fetch(params["url"]).text)
    assert module.call("run", {"url": local.provider_url}) == "local"
    monkeypatch.setattr("lf_kit.testing.provider.send", pytest.fail)
    with pytest.raises(Error, match="give `TestModule` a `provider`"):
        module.call("run", {"url": "https://crm.invalid"})


def test_a_modules_own_client_reaches_the_fake_with_any_method_and_framing():
    module = running(print, provider=lambda request: Reply(207, body=request.body))
    url = f"{module.provider_url}/calendars?depth=1"
    response = httpx.request("PROPFIND", url, content=iter([b"a", b"b"]), trust_env=False)
    assert (response.status_code, response.text) == (207, "ab")
    assert [(sent.method, sent.url) for sent in module.requests] == [("PROPFIND", url)]


def test_the_clock_is_the_tests():
    stopped, real = (running(lambda _, ctx: ctx.now(), now=now) for now in (0, None))
    stopped.clock.advance(90)
    assert stopped.call("run") == 90
    assert time.time() <= real.call("run") <= time.time()


def test_the_slots_answer_from_their_fakes_and_are_otherwise_empty():
    async def chain(deck, ctx):
        read = await ctx.ocr({"bytes": await ctx.read_file(deck), "contentType": "image/png"})
        answer = await ctx.models({"label": "a", "system": "b", "userMessage": read["text"]})
        async with ctx.browser.open() as session:
            return ctx.offer_bytes((await session.page("goto", answer["text"]))["url"].encode())

    def run(declarations, **fakes):
        module = running(chain, declarations, **fakes)
        return module.download(module.call("run", module.file("deck")))

    fakes = {
        "ocr": lambda request: {"text": request["bytes"].decode()},
        "models": lambda request: {"text": request["userMessage"].upper()},
        "browser": lambda step: {"url": step["args"][0]},
    }
    assert run({"host_models": True}, **fakes) == b"DECK"
    with pytest.raises(Error, match="declare `host_models`"):
        run({}, **fakes)
    for name in fakes:
        with pytest.raises(Error, match=f"{name}_slot_empty"):
            run({"host_models": True}, **fakes | {name: None})


def test_async_updates_that_meet_are_all_kept():
    async def add_one(count):
        return await asyncio.sleep(0, count + 1)

    async def count(_, ctx):
        await asyncio.gather(*(ctx.kv.update("count", add_one, default=0) for _ in range(10)))
        return await ctx.kv.list()

    assert running(count).call("run") == {"count": 10}


def test_the_async_ctx_has_every_member_of_the_sync_one():
    def members(kind):
        return {name for name in dir(kind) if not name.startswith("_")}

    for name in ("Ctx", "Kv", "Permit", "Browser", "Session"):
        missing = members(getattr(lf_kit, name)) - members(getattr(lf_kit, f"Async{name}"))
        # This one is set on each instance.
        assert missing <= {"available"}


def example(page, heading):
    """Runs the first example after a heading, and returns what it defines."""
    text = (Path(__file__).parent / page).read_text().partition(f"\n## {heading}\n")[2]
    names = {}
    exec(text.partition("```python\n")[2].partition("```")[0], names)
    return names


def test_the_manuals_test_passes():
    example("../../../docs/testing.md", "Python")["test_a_new_issue_is_posted_and_announced"]()


def test_the_readmes_client_serves_one_test_after_another(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    module = example("../README.md", "Async handlers")["module"]
    for key in "12":
        calendar = TestModule(module, provider=lambda request: Reply(json={"url": request.url}))
        calendar.settings["url"] = calendar.provider_url
        event = calendar.call("readRecord", {"recordType": "Event", "externalId": key})
        assert event == {"url": f"{calendar.provider_url}/events?id={key}"}
        assert (calendar.permits, calendar.kv) == (1, {"last-read": key})
