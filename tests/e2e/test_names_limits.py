"""The bounds on reassembling host names, and what is counted beyond them."""

import os
import signal

import pytest

from support import flows, hellos, lists, packets, preload
from support.flows import Conversation, kept
from support.hellos import crypto, initial, message, records
from support.packets import UDP
from support.programs import dropped
from support.service import captures, rule

NAME = b"www." + flows.DOMAIN.encode()
HELLO = records(message(NAME, 200))


@pytest.fixture
def domains(tmp_path):
    return lists.write(tmp_path / "domains", [flows.DOMAIN])


def stranger(number, protocol=packets.TCP):
    return Conversation(1024 + number % 60000, protocol, (f"10.1.{number // 60000}.1", "10.0.0.2"))


def halves(talk):
    return [talk.say(0, HELLO[:100]), talk.say(0, HELLO[100:])]


def test_a_gap_that_is_never_filled_is_given_up(gpucap, timed, domains):
    talk = Conversation()
    traffic = [*talk.open(), halves(talk)[0], *(talk.say(0, bytes(1400)) for _ in range(40))]
    run = gpucap.filter(timed(traffic + halves(talk)), "--domains", domains)
    assert kept(run) == [len(traffic) + 1]
    assert run.stats["names"]["overflows"] == 1 and "names may have been missed" in run.stderr


@pytest.mark.parametrize("before, expected", [(60000, 1), (65400, 0)])
def test_a_hello_may_be_as_long_as_the_limit(gpucap, timed, domains, before, expected):
    talk, text = Conversation(), records(message(NAME, before), 200)
    run = gpucap.filter(timed([talk.say(0, text[at:at + 1400])
                               for at in range(0, len(text), 1400)]),
                        "--domains", domains)
    assert (run.stats["kept"], run.stats["names"]["overflows"]) == (expected, 1 - expected)


def test_the_oldest_of_the_large_hellos_make_way(gpucap, timed, domains):
    """Each of the flood has a few bytes far ahead, which takes 64 KiB."""
    large = hellos.dtls_body(NAME, 9000)
    old, young = ([stranger(number, UDP).say(0, hellos.dtls(large, *span))
                   for span in [(0, 8000), (8000,)]] for number in (9000, 9001))
    usual = halves(Conversation())
    flood = [stranger(number, UDP).say(0, hellos.dtls(bytes(32500), 32400))
             for number in range(4400)]
    source = timed([usual[0], old[0], *flood[:-100], young[0], *flood[-100:],
                    old[1], young[1], usual[1]])
    run = gpucap.filter(source, "--domains", domains)
    counts = run.stats["names"]
    assert kept(run) == [len(flood) + 4, len(flood) + 5] and "lack of memory" in run.stderr
    assert 200 < counts["evictions"] < 400 and 255 * 2**20 < counts["used_bytes"] <= 256 * 2**20


def test_a_flood_of_syns_displaces_no_hello(gpucap, capture, domains):
    first, last = (each.frame for each in halves(Conversation()))
    syn = stranger(0).say(0, flags=packets.SYN).frame
    flood = [syn[:26] + number.to_bytes(4, "big") + syn[30:] for number in range(280_000)]
    run = gpucap.filter(capture([first, *flood, last]), "--domains", domains)
    assert run.stats["kept"] == 1 and run.stats["names"]["evictions"] == 0
    assert run.stats["names"]["used_bytes"] < 262_145 * 400


def test_what_never_ends_times_out(gpucap, timed, domains):
    lone, slow = halves(Conversation(1)), halves(Conversation(2))
    others = [stranger(number).open()[0] for number in range(5)]
    source = timed([slow[0], others[0], others[1], slow[1], lone[0], *others[2:]],
                   [0, 10**9, 1, 119_000, 119_000, 240_000, 240_000, 240_000])
    run = gpucap.filter(source, "--domains", domains)
    assert kept(run) == [3] and run.stats["names"]["timeouts"] == 1


def test_a_hello_spans_a_reload_and_a_new_worker(service, memif, backend, domains):
    service.start(memif, captures=captures("hits"), rules=[rule("hits", domains=domains)])
    first, last = halves(Conversation())
    service.deliver(memif, [first.frame])
    lists.write(domains, ["other.example", flows.DOMAIN])
    service.reload()
    os.kill(service.workers()[0], signal.SIGKILL)
    service.wait_for_stats(lambda stats: stats["worker_faults"] == 1, "the fault")
    service.deliver(memif, [last.frame])
    assert service.frames("hits") == [last.frame]


@pytest.mark.races
@pytest.mark.parametrize("buffer, skips", [("256M", False), ("56M", False), ("32M", True)])
def test_a_flood_of_initials_costs_other_rules_nothing(service, memif, domains, buffer, skips):
    """The worker is held up, so that the datapath and its helpers get a backlog to work off.
    It fills a twelfth of the buffer, over a third, or two thirds."""
    unfinished = initial(crypto(message(NAME, 1700), 0, 1000))
    traffic = []
    for number in range(2000):
        traffic += [stranger(8 * number + each, UDP).say(0, unfinished) for each in range(8)]
        traffic += halves(stranger(number))
    frames = [each.frame for each in traffic]
    service.use(memif)
    service.write(buffer=buffer, filter_timeout="60s", captures=captures("hits", "tcp"),
                  rules=[rule("hits", domains=domains), rule("tcp", match="tcp")])
    service.launch(prefix=preload.prefix(service.folder,
                                         "many_cores")).wait_for_message("listening")
    memif.connect()
    with service.held_up(len(frames)):
        memif.flood(frames, 1)
    stats = service.settle(len(frames))
    assert dropped(stats) == 0 and len(service.frames("tcp")) == 4000
    assert bool(stats["names"]["skipped"]) == skips
    hits = service.frames("hits")
    assert set(hits) <= set(frames[9::10]) and 0 <= 2000 - len(hits) <= stats["names"]["skipped"]
