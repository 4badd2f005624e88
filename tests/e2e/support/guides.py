"""Follows a page of docs/guides in one shell, as its reader would.

A block that comes after "Save this as `NAME`:" is written to that file. In a `console` block, `$`
starts a command and indented lines continue it. The lines below a command must be among those that
it prints, whole and together, with `…` for any text. Other blocks are left to the tests.
"""

import re
import shlex
import subprocess

from .processes import wait_for
from .programs import ROOT, SANITIZER_REPORT, Run

FOLDER = ROOT / "docs" / "guides"
BLOCK = re.compile(r"(?ms)(?:Save\sthis\sas\s`(\S+)`:\n\n)?^```(\w*)\n(.*?)^```$")
COMMAND = re.compile(r"(?m)^\$ (.*\n(?: .*\n)*)((?:[^$].*\n)*)")


def read(name):
    return (FOLDER / f"{name}.md").read_text()


def block(page, start):
    """The one block that begins so, or that is saved under that name."""
    (found,) = [text for name, _, text in BLOCK.findall(page)
                if name == start or text.startswith(start)]
    return found


class Shell:
    """Live packets take time to arrive, so with `is_live` a command whose output is not yet as
    shown is run again."""

    def __init__(self, gpucap, namespace=None, is_live=False):
        self._gpucap = gpucap
        self._is_live = is_live
        self._outputs = []
        prefix = namespace.prefix if namespace else ()
        self._run = Run(gpucap, [*prefix, "bash", "-o", "pipefail"], stdin=subprocess.PIPE)
        gpucap.cleanup.callback(self._report)

    def _report(self):
        for command, path in dict(self._outputs).items():
            print(f"$ {command}{path.read_text(errors='replace')}")
        for _, path in self._outputs:
            assert not SANITIZER_REPORT.search(path.read_text(errors="replace")), path

    def _type(self, command):
        """Returns the exit status, and the file of the output, which a job may go on writing."""
        path = self._gpucap.unique_path("output")
        path.touch()
        self._outputs.append((command, path))
        self._run.feed(f"{{ {command}}} </dev/null &>{shlex.quote(str(path))}; echo $?\n".encode())
        self._run.wait_while_running(lambda: self._run.stdout.count(b"\n") == len(self._outputs),
                                     f"the end of {command}")
        return int(self._run.stdout.split()[-1]), path

    def run(self, command, shown="", status=0):
        pattern = re.compile("(?m)^" + re.escape(shown).replace("…", ".*"))
        is_job = command.endswith("&\n")
        actual, path = self._type(command)

        def is_as_shown():
            nonlocal actual, path
            if pattern.search(path.read_text()):
                return True
            assert self._is_live, f"{command}prints\n{path.read_text()}and not\n{shown}"
            if not is_job:
                actual, path = self._type(command)

        wait_for(is_as_shown, f"{command}to print\n{shown}")
        assert actual == status, f"{command}exits with {actual}:\n{path.read_text()}"

    def follow(self, page, failing=None):
        """The command that has the text `failing` must exit with 1, and every other with 0."""
        for name, language, text in BLOCK.findall(page):
            if name:
                self.run(f"printf %s {shlex.quote(text)} >{name}\n")
            elif language == "console":
                assert text.startswith("$ "), text
                for command, shown in COMMAND.findall(text):
                    self.run(command, shown, int(bool(failing) and failing in command))
        return self
