"""gpucapctl top, on a pseudo-terminal."""

import codecs
import contextlib
import fcntl
import html
import itertools
import math
import os
import re
import signal
import termios
import threading
import time

import pytest

from support import packets
from support.programs import ROOT
from support.service import captures
from test_ctl import HOSTILE, StandIn, encode, sample_answer

TOKEN = re.compile(r"\x1b\[([?\d;]*)([A-Za-z])|\x1b([()].|[^[()])|([^\x1b])", re.DOTALL)
UP, DOWN = "\x1bOA", "\x1bOB"


class Screen:
    """As much of a VT100 as ncurses uses."""

    def __init__(self, height, width):
        self.height, self.width = height, width
        self.cells = [self._blank() for _ in range(height)]
        self.row = self.column = self.top = 0
        self.bottom = height - 1
        self._pending = ""

    def _blank(self):
        return [" "] * self.width

    def feed(self, text):
        text, at = self._pending + text, 0
        while token := TOKEN.match(text, at):
            numbers, command, escape, character = token.groups()
            if command and "?" not in numbers:
                self._command(command, *[int(number or 0) for number in numbers.split(";")[:2]])
            elif escape == "M":
                self._step(-1, self.top, self.bottom)
            elif character:
                self._put(character)
            self.row = max(min(self.row, self.height - 1), 0)
            at = token.end()
        self._pending = text[at:]

    def _step(self, direction, edge, far_edge):
        if self.row != edge:
            self.row += direction
        else:
            del self.cells[far_edge]
            self.cells.insert(edge, self._blank())

    def _put(self, character):
        if character == "\n":
            self._step(1, self.bottom, self.top)
        elif character in "\r\b\t":
            self.column = {"\r": 0, "\b": self.column - 1, "\t": (self.column | 7) + 1}[character]
        elif character >= " ":
            if self.column >= self.width:
                self.row, self.column = min(self.row + 1, self.height - 1), 0
            self.cells[self.row][self.column] = character
            self.column += 1

    def _command(self, command, first, second=0):
        count = max(first, 1)
        if command == "H":
            self.row, self.column = count - 1, max(second, 1) - 1
        elif command in "AB":
            self.row += count if command == "B" else -count
        elif command in "CD":
            self.column += count if command == "C" else -count
        elif command == "r":
            self.top, self.bottom = count - 1, min(second, self.height) - 1
        elif command in "JK":
            for column in range(self.width):
                if column <= self.column if first == 1 else column >= self.column:
                    self.cells[self.row][column] = " "
            if command == "J":
                self.cells[self.row + 1:] = [self._blank() for _ in self.cells[self.row + 1:]]

    def __str__(self):
        return "\n".join("".join(row).rstrip() for row in self.cells)


class Top:
    def __init__(self, service, *arguments, size=(40, 100), term="vt100", locale="C.UTF-8"):
        environment = service.gpucap.environment
        environment.update(TERM=term, LC_ALL=locale)
        for name in ["LINES", "COLUMNS", "NO_COLOR"]:
            environment.pop(name, None)
        near, self.far = os.openpty()
        service.gpucap.cleanup.callback(os.close, self.far)
        self.terminal = service.gpucap.cleanup.enter_context(open(near, "r+b", buffering=0))
        os.set_blocking(near, False)
        self.output = b""
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self.resize(*size)
        self.modes_before = termios.tcgetattr(self.far)
        self.run = service.start_ctl("top", "--interval", "50ms", *arguments, stdin=self.far,
                                     stdout=self.far,
                                     preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))

    def resize(self, height, width):
        self.screen = Screen(height, width)
        fcntl.ioctl(self.far, termios.TIOCSWINSZ, bytes([height, 0, width, 0, 0, 0, 0, 0]))

    def read(self):
        while data := self.terminal.read(65536):
            self.output += data
            self.screen.feed(self._decoder.decode(data))
        return str(self.screen)

    def press(self, keys):
        self.terminal.write(keys.encode())

    def expect(self, *patterns):
        """Waits until the screen shows all of these at once. Returns the last one's match."""
        def shown():
            text = self.read()
            matches = [re.search(pattern, text, re.MULTILINE) for pattern in patterns]
            return all(matches) and matches[-1]

        with contextlib.ExitStack() as on_failure:
            on_failure.callback(lambda: print(self.screen))
            match = self.run.wait_while_running(shown, f"the screen to show {patterns}", 20)
            on_failure.pop_all()
        return match

    def finish(self, status=0):
        self.run.wait_while_running(lambda: [self.read(), self.run.process.poll()][1] is not None,
                                    "the end", 20)
        assert termios.tcgetattr(self.far) == self.modes_before
        return self.run.finish(status)


