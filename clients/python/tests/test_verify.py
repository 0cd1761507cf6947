"""Holds `verify` equal to the reference library of Standard Webhooks."""

import base64
import os
import unittest
from datetime import datetime, timezone
from email.message import Message
from unittest.mock import patch

from standardwebhooks import Webhook

from lf_client import SetupError, SignatureError, verify

NOW = 1_800_000_000
BODY = '{"id": "evt_é"}'


def new_key(length=32):
    return "whsec_" + base64.b64encode(os.urandom(length)).decode()


def signed(key):
    signature = Webhook(key).sign("evt_1", datetime.fromtimestamp(NOW, timezone.utc), BODY)
    return {"Webhook-Id": "evt_1", "Webhook-Timestamp": str(NOW), "Webhook-Signature": signature}


class Verify(unittest.TestCase):
    def setUp(self):
        clock = patch("time.time", return_value=NOW)
        self.time = clock.start()
        self.addCleanup(clock.stop)

    def test_keys_of_any_length_verify(self):
        for key in map(new_key, range(24, 65)):
            for spelling in key, key.removeprefix("whsec_"), key.rstrip("=") + "\n":
                self.assertEqual(verify(spelling, signed(key), BODY), {"id": "evt_é"})

    def test_one_of_several_signatures_is_enough(self):
        key, headers = new_key(), Message()
        headers["webhook-signature"] = signed(new_key())["Webhook-Signature"] + " v1a,é"
        for name, value in signed(key).items():
            headers[name] = value
        self.assertEqual(verify(key, headers, BODY.encode()), {"id": "evt_é"})

    def test_a_changed_or_stale_post_is_refused(self):
        key = new_key()
        for change, body, now in [
            ({}, BODY + " ", NOW),
            ({}, BODY, NOW + 301),
            ({}, BODY, NOW - 301),
            ({"Webhook-Id": "evt_2"}, BODY, NOW),
            ({"Webhook-Timestamp": str(NOW + 1)}, BODY, NOW),
            ({"Webhook-Timestamp": "nan"}, BODY, NOW),
            ({"Webhook-Signature": ""}, BODY, NOW),
            (signed(new_key()), BODY, NOW),
        ]:
            self.time.return_value = now
            with self.subTest(change=change, now=now), self.assertRaises(SignatureError):
                verify(key, signed(key) | change, body)

    def test_a_key_that_is_none_is_a_mistake_of_setup(self):
        for key in None, "", "whsec_", "whsec_A", "not base64":
            with self.subTest(key=key), self.assertRaises(SetupError):
                verify(key, signed(new_key()), BODY)
