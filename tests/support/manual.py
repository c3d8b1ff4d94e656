"""Follows a page of the manual as a reader would, in a copy of the folder examples/.

| The page has | The reader |
|---|---|
| a block after "as `NAME`:" | saves the block under that name |
| a YAML block after "to `NAME`:" | adds the block's keys to that file |
| an `sh` block | runs each command, which must exit with 0, or with N after `# exits with N` |
| a `python` block | runs it, with the names that earlier blocks made |
| a `text` block | finds each line in what the block before printed; `...` stands for any text |
| a block after `<!-- not run: why -->` | passes over it |
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

import yaml

from fairgauge.service.http.server import open_service
from support.ports import free_port
from support.project import run
from support.servers import eventually, program

ROOT = Path(__file__).parents[2]
_FENCED = re.compile(r"^( *)```(\w+)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
_FILE_NAMED = re.compile(r"\b(as|to)\s+`([\w./-]+)`:$")
_NOT_RUN = re.compile(r"<!-- not run: .+ -->$")


class Block(NamedTuple):
    """A fenced block of a page, with all the page's text before it."""

    language: str
    code: str
    text_before: str


def blocks(text):
    return [
        Block(language, re.sub(rf"(?m)^{indent}", "", code), text[: match.start()].rstrip())
        for match in _FENCED.finditer(text)
        for indent, language, code in [match.groups()]
    ]


def assert_shown(shown, printed):
    """Each line that a page shows was printed, in that order, however the lines were wrapped."""
    rest = " ".join(printed.split())
    for piece in re.split(r"\.\.\.|\n", shown):
        words = " ".join(piece.split())
        assert words in rest, f"the page shows {words!r}, but the output is:\n{printed}"
        rest = rest[rest.index(words) + len(words) :]


class Reader:
    """`stand_ins` maps text on the page, such as an address, to the test's replacement for it.
    `programs` maps a program's name to a function that takes its arguments and gives its output.
    """

    def __init__(self, folder, stand_ins=None, programs=None):
        self.folder, self.names, self.steps_run = folder, {}, []
        self._stand_ins = {"127.0.0.1:8470": f"127.0.0.1:{free_port()}", **(stand_ins or {})}
        self._programs = programs or {}
        self._background = contextlib.ExitStack()
        self._printed, self._ask_again, self._is_serving = "", None, False
        shutil.copytree(ROOT / "examples", folder, ignore=_left_by_readers, dirs_exist_ok=True)
        config = folder / "fairgauge.yaml"
        config.write_text(self._with_stand_ins(config.read_text()))

    def follow(self, page, until=lambda: True):
        """Do all that the page says, and check that it opens with an example that ran.

        Any service that the page started goes on `until` something holds.
        """
        text = self._with_stand_ins((ROOT / page).read_text())
        with contextlib.chdir(self.folder), self._background:
            for block in blocks(text):
                if not _NOT_RUN.search(block.text_before):
                    self._follow_block(block)
            eventually(until)
        assert self.steps_run, f"{page} has no example that runs"
        first = blocks(text)[0].text_before
        assert len(first.splitlines()) > 2, f"{page} does not first say what it is for"
        assert "\n## " not in first, f"{page} does not open with an example"
        return self

    def _with_stand_ins(self, text):
        for written, replacement in self._stand_ins.items():
            text = text.replace(written, replacement)
        return text

    def _follow_block(self, block):
        if named := _FILE_NAMED.search(block.text_before):
            self._save(block.code, Path(named[2]), adds=named[1] == "to")
        elif block.language == "sh":
            self._printed = ""
            for line in block.code.replace("\\\n", "").splitlines():
                self._run_line(line)
        elif block.language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(block.code, self.names)
            self._printed, self._ask_again = printed.getvalue(), None
            self.steps_run.append("python")
        elif block.language == "text":
            self._check_output(block.code)

    def _save(self, code, path, adds):
        if adds:
            code = yaml.safe_dump(yaml.safe_load(path.read_text()) | yaml.safe_load(code))
        path.write_text(code)

    def _run_line(self, line):
        command = shlex.split(line, comments=True)
        self.steps_run.append(" ".join(command[:2]))
        if command[:2] == ["fairgauge", "serve"]:
            self._serve()
            return
        stated = re.search(r"# exits with (\d)", line)
        status = int(stated[1]) if stated else 0
        earlier = self._printed
        self._printed += self._run_command(command, status)
        # The service works in the background, so a reader who only looks may have to look again.
        only_looks = command[0] == "curl" and not any("--data" in word for word in command)
        only_looks |= command[:2] == ["fairgauge", "status"]
        self._ask_again = None
        if self._is_serving and only_looks:
            self._ask_again = lambda: earlier + self._run_command(command, status)

    def _run_command(self, command, expected_status):
        name, *arguments = command
        if name in self._programs:
            return self._programs[name](*arguments)
        if name == "fairgauge":
            status, out, err = run(*arguments)
        else:
            path = sys.executable if name == "python" else program(name)
            environment = os.environ | {"no_proxy": "127.0.0.1"}
            ended = subprocess.run(
                [path, *arguments], env=environment, capture_output=True, text=True, check=False
            )
            status, out, err = ended.returncode, ended.stdout, ended.stderr
        assert status == expected_status, f"{shlex.join(command)}:\n{out}{err}"
        return out

    def _check_output(self, shown):
        if self._ask_again:
            eventually(lambda: assert_shown(shown, self._ask_again()) or True)
        else:
            assert_shown(shown, self._printed)

    def _serve(self):
        """Start the service in a thread, which is seconds quicker than a process."""
        service = self._background.enter_context(open_service(self.folder / "fairgauge.yaml"))
        thread = threading.Thread(target=service.run)
        thread.start()
        self._background.callback(thread.join)
        self._background.callback(service.stop)
        self._is_serving = True


def _left_by_readers(folder, names):
    """What someone who followed the manual in this clone may have left in examples/."""
    shipped = {"decisions.csv", "fairgauge.yaml", "rules", "hiring.yaml"}
    return set(names) - shipped
