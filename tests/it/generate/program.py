"""Each line that ends in `wrong` must fail mypy, and no other line may."""

import asyncio

from lf_client import AsyncClient, Client, Position
from lf_types import (
    AllReceipt,
    AsyncTypedClient,
    LinesReceipt,
    ShopOrderInput2,
    T2TriggeredReceipt,
    WelcomeReceipt,
    typed,
)

lf = typed(Client.discover())
crm, shop, text = lf.module("acme_crm"), lf.module("shop"), lf.module("text", timeout=30)

record = crm.write("Company", {"Name": "Vireo", "Description": None}, match=["Name"])["record"]
key = record["externalId"]
crm.call("updateRecord", {"recordType": "Company", "externalId": key, "fields": {"Deck": None}})
company = crm.read("Company", key)
assert company
name: str = company["Name"]
words: float = text.plugin("wordCount", {"text": "a b"})["data"]["value"]
made = lf.action("acme_crm.add_comment", {"company": key, "text": "Hi"})
assert made["status"] == "success"
comment: str = made["output"]["id"]


async def main() -> None:
    async with typed(await AsyncClient.discover()) as lf:
        crm = lf.module("acme_crm")
        async for company in crm.list("Company"):
            async for found in crm.related(company["position"], "Comments"):
                [receipt] = await lf.listen("welcome").claim(wait=30)
                await lf.listen("welcome").ack([receipt])
                payload = receipt["event"]["payload"]
                print(name, words, comment, found["fields"]["Text"], payload["Name"])


asyncio.run(main())


def on_line(receipt: LinesReceipt) -> float:
    receipt["arrival"]["landing"]["fields"]["Title"]  # wrong
    return receipt["arrival"]["landing"]["fields"]["Count"]


def on_trigger(receipt: T2TriggeredReceipt) -> str:
    receipt["event"]["payload"]["Name"]  # wrong
    return receipt["event"]["payload"]["name"]


def on_any(receipt: AllReceipt) -> str:
    event = receipt["event"]
    return event["payload"]["Title"] if event["eventType"] == "order.paid" else ""


def on_company(receipt: WelcomeReceipt) -> None:
    receipt["event"]["payload"]["Nmae"]  # wrong


def never_run(position: Position) -> None:
    order = ShopOrderInput2(Title="Tea", Tags=['it\'s "paid"'])
    shop.write("Order", order, listen="lines")
    shop.write("Order", {"Title": "a", "Größe 📦": 1, "class": [], 'say "hi"\n\\ ${x} */': "now"})
    shop.write("Place", {"Any": 1}, match=["Any"])
    shop.read("会社", "1")
    shop.plugin("ping")
    shop.plugin("class", {"from": 1, "any": []})
    shop.call("listEntryPoints")
    lf.listen("customers").consume(lambda receipt: receipt["event"]["payload"].any)
    shop.kv.get("key")
    lf.action("till.open")
    lf.action("till.ring", {"items": {"a": {"count": 1, "parts": []}}, "custom": {"b": 1}}, run="r")
    lf.listen("lines").consume(on_line, concurrency=2)

    lf.module("acme_cmr")  # wrong
    lf.listen("welcom")  # wrong
    lf.listen("welcome").consume(on_line)  # wrong
    crm.read("Compnay", "1")  # wrong
    crm.list("Comment")  # wrong
    crm.related(position, "Coments")  # wrong
    crm.write("Compnay", {"Name": "a"})  # wrong
    crm.write("Company", {"Name": "a", "Descripton": "b"})  # wrong
    crm.write("Company", {"Description": "b"})  # wrong
    crm.write("Company", {"Name": 7})  # wrong
    crm.write("Company", {"Text": "of a comment"})  # wrong
    crm.write("Company", {"Name": "a"}, match=["Nmae"])  # wrong
    crm.call("createRecord", {"recordType": "Company", "fields": {"Nmae": "a"}})  # wrong
    crm.call("creatRecord", {})  # wrong
    crm.plugin("slugify", {"text": "a"})  # wrong
    shop.call("deleteRecord", {"recordType": "Order", "externalId": key})  # wrong
    shop.write("Line", {"Count": 1})  # wrong
    shop.write("Order", {"Title": "a", "Id": "read-only"})  # wrong
    shop.write("Order", {"Title": "a", "Tags": ["old"]})  # wrong
    shop.plugin("ping", {"loud": True})  # wrong
    text.plugin("slugfy", {"text": "a"})  # wrong
    text.plugin("slugify")  # wrong
    text.plugin("slugify", {"text": 1})  # wrong
    text.plugin("text-file", {"text": "a", "asci": True})  # wrong
    lf.action("acme_crm.add_coment", {"company": "a", "text": "b"})  # wrong
    lf.action("acme_crm.add_comment", {"company": "a"})  # wrong
    lf.action("till.ring", {"items": {"a": {"count": "1"}}})  # wrong
    lf.action("till.ring", {"items": {}, "pay": "cheque"})  # wrong
    record["data"]["Nmae"]  # wrong
    text.plugin("wordCount", {"text": "a"})["data"]["value"].strip()  # wrong
    if (outcome := lf.action("till.ring", {"items": {}}))["status"] == "success":
        outcome["output"]["totl"]  # wrong


async def never_awaited(client: AsyncTypedClient) -> None:
    async with client as lf:
        await lf.listen("lines").consume(on_line)
        await lf.module("acme_crm").write("Company", {"Nmae": "a"})  # wrong
        await lf.action("till.rung")  # wrong
