"""Answers that a proxy in front of the host may give."""

import unittest

from harness import Server

from lf_client import Client, CutError, LostError

OK = b"HTTP/1.1 200 OK\r\n"
BODY = b'{"ok":true,"result":7}'
PLAIN = OK + b"Content-Length: 22\r\n\r\n" + BODY
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
CHUNKS = b"A;note=1\r\n%b\r\nc\r\n%b\r\n0\r\nTrailer: 1\r\n\r\n" % (BODY[:10], BODY[10:])


class Answers(unittest.TestCase):
    def client(self, *answers, path=""):
        self.server = Server(self, *answers)
        client = Client(self.server.url + path, "token")
        self.addCleanup(client.close)
        return client

    def test_each_framing_is_read_on_one_connection(self):
        def bytewise(peer):
            for byte in CHUNKED + CHUNKS:
                peer.sendall(bytes([byte]))

        hinted = b"HTTP/1.1 103 Early Hints\r\nLink: </>\r\n\r\n" + PLAIN
        answers = [PLAIN, CHUNKED + CHUNKS, bytewise, hinted, OK + b"\r\n" + BODY]
        module = self.client(*answers).module("crm")
        self.assertEqual([module.call("echo") for _ in answers], [7] * len(answers))

    def test_a_broken_answer_leaves_the_outcome_unknown(self):
        for answer in [
            b"",
            b"SSH-2.0\r\n\r\n",
            b"x" * 70_000,
            OK + b"Content-Length: -22\r\n\r\n" + BODY,
            OK + b"Content-Length: 2\r\n\r\n{}",
            CHUNKED + b"16\r\n" + BODY + b"\r\n",
            CHUNKED + b"15\r\n" + BODY + b"\r\n0\r\n\r\n",
            CHUNKED + b"size\r\n",
        ]:
            with self.subTest(answer=answer[:80]), self.assertRaises(LostError):
                self.client(answer).module("crm").call("echo")

    def test_a_pooled_connection_that_takes_a_request_and_closes_is_not_retried(self):
        module = self.client(PLAIN, b"").module("crm")
        module.call("echo")
        with self.assertRaises(LostError):
            module.call("echo")

    def test_a_cut_file_fails_every_read(self):
        with self.client(CHUNKED + b"1\r\nx\r\n").files.open({}) as file:
            for _ in range(2):
                with self.assertRaises(CutError):
                    file.read()

    def test_names_stay_in_their_place_below_the_prefix(self):
        self.client(PLAIN, path="/lf/").module("../a b", using="x&y\r\n").call("echo")
        line = b"POST /lf/v1/modules/%2E%2E%2Fa%20b?using=x%26y%0D%0A HTTP/1.1"
        self.assertEqual(self.server.requests[0].splitlines()[0], line)
