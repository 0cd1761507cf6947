"""Loading, handlers and exit: the behaviour that only the Python kit has."""

import sys

from harness import HEAD, KIT, ModuleTest


class Process(ModuleTest):
    def test_the_kit_shadows_no_sibling(self):
        names = [path.stem for path in KIT.glob("[a-z]*.py")]
        for name in names:
            (self.folder / f"{name}.py").write_text("MINE = True")
        self.serve(f"module.method('x')(lambda *_: [__import__(name).MINE for name in {names}])")
        self.assertEqual(self.call("x")["result"], [True] * len(names))

    def test_a_sibling_imports_the_running_module(self):
        (self.folder / "more.py").write_text(
            "from m import module\nmodule.method('x')(lambda *_: 1)"
        )
        self.serve("import more\nif __name__ == '__main__': module.run()")
        self.assertEqual(self.call("x")["result"], 1)

    def test_a_module_may_be_named_like_one_in_the_standard_library(self):
        self.serve("import calendar\nmodule.method('x')(lambda *_: calendar.SUNDAY)", "calendar.py")
        self.assertEqual(self.call("x")["result"], 6)

    def test_the_standard_library_wins_over_the_working_directory(self):
        (self.folder / "email.py").write_text(HEAD + "module.method('x')(lambda *_: 1)")
        self.start([sys.executable, "-m", "lf_kit", "email.py"], PYTHONPATH="private")
        self.connect()
        self.assertEqual(self.call("x")["result"], 1)

    def test_async_handlers_and_plugins_are_awaited(self):
        self.serve("""
            import asyncio
            module = Module("m", package="@m/m")
            @module.method("x")
            @module.plugin("p")
            async def x(params, ctx):
                return await asyncio.sleep(0, params)
        """)
        self.assertEqual(self.call("x", [1])["result"], [1])
        answer = self.call("invokePlugin", {"name": "p", "config": {"text": "a"}})
        self.assertEqual(answer["result"], {"text": "a"})

    def test_what_is_not_json_fails_only_its_call(self):
        self.serve("""
            import sys
            module.method("float")(lambda text, _: float(text))
            module.method("set")(lambda *_: {1})
            module.method("exit")(lambda *_: sys.exit(3))
            @module.method("data")
            def data(text, ctx):
                raise Error("own", "own", data=float(text))
        """)
        for call in [("float", "nan"), ("float", "inf"), ("data", "nan"), ("set",), ("exit",)]:
            self.assertEqual(self.call(*call)["error"]["code"], "adapter_error", call)
        self.assertEqual(self.post('{"method": "float", "params": NaN}')[0], 400)
        self.assertEqual(self.post("[" * 1_000_000)[0], 400)
        self.assertEqual(self.call("float", "1.5")["result"], 1.5)

    def test_a_chunked_body_is_read_and_its_connection_kept(self):
        self.serve("module.method('x')(lambda params, _: params)")
        chunks = [b'{"method": "x", ', b'"params": "\\ud83d \xc3', b'\xa9"}']
        self.assertEqual(self.post(iter(chunks)), (200, {"ok": True, "result": "\ud83d é"}))
        self.assertIsNotNone(self.connection.sock)
        self.assertEqual(self.call("x", 1)["result"], 1)

    def test_a_stop_runs_exit_hooks_and_waits_for_no_stray_thread(self):
        self.serve("""
            import atexit, threading
            atexit.register(print, "bye")
            threading.Thread(target=threading.Event().wait).start()
        """)
        self.process.terminate()
        self.assertEqual(self.process.wait(30), 0)
        self.assertEqual(self.process.stdout.read(), "bye\n")

    def test_a_mistaken_file_is_refused_with_advice(self):
        for source, advice in [
            ("", "defines no module"),
            (HEAD + "other = Module('n')", "defines the modules module, other"),
            (HEAD + "module = Module('m', limit=[])", "limit: no such declaration"),
            (HEAD + "module = Module('m', settings=['a'])", "settings[0]: expected an object"),
            (HEAD + "@module.method\ndef x(): ...", "each method needs its name"),
            (HEAD + "module.action('a')(print)\n" * 2, 'the action "a" already has a handler'),
        ]:
            with self.subTest(advice):
                self.spawn(source)
                self.assertEqual(self.process.wait(30), 1)
                self.assertIn(advice, self.process.stderr.read())
