"""Async handlers in a real process, against a host and a provider on loopback."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

from harness import TIMEOUT, ModuleTest

from lf_kit.testing import Reply
from lf_kit.testing.loopback import LoopbackServer


class AsyncTest(ModuleTest):
    def setUp(self):
        super().setUp()
        self.only_permit = threading.Semaphore(1)
        self.door_bodies = []
        self.host = LoopbackServer(self.answer)
        self.addCleanup(self.host.shutdown)

    def answer(self, request):
        """Plays the provider, and a host that allows one request at a time."""
        if request.method == "GET":
            return Reply(body=request.url.rpartition("/")[2])
        self.door_bodies.append(body := request.json())
        if body.get("op") == "release":
            self.only_permit.release()
        if body.get("op") != "acquire":
            return Reply(json={"accepted": 1})
        if self.only_permit.acquire(blocking=False):
            return Reply(json={"outcome": "granted", "permit": "p"})
        return Reply(json={"outcome": "wait", "retryAfterMs": 5})

    def serve_hosted(self, source):
        self.serve(source, LF_HOST_URL=self.host.url, LF_KV_URL=f"{self.host.url}/kv")

    def call_limited(self, method, params=None):
        limits = {"url": f"{self.host.url}/limits", "ticket": "t"}
        connection = HTTPConnection("module")
        connection.sock = self.open_socket()
        body = {"method": method, "params": params, "hostLimits": limits}
        connection.request("POST", "/", json.dumps(body))
        return json.load(connection.getresponse())

    def test_one_httpx_client_serves_all_calls_under_one_permit(self):
        self.serve_hosted("""
            import asyncio, httpx, os
            client = httpx.AsyncClient(base_url=os.environ["LF_HOST_URL"])
            async def get(ctx, name):
                async with ctx.permit():
                    response = await client.get(name)
                stream = response.extensions["network_stream"]
                return response.text, stream.get_extra_info("client_addr")[1]
            @module.method("get")
            async def get_all(names, ctx):
                return await asyncio.gather(*(get(ctx, name) for name in names))
        """)
        calls = [[f"{call}-{n}" for n in range(size)] for call, size in enumerate([40, 3, 3, 3])]
        with ThreadPoolExecutor(len(calls)) as pool:
            results = list(pool.map(lambda names: self.call_limited("get", names)["result"], calls))
        self.assertEqual([[text for text, _ in result] for result in results], calls)
        ports = {port for result in results for _, port in result}
        self.assertEqual(len(ports), 1, "every request used the same connection")

    def test_a_cancelled_task_leaves_no_permit_held(self):
        self.serve_hosted("""
            import asyncio
            async def hold(ctx, holding):
                async with ctx.permit():
                    holding.set()
                    await asyncio.Event().wait()
            @module.method("x")
            async def x(_, ctx):
                holding = asyncio.Event()
                tasks = [asyncio.create_task(hold(ctx, holding)) for _ in range(5)]
                await holding.wait()
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
                async with ctx.permit():
                    return "granted"
        """)
        self.assertEqual(self.call_limited("x")["result"], "granted")
        self.assertTrue(self.only_permit.acquire(timeout=TIMEOUT))

    def test_a_forgotten_await_fails_the_call_and_names_its_line(self):
        self.serve_hosted("""
            @module.method("dropped")
            async def dropped(_, ctx):
                ctx.kv.set("a", 1)
            @module.method("followed")
            async def followed(_, ctx):
                ctx.kv.set("a", 1)
                await ctx.wake(["a"])
            @module.method("kept")
            async def kept(_, ctx):
                count = ctx.emit([{"payload": 1}])
            @module.method("returned")
            async def returned(_, ctx):
                return {"value": ctx.kv.get("a")}
            @module.method("tested")
            async def tested(_, ctx):
                return 1 if ctx.kv.compare_and_set("a", 1, 2) else 0
            @module.method("entered")
            async def entered(_, ctx):
                with ctx.permit():
                    pass
            module.method("hidden")(lambda *args: dropped(*args))
        """)
        for method, problem in {
            "dropped": r"`AsyncKv.set` at .*m\.py:6 was not awaited",
            "followed": "`AsyncKv.set` .* was not awaited",
            "kept": "`AsyncCtx.emit` .* was not awaited",
            "returned": "UnawaitedOperation",
            "tested": "`AsyncKv.compare_and_set` .* was not awaited",
            "entered": "use `async with`",
            "hidden": "blocking `ctx` was used on the event loop",
        }.items():
            with self.subTest(method):
                self.assertRegex(self.call_limited(method)["error"]["message"], problem)
        self.assertEqual(self.door_bodies, [])

    def test_a_task_outlives_its_call_and_is_cancelled_at_the_stop(self):
        self.serve_hosted("""
            import asyncio, sys
            tasks = []
            async def watch(ctx):
                try:
                    await asyncio.Event().wait()
                finally:
                    await ctx.wake(["stopped"])
            @module.method("start")
            async def start(_, ctx):
                tasks.append(asyncio.create_task(watch(ctx)))
            @module.method("exit")
            async def exit(*_):
                sys.exit(3)
        """)
        self.assertEqual(self.call("exit")["error"]["code"], "adapter_error")
        self.assertTrue(self.call("start")["ok"])
        self.assertEqual(self.door_bodies, [])
        self.process.send_signal(signal.SIGTERM)
        self.assertEqual(self.process.wait(TIMEOUT), 0)
        self.assertEqual(self.door_bodies, [{"keys": ["stopped"]}])

    def test_a_thread_uses_the_blocking_ctx(self):
        self.serve_hosted("""
            import asyncio
            @module.method("x")
            async def x(_, ctx):
                return await asyncio.to_thread(ctx.blocking.wake, ["a"])
        """)
        self.assertEqual(self.call("x")["result"], 1)