def steady_traffic(service, **changes):
    """A stand-in that receives 50,000 packets a second."""
    start = time.monotonic()
    return StandIn(service, lambda: encode(
        sample_answer(received=int((time.monotonic() - start) * 50_000), **changes)))


def test_top_follows_the_daemon_through_traffic_a_reload_and_a_restart(service, memif):
    dns = dict(name="dns", match="udp port 53", to=["hits"])
    service.start(memif, captures=captures("hits"), rules=[dns])
    top = Top(service)
    top.expect("^gpucapd running .* generation 1 ", "^ received +0 +0$")
    memif.send(packets.series(300, port=53) + packets.series(200))
    top.expect(r"^ received +\S+ +500 .*█", r"^ tap +\S+ +500 ", r"^ dns +\S+ +300 .*█",
               r"^ hits +\S+ +300 ", r"^Buffer +\d+% +of [\d.]+ MiB")

    service.reload(captures=captures("hits"), rules=[dns, dns | dict(name="again")])
    top.expect("generation 2 ", "^ again +0 +0$")
    service.stop()
    top.expect("^Waiting: gpucapd is not running", "^ received +- +500 ")
    service.launch()
    top.expect("^gpucapd running .* generation 1 ", "^ received +0 +0 ")
    top.press("q")
    assert top.finish().stderr == ""


def draw(screen):
    """The screen as SVG. Bars are rectangles, since few fonts keep them in their columns."""
    rows = str(screen).rstrip().split("\n")
    words, bars = [], []
    for y, row in enumerate(rows):
        for word in re.finditer("[^ ▁-█]+", row):
            words.append(f'<text x="{10 + 8 * word.start()}" y="{23 + 17 * y}" '
                         f'textLength="{8 * len(word[0])}">{html.escape(word[0])}</text>')
        for bar in re.finditer(r"([▁-█])\1*", row):
            height = 2 * (ord(bar[1]) - ord("▀"))
            bars.append(f"M{10 + 8 * bar.start()} {27 + 17 * y}h{8 * len(bar[0])}v-{height}"
                        f"h-{8 * len(bar[0])}z")
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{20 + 8 * screen.width}" '
        f'height="{20 + 17 * len(rows)}" font-family="monospace" font-size="13" fill="#ddd">',
        '<rect width="100%" height="100%" rx="6" fill="#1c1f24"/>',
        f'<path fill="#5fb3a1" d="{"".join(bars)}"/>', *words, "</svg>\n"])


