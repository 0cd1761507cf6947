"""Run these with `python3 -m unittest` or `pytest`."""

import unittest

from lf_kit import Error
from lf_kit.testing import TestModule
from module import module


class NotesTest(unittest.TestCase):
    def test_a_note_is_stored_and_listed_from_the_root(self) -> None:
        notes = TestModule(module)
        fields = {"Title": "Hello"}

        created = notes.call("createRecord", {"recordType": "Note", "fields": fields})

        self.assertEqual(notes.kv[f"note/{created['externalId']}"], fields)
        [listed] = notes.call("getRelated", {"fieldId": "Note"})
        title = {"position": listed["position"], "fieldId": "Title"}
        self.assertEqual(notes.call("getFieldValue", title), "Hello")

    def test_an_update_keeps_the_fields_that_it_does_not_name(self) -> None:
        notes = TestModule(module, kv={"note/1": {"Title": "Hello"}})
        update = {"recordType": "Note", "externalId": "1", "fields": {"Body": "World"}}

        updated = notes.call("updateRecord", update)

        self.assertEqual(updated["data"], {"Title": "Hello", "Body": "World"})

    def test_an_unknown_field_is_refused_and_nothing_is_stored(self) -> None:
        notes = TestModule(module)

        with self.assertRaisesRegex(Error, "bad_request: .*fields.Colour"):
            notes.call("createRecord", {"recordType": "Note", "fields": {"Colour": "red"}})

        self.assertEqual(notes.kv, {})
