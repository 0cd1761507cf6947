"""Checked by `mypy --strict`, and never run. Each `ignore` marks a mistake that must be caught."""

import threading
from pathlib import Path

from lf_client import AsyncClient, Client, FileRef, Receipt, verify


def blocking(lf: Client) -> list[str | None]:
    crm = lf.module("crm", using="alice", timeout="5s")
    id: str = crm.write("Company", {"Name": "Vireo"}, match=["Name"])["record"]["externalId"]
    count: int = crm.kv.update("count", lambda old: int(old) + 1, default=0)
    ref: FileRef = lf.files.upload(Path("deck.pdf"))
    with lf.files.open(ref) as file:
        lf.files.upload(file, name="copy.pdf", size=file.size)
    lf.listens.create(module="crm", record_type="Company", concurrency=count)
    lf.listen("welcome").consume(lambda receipt: receipt["event"], stop=threading.Event())
    receipt: Receipt = verify("whsec_", {"webhook-id": id}, b"")

    crm.write("Company", {}, matches=["Name"])  # type: ignore[call-arg]
    crm.read("Company", 1)  # type: ignore[arg-type]
    crm.list("Company", limit="9")  # type: ignore[arg-type]
    lf.awaits.create(record_id=id, edge="Comments")  # type: ignore[call-arg]
    lf.action("slack.post", {}) + 1  # type: ignore[operator]
    lf.files.upload("deck.pdf")  # type: ignore[arg-type]
    receipt["payload"]  # type: ignore[typeddict-item]
    return [company["externalId"] for company in crm.list("Company")]


async def concurrent() -> list[str | None]:
    async def increment(old: int) -> int:
        return old + 1

    async with await AsyncClient.discover() as lf:
        crm = lf.module("crm")
        count: int = await crm.kv.update("count", increment, default=0)
        await lf.listen("welcome").consume(print, concurrency=count)

        await lf.listen("welcome").consume(print, stop=threading.Event())  # type: ignore[arg-type]
        crm.catalog()  # type: ignore[unused-coroutine]
        return [company["externalId"] async for company in crm.list("Company")]