def test_picture_in_the_manual_has_what_top_shows(service, memif):
    """GPUCAP_DRAW=1 draws it anew."""
    picture = ROOT / "docs" / "top.svg"
    drawing = bool(os.environ.get("GPUCAP_DRAW"))
    service.start(memif, captures=captures("dns", "web", snaplen=14),
                  rules=[dict(name=name, match=f"udp port {port}", to=[name])
                         for name, port in [("dns", 53), ("web", 443)]])
    top = Top(service, "--interval", "250ms", size=(26, 92))
    frames = {port: packets.series(10, port=port, size=400) for port in (9, 53, 443)}
    for step in range(1500 if drawing else 1):
        memif.flood(frames[9] * 6 + frames[53] + frames[443] * (step // 170 % 3 + 1),
                    int(12 + 8 * math.sin(step / 110)))
        time.sleep(0.01)
        top.read()
    top.expect(r"^ web +\S+ +[1-9]", "^Buffer")
    if drawing:
        picture.write_text(draw(top.screen))
    shown, drawn = (set(re.findall('<text x="(?:10|18)".*>([A-Za-z]+)<', text))
                    for text in (draw(top.screen), picture.read_text()))
    assert shown == drawn > {"received", "dns"}


def test_rates_are_counts_a_second_and_fill_the_graph(service):
    steady_traffic(service)
    top = Top(service)
    top.expect(r"^ +0\| +█{5}", r"^ +[\d.]+k\|.*█", "^ kept +0 +10$", "^ missed +- +unknown$")
    assert top.expect(r"^ received +(4[5-9]|5[0-4])\.\dk ")


def test_drops_and_problems_are_shown(service):
    answer = sample_answer(ports=dict(tap=dict(received=5, missed=4, link_up=False)),
                           rules=dict(dns=dict(packets=10, unjudged=6, set_aside=True)))
    answer["status"] |= dict(state="degraded", problems=["dns crashed"], last_reload_error="typo")
    StandIn(service, lambda: encode(answer))
    top = Top(service)
    top.expect("^gpucapd degraded", "^dns crashed\nThe last reload failed: typo$",
               "^ dropped +0 +12\n   no_block +0 +10\n   too_long +0 +2\n missed",
               "^Buffer +25% +of 16.0 MiB +▃+$", "^ tap +0 +5  link down\n   missed +0 +4$",
               "^ hits +0 +7\n   queued +0\n   disk_full +0 +3$",
               "^ dns +0 +10  set aside\n   unjudged +0 +6$")
    assert "shutdown" not in top.read()


def test_a_new_daemons_totals_are_not_taken_for_a_rate(service):
    numbers = itertools.count()

    def answer():
        restarted = next(numbers) >= 3
        message = sample_answer(received=9_000_000 if restarted else 0)
        message["status"]["pid"] += restarted
        return encode(message)

    StandIn(service, answer)
    top = Top(service)
    top.expect("^ received +0 +9000000")
    assert "█" not in top.read()


def test_64_rules_scroll_and_sort(service):
    steady_traffic(service, rules={f"rule{index}": dict(packets=index) for index in range(64)})
    top = Top(service, size=(24, 80))
    last = top.expect("^Rules.*\n rule0 ", r"rows 1-22 of (\d+)$").group(1)
    top.press(DOWN * 3 + UP)
    top.expect("rows 3-24 ")
    top.press("G" + DOWN)
    top.expect("^ rule63 .*\nq quit", f"-{last} of {last}$")
    top.press("gs")
    top.expect("^Rules.*\n rule63 .*\n rule62 ", "rows 1-22 ")
    assert "rule0" not in top.read()


def test_resizing_down_to_one_cell_and_back(service):
    steady_traffic(service)
    top = Top(service, size=(24, 80))
    top.expect("^ received")
    for size, shown in [((5, 24), r"\Agpucapd.*~\nPackets +/s\n received +\S+k"), ((1, 1), ""),
                        ((2, 9), r"\Agpucapd ~"), ((50, 200), "^ received.{190}█$")]:
        top.resize(*size)
        before = len(top.output)
        top.run.wait_while_running(lambda: top.read() is not None and len(top.output) > before,
                                   "a new frame")
        top.expect(shown)
    top.expect(r"\A(.*\n){49}q quit")


@pytest.mark.parametrize("locale, name, mark",
                         [("C", r"caf\\u00e9", "#"), ("C.UTF-8", "café", "█")])
def test_text_suits_the_locale_and_cannot_drive_the_terminal(service, locale, name, mark):
    steady_traffic(service, backend=HOSTILE,
                   rules={name: dict(packets=1) for name in ["café", HOSTILE, "long" * 15]})
    top = Top(service, locale=locale)
    top.expect(f"^ {name} ", f"^ received .*{mark}", r"^ a\\x1b\]0;title", "^ (long)+lon~ +0 +1$")
    assert not re.search("\x1b]|[\x07\x9b\u202e]", top.output.decode())
    assert top.output.isascii() == (locale == "C")


def test_keys_work_while_the_daemon_is_stuck(service, cleanup):
    moving = threading.Event()
    moving.set()
    StandIn(service, lambda: moving.wait() and encode(sample_answer()))
    cleanup.callback(moving.set)
    impatient, patient = Top(service, "--timeout", "2s"), Top(service, "--timeout", "1h")
    for top in impatient, patient:
        top.expect("^gpucapd running")
    moving.clear()
    impatient.expect("^Waiting: gpucapd does not answer")
    patient.press("q")
    assert patient.finish().stderr == ""
    moving.set()
    impatient.expect("^gpucapd running")


@pytest.mark.parametrize("ending", ["q", "\x03", signal.SIGTERM], ids=["q", "ctrl-c", "term"])
def test_terminal_is_restored(service, ending):
    steady_traffic(service)
    top = Top(service, term="xterm")
    top.expect("received")
    if isinstance(ending, str):
        top.press(ending)
    else:
        top.run.process.send_signal(ending)
    top.finish()
    top.read()
    assert top.output.rindex(b"\x1b[?1049l") > top.output.rindex(b"\x1b[?1049h")


def test_top_ends_with_its_terminal_even_under_nohup(service, cleanup):
    steady_traffic(service)
    cleanup.callback(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, signal.SIG_IGN))
    top = Top(service)
    top.expect("received")
    top.terminal.close()
    assert top.run.process.wait(20) in (0, 1)


@pytest.mark.parametrize("term", ["dumb", "no-such-terminal"])
def test_unusable_terminal_is_refused(service, term):
    steady_traffic(service)
    assert f'terminal of type "{term}"' in Top(service, term=term).finish(2).stderr


def test_absent_daemon_is_an_error_at_the_start(service):
    top = Top(service)
    assert "gpucapd is not running" in top.finish(1).stderr
    assert top.output == b""
