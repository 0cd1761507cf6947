"""Run these with `python3 -m unittest` or `pytest`."""

import unittest

from lf_kit import Error
from lf_kit.testing import TestModule
from module import module


class GreetTest(unittest.TestCase):
    def test_it_greets_by_name(self) -> None:
        plugins = TestModule(module)

        output = plugins.call("invokePlugin", {"name": "greet", "config": {"name": "world"}})

        self.assertEqual(output["text"], "Hello, world!")

    def test_the_name_is_required(self) -> None:
        plugins = TestModule(module)

        with self.assertRaisesRegex(Error, "bad_request"):
            plugins.call("invokePlugin", {"name": "greet"})
