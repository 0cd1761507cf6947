"""What is particular to Python, against a real host. clients/cases has what all clients share."""

import asyncio
import io
import itertools
import json
import os
import pickle
import shutil
import signal
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

from harness import TIMEOUT, Host

from lf_client import AsyncClient, CallError, Client, CutError, RefusedError, UnreachableError


def await_on(company):
    return {"module": "acme_crm", "record_id": company["record"]["externalId"], "edge": "Comments"}


class Blocking(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.host = Host(cls)

    def setUp(self):
        self.lf = Client.for_project(self.host.folder)
        self.addCleanup(self.lf.close)
        self.crm = self.lf.module("acme_crm", timeout=timedelta(minutes=1))
        self.welcome = self.lf.listen("welcome")
        self.welcome.ack(self.welcome.claim())

    def slug(self, text):
        return self.lf.module("text").plugin("slugify", {"text": text})["text"]

    def test_threads_share_a_client(self):
        def work(number):
            self.crm.kv.update("shared", lambda count: count + 1, default=0)
            return self.slug(f"N {number}")

        with ThreadPoolExecutor(8) as pool:
            self.assertEqual(list(pool.map(work, range(64))), [f"n-{n}" for n in range(64)])
        self.assertEqual(self.crm.kv.get("shared"), 64)

    def test_a_forked_child_makes_connections_of_its_own(self):
        self.slug("pooled")
        child = os.fork()
        name = "parent" if child else "child"
        is_right = False
        try:
            is_right = all(self.slug(name) == name for _ in range(200))
        finally:
            if not child:
                os._exit(0 if is_right else 1)
        self.assertEqual((is_right, os.waitpid(child, 0)[1]), (True, 0))

    def test_a_discovered_client_follows_a_restart(self):
        self.slug("before")
        self.host.lf("down")
        self.host.lf("up", "-d")
        self.assertEqual(self.slug("after"), "after")

    def test_numbers_keep_every_digit(self):
        self.crm.kv.set("sum", {"total": Decimal("12345678901234567.89"), "count": 0})
        self.crm.kv.update("sum", lambda old: old | {"count": 1})
        self.assertEqual(str(self.crm.kv.get("sum")), "{'total': 12345678901234567.89, 'count': 1}")

    def test_a_path_is_uploaded_and_read_as_a_binary_file(self):
        path, content = self.host.folder / "é notes.txt", b"first\n" + os.urandom(1 << 20)
        path.write_bytes(content)
        ref = self.lf.files.upload(path)
        self.assertEqual((ref["name"], ref["contentType"]), ("é notes.txt", "text/plain"))
        with self.lf.files.open(ref) as file:
            copy = io.BytesIO()
            copy.write(file.readline())
            shutil.copyfileobj(file, copy)
        self.assertEqual(copy.getvalue(), content)

    def test_a_bad_source_stores_nothing(self):
        before = list(self.lf.files.list())
        for error, source, size in [
            (TypeError, "notes.txt", None),
            (TypeError, io.StringIO("text"), None),
            (FileNotFoundError, self.host.folder / "missing", None),
            (ValueError, io.BytesIO(b"long"), 3),
            (ValueError, io.BytesIO(b"long"), 0),
            (ValueError, [b"short"], 6),
            (RefusedError, itertools.repeat(b"endless" * 1000), None),
        ]:
            with self.subTest(source=source, size=size), self.assertRaises(error):
                self.lf.files.upload(source, name="bad", size=size)
        self.assertEqual(list(self.lf.files.list()), before)

    def test_a_lone_handler_runs_on_the_calling_thread(self):
        self.crm.write("Company", {"Name": "Lone"})
        stop, threads = threading.Event(), []

        def handle(receipt):
            threads.append(threading.current_thread())
            stop.set()

        self.welcome.consume(handle, stop=stop)
        self.assertEqual(threads, [threading.current_thread()])

    def test_ctrl_c_lets_handlers_on_other_threads_finish(self):
        self.crm.write("Company", {"Name": "Interrupted"})
        interrupted, handled = threading.Event(), []

        def interrupt(*_):
            interrupted.set()
            raise KeyboardInterrupt

        def handle(receipt):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            interrupted.wait(TIMEOUT)
            self.slug("still connected")
            handled.append(receipt)

        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt))
        with self.assertRaises(KeyboardInterrupt):
            self.welcome.consume(handle, concurrency=2)
        self.assertEqual((len(handled), self.welcome.ack(handled)), (1, 0))

    def test_an_async_handler_is_refused(self):
        with self.assertRaisesRegex(TypeError, "AsyncClient"):
            self.welcome.consume(asyncio.sleep)

    def test_a_wait_times_out_and_its_await_goes_on(self):
        pending = self.lf.awaits.create(**await_on(self.crm.write("Company", {"Name": "Quiet"})))
        with self.assertRaises(TimeoutError):
            self.lf.awaits.wait(pending["id"], timeout=0.05)
        self.assertEqual(self.lf.awaits.cancel(pending["id"])["status"], "cancelled")
        self.assertEqual(self.lf.awaits.wait(pending["id"], timeout=TIMEOUT)["status"], "cancelled")

    def test_an_error_can_be_pickled(self):
        with self.assertRaises(CallError) as raised:
            self.crm.call("noSuchMethod")
        copy = pickle.loads(pickle.dumps(raised.exception))
        self.assertEqual((str(copy), copy.not_sent), (str(raised.exception), True))
        self.assertRegex(copy.call_id, "^call_[0-9a-f]{16}$")


