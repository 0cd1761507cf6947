"""Performs the operations of the shared cases. clients/cases/README.md describes them.

With the argument `async`, it uses `AsyncClient` on one loop. With `sync`, it uses `Client`, and
performs each operation on a thread of its own.
"""

import asyncio
import hashlib
import inspect
import os
import re
import sys
import threading
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

sys.path.insert(0, str(Path(__file__).parents[1]))

from lf_client import UNSET, AsyncClient, Client, LfError, _json, verify

IS_ASYNC = sys.argv[1] == "async"
CLIENT = AsyncClient if IS_ASYNC else Client
ERROR_KEYS = ["notSent", "outcomeUnknown", "code", "status", "retryable", "retryAfter", "data"]

the = SimpleNamespace(lf=None, file=None, stop=None, handlers={})
printing = threading.Lock()


class Arguments(dict):
    """Gives `None` for an argument that is absent."""

    def __getattr__(self, name):
        return self.get(name)

    def in_seconds(self, *names):
        return {name: self[f"{name}Ms"] / 1000 for name in names if f"{name}Ms" in self}

    def only(self, *names):
        return {name: self[name] for name in names if name in self}


def emit(line):
    with printing:
        sys.stdout.buffer.write(_json.encode(line) + b"\n")
        sys.stdout.buffer.flush()


def snake(name):
    return re.sub("[A-Z]", lambda letter: "_" + letter[0].lower(), name)


def keywords(members):
    """A number in `timeout` or `every` is Node's milliseconds."""
    return {
        snake(name): value / 1000 if name in ("timeout", "every") and type(value) is int else value
        for name, value in (members or {}).items()
    }


def module(a):
    return the.lf.module(a.module, using=a.using, run=a.run, **a.in_seconds("timeout"))


def listen(a):
    return the.lf.listen(a.listen)


async def done(returned):
    assert inspect.isawaitable(returned) == IS_ASYNC
    return await returned if IS_ASYNC else returned


async def each(items):
    if IS_ASYNC:
        async for item in items:
            yield item
    else:
        for item in items:
            yield item


async def connect(a):
    the.lf = CLIENT(a.url, a.token, ca=a.ca)


async def discover(a):
    the.lf = await done(CLIENT.discover())
    return (await done(the.lf.module("text").catalog()))["module"]


async def kv_get(a):
    value = await done(module(a).kv.get(a.key, UNSET))
    return {"found": False} if value is UNSET else {"found": True, "value": value}


async def kv_update(a):
    kv, changes = module(a).kv, []

    def change(old):
        if len(changes) < len(a.rivals):
            changes.append(kv.set(a.key, a.rivals[len(changes)]))
        else:
            changes.append(None)
        old["count"] += 1
        return old

    async def change_async(old):
        new = change(old)
        if changes[-1]:
            await changes[-1]
        return new

    value = await done(kv.update(a.key, change_async if IS_ASYNC else change, {"count": 0}))
    return {"value": value, "changes": len(changes)}


async def upload(a):
    def repeated():
        yield from [a.text.encode()] * a.repeat
        if a.fail:
            raise OSError("the source failed")

    async def repeated_async():
        for chunk in repeated():
            yield chunk

    source = (repeated_async if IS_ASYNC else repeated)() if a.repeat else a.text.encode()
    options = keywords(a.only("name", "contentType", "size"))
    return await done(the.lf.files.upload(source, **options))


async def open_file(a):
    the.file = await done((module(a) if a.module else the.lf.files).open(a.ref))
    return {"contentType": the.file.content_type, "size": the.file.size}


async def read_file(a):
    content = await done(the.file.read())
    return {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}


async def consume(a):
    def begin(receipt):
        finished = the.handlers[receipt["id"]] = Future()
        emit({"handling": receipt})
        return finished

    def handle(receipt):
        finished = begin(receipt)
        return asyncio.wrap_future(finished) if IS_ASYNC else finished.result()

    the.stop = asyncio.Event() if IS_ASYNC else threading.Event()
    options = a.only("concurrency") | a.in_seconds("lease")
    await done(listen(a).consume(handle, stop=the.stop, **options))


async def stop_consuming(a):
    the.stop.set()


async def finish_handler(a):
    if a.error:
        the.handlers[a.id].set_exception(RuntimeError(a.error))
    else:
        the.handlers[a.id].set_result(None)


