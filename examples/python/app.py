"""Gives each new company in the CRM the address of its page."""

import asyncio
import signal
from functools import partial

from lf_client import AsyncClient
from lf_types import AcmeCrmCompanyUpdate, AsyncTypedClient, WelcomeReceipt, typed


async def welcome(lf: AsyncTypedClient, receipt: WelcomeReceipt) -> None:
    """A receipt may come twice, so this does only what is safe to repeat."""
    event = receipt["event"]
    external_id, name = event.get("externalId"), event["payload"].get("Name")
    if not external_id or not name:
        raise ValueError("the event names no company")
    slug = await lf.module("text").plugin("slugify", {"text": name})
    update = AcmeCrmCompanyUpdate(
        recordType="Company",
        externalId=external_id,
        fields={"Description": f"See /companies/{slug.get('text')}"},
    )
    await lf.module("acme_crm").call("updateRecord", update)
    print(f"welcomed {name}")


async def main() -> None:
    async with typed(await AsyncClient.discover()) as lf:
        # With `match`, a second start finds this record and makes no other.
        crm = lf.module("acme_crm")
        written = await crm.write("Company", {"Name": "Vireo Robotics"}, match=["Name"])
        print(written["outcome"], written["record"]["externalId"])

        # `lf down` sends SIGTERM. The loop then returns once its handlers are done.
        stop = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        print("waiting for companies")
        await lf.listen("welcome").consume(partial(welcome, lf), stop=stop, concurrency=4)
        print("stopped")


asyncio.run(main())