class Https(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Host(cls, tls=True).folder
        cls.port = json.loads((folder / ".lf/host.json").read_text())["url"].rpartition(":")[2]
        cls.token, cls.ca = (folder / ".lf/api-token").read_text(), folder / "cert.pem"

    def test_nothing_is_sent_without_a_trusted_certificate_for_the_name(self):
        for name, ca in ("localhost", None), ("127.0.0.1", self.ca):
            with self.subTest(name), self.assertRaisesRegex(UnreachableError, "certificate"):
                Client(f"https://{name}:{self.port}", self.token, ca=ca).connections.list()

    def test_a_refusal_is_read_while_an_upload_goes_on(self):
        with Client(f"https://localhost:{self.port}", self.token, ca=self.ca) as lf:
            for size in None, 1 << 40:
                with self.subTest(size), self.assertRaises(RefusedError) as raised:
                    lf.files.upload(itertools.repeat(bytes(1 << 20)), name="endless", size=size)
                self.assertEqual(raised.exception.status, 413)
            self.assertEqual(list(lf.files.list()), [])


class Async(unittest.IsolatedAsyncioTestCase):
    @classmethod
    def setUpClass(cls):
        cls.host = Host(cls)
        # Each test has a loop of its own, and they share this client.
        cls.lf = asyncio.run(AsyncClient.for_project(cls.host.folder))
        cls.crm, cls.welcome = cls.lf.module("acme_crm"), cls.lf.listen("welcome")

    async def asyncSetUp(self):
        await self.welcome.ack(await self.welcome.claim())

    async def test_many_requests_wait_at_once_on_no_thread(self):
        pending = await self.lf.awaits.create(
            **await_on(await self.crm.write("Company", {"Name": "Busy"}))
        )
        threads = set(threading.enumerate())
        waits = asyncio.gather(*[self.lf.awaits.wait(pending["id"]) for _ in range(100)])
        await self.crm.catalog()
        await self.lf.awaits.cancel(pending["id"])
        self.assertEqual({found["status"] for found in await waits}, {"cancelled"})
        self.assertLessEqual(set(threading.enumerate()), threads)

    async def test_a_cancelled_request_leaves_no_answer_for_the_next(self):
        await self.crm.kv.set("key", "value")
        call = asyncio.create_task(self.crm.catalog())
        await asyncio.sleep(0)
        call.cancel()
        await asyncio.wait([call])
        self.assertTrue(call.cancelled())
        self.assertEqual(await self.crm.kv.get("key"), "value")

    async def test_a_cancelled_consumer_lets_its_handler_finish(self):
        await self.crm.write("Company", {"Name": "Cancelled"})
        handled, tasks = [], asyncio.all_tasks()

        async def handle(receipt):
            consumer.cancel()
            await self.crm.catalog()
            handled.append(receipt)

        consumer = asyncio.create_task(self.welcome.consume(handle, concurrency=2))
        with self.assertRaises(asyncio.CancelledError):
            await consumer
        self.assertEqual((len(handled), await self.welcome.ack(handled)), (1, 0))
        self.assertEqual(asyncio.all_tasks(), tasks)

    async def test_a_download_is_the_source_of_an_upload(self):
        content = os.urandom(1 << 20)
        ref = await self.lf.files.upload(io.BytesIO(content), name="first")
        async with await self.lf.files.open(ref) as file:
            copy = await self.lf.files.upload(file, name="second", size=file.size)
        async with await self.lf.files.open(copy) as file:
            self.assertEqual(await file.read(1) + await file.read(), content)

    async def test_a_cancelled_read_does_not_pass_for_the_end(self):
        ref = await self.lf.files.upload(bytes(1 << 20), name="zeros")
        async with await self.lf.files.open(ref) as file:
            reading = asyncio.create_task(file.read())
            await asyncio.sleep(0)
            reading.cancel()
            await asyncio.wait([reading])
            with self.assertRaises(CutError):
                await file.read()