async def verify_post(a):
    return verify(a.key, a.headers, a.body, **a.in_seconds("tolerance"))


PROCEDURES = {
    "connect": connect,
    "discover": discover,
    "kv.get": kv_get,
    "kv.update": kv_update,
    "files.upload": upload,
    "files.open": open_file,
    "files.read": read_file,
    "consume": consume,
    "consume.stop": stop_consuming,
    "handler.finish": finish_handler,
    "verify": verify_post,
}

WALKS = {
    "list": lambda a: module(a).list(a.recordType),
    "related": lambda a: module(a).related(a.position, a.edge),
    "kv.list": lambda a: module(a).kv.list(**a.only("prefix")),
    "files.list": lambda a: the.lf.files.list(),
    "awaits.list": lambda a: the.lf.awaits.list(**keywords(a.query)),
    "listens.list": lambda a: the.lf.listens.list(**keywords(a.query)),
}

CALLS = {
    "call": lambda a: module(a).call(a.method, a.params),
    "plugin": lambda a: module(a).plugin(a.name, a.config),
    "catalog": lambda a: module(a).catalog(),
    "write": lambda a: module(a).write(**keywords(a.write)),
    "read": lambda a: module(a).read(a.recordType, a.externalId),
    "action": lambda a: the.lf.action(a.name, a.input, **keywords(a.options)),
    "kv.set": lambda a: module(a).kv.set(a.key, a.value),
    "kv.delete": lambda a: module(a).kv.delete(a.key),
    "kv.compareAndSet": lambda a: module(a).kv.compare_and_set(
        a.key, a.get("expected", UNSET), a.value
    ),
    "files.delete": lambda a: the.lf.files.delete(a.ref),
    "runs.spend": lambda a: the.lf.runs.spend(a.id),
    "runs.end": lambda a: the.lf.runs.end(a.id, result=a.result),
    "awaits.create": lambda a: the.lf.awaits.create(**keywords(a.request)),
    "awaits.get": lambda a: the.lf.awaits.get(a.id),
    "awaits.wait": lambda a: the.lf.awaits.wait(a.id),
    "awaits.cancel": lambda a: the.lf.awaits.cancel(a.id),
    "listens.create": lambda a: the.lf.listens.create(**keywords(a.definition)),
    "listen.put": lambda a: listen(a).put(**keywords(a.definition)),
    "listen.get": lambda a: listen(a).get(),
    "listen.delete": lambda a: listen(a).delete(),
    "listen.signingKey": lambda a: listen(a).signing_key(),
    "listen.claim": lambda a: listen(a).claim(**a.only("max"), **a.in_seconds("wait", "lease")),
    "listen.renew": lambda a: listen(a).renew(a.receipts, **a.in_seconds("lease")),
    "listen.ack": lambda a: listen(a).ack(a.receipts),
    "listen.nack": lambda a: listen(a).nack(a.receipts, a.error),
    "connections.add": lambda a: the.lf.connections.add(a.name, **a.connection),
    "connections.list": lambda a: the.lf.connections.list(),
    "connections.delete": lambda a: the.lf.connections.delete(a.name),
}


async def result_of(operation, a):
    if operation in PROCEDURES:
        return await PROCEDURES[operation](a)
    if operation in CALLS:
        return await done(CALLS[operation](a))
    items = []
    async for item in each(WALKS[operation](a)):
        items.append(item)
        if len(items) == a.take:
            break
    return items


async def perform(line):
    step = _json.decode(line)
    try:
        emit({"id": step["id"], "result": await result_of(step["do"], Arguments(step["with"]))})
    except Exception as error:
        kind = type(error).__name__.removesuffix("Error") if isinstance(error, LfError) else "Other"
        details = {key: getattr(error, snake(key), None) for key in ERROR_KEYS}
        message = getattr(error, "message", str(error))
        emit({"id": step["id"], "error": {"type": kind, "message": message, **details}})


async def main():
    tasks = []
    while line := await asyncio.to_thread(sys.stdin.buffer.readline):
        if IS_ASYNC:
            tasks.append(asyncio.create_task(perform(line)))
        else:
            threading.Thread(target=asyncio.run, args=[perform(line)]).start()
    os._exit(0)


asyncio.run(main())
