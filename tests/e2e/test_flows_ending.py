"""What ends a flow, and what must not: SYNs, pauses and stamps."""

import pytest

from support import flows, pcap
from support.flows import BAD, Conversation, kept
from support.packets import ACK, FIN, RST, SYN, UDP

MINUTE, HOUR, YEAR = 60_000, 3_600_000, 365 * 86_400_000


def stray(talk, side, flags, offset=10**9):
    """A segment that is no part of the conversation, `offset` from its next sequence number."""
    before = talk.sequences[side]
    talk.sequences[side] = (before + offset) % 2**32
    packet = talk.say(side, flags=flags)
    talk.sequences[side] = before
    return packet


def reopen(talk):
    talk.sequences = [(each + 10**9) % 2**32 for each in talk.sequences]
    return talk.open()


STRAYS = {
    "SYN": lambda talk, opening: [stray(talk, 0, SYN)],
    "SYN from the server": lambda talk, opening: [stray(talk, 1, SYN)],
    "SYN in the window": lambda talk, opening: [stray(talk, 0, SYN, -1)],
    "SYN and its refusal": lambda talk, opening: [stray(talk, 0, SYN), stray(talk, 1, RST | ACK)],
    "SYN-ACK": lambda talk, opening: [stray(talk, 1, SYN | ACK, -1)],
    "RST and SYN": lambda talk, opening: [stray(talk, 0, RST), stray(talk, 0, SYN, -1)],
    "FIN and a late copy": lambda talk, opening: [stray(talk, 0, FIN | ACK), opening[0]],
    "late copies": lambda talk, opening: opening,
}


@pytest.mark.parametrize("kind", STRAYS)
def test_what_nothing_answers_ends_no_flow_and_no_history(gpucap, timed, iocs, kind):
    talk = Conversation()
    traffic = opening = talk.open()
    for text in (b"before", BAD, b"after"):
        traffic = [*traffic, talk.say(0, text), talk.say(1, b"fine"), *STRAYS[kind](talk, opening),
                   talk.say(1), talk.say(0, b"more")]
    run = gpucap.filter(timed(traffic), "--strings", iocs, "--flow", "--history=1s")
    assert kept(run) == list(range(len(traffic))) and run.rule["flows"] == 1


def test_a_late_copy_of_a_syn_from_long_before_the_match(gpucap, backend, timed, iocs):
    talk = Conversation()
    syn = talk.open()[0]
    talk.sequences[0] += 5 << 20
    traffic = [talk.say(0, BAD), talk.say(1), syn, talk.say(0, b"more"), talk.say(1)]
    assert kept(gpucap.filter(timed(traffic), "--strings", iocs, "--flow")) == [0, 1, 2, 3, 4]


def test_a_late_copy_of_a_syn_ack_does_not_answer_a_stray_syn(gpucap, timed, iocs):
    talk = Conversation()
    answer = talk.open()[1]
    traffic = [talk.say(0, BAD), talk.say(1), stray(talk, 0, SYN), answer, talk.say(0, b"more")]
    assert kept(gpucap.filter(timed(traffic), "--strings", iocs, "--flow")) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("is_closed", [False, True])
def test_a_new_connection_ends_a_flow(gpucap, backend, timed, iocs, is_closed):
    """Unless both ends have closed, its SYN may still be the old one's when it comes."""
    talk = Conversation()
    old = [talk.say(0, BAD), talk.say(1), *talk.close() * is_closed]
    run = gpucap.filter(timed([*old, *reopen(talk), talk.say(0, b"new")]), "--strings", iocs,
                        "--flow")
    assert kept(run) == list(range(len(old) + (not is_closed)))


def test_a_new_connection_has_its_own_history_from_its_first_syn(gpucap, timed, iocs):
    talk = Conversation()
    old = [*talk.open(), talk.say(0, b"old")]
    late = talk.say(1)
    syn, *rest = reopen(talk)
    source = timed([*old, syn, late, syn, *rest, talk.say(0, BAD)])
    assert kept(gpucap.filter(source, "--strings", iocs, "--flow", "--history=1s")) == [
        4, 6, 7, 8, 9]


def test_a_new_connection_is_followed_from_its_syn_and_counted_afresh(gpucap, timed):
    talk = Conversation()
    traffic = [*talk.open(), talk.say(0), *reopen(talk), talk.say(0)]
    run = gpucap.filter(timed(traffic), "--flow", "--history=1s", "--cutoff=150",
                        "tcp[tcpflags] = tcp-syn")
    assert kept(run) == [0, 1, 2, 4, 5, 6] and run.rule["flows"] == 2


@pytest.mark.parametrize("goes_on", [False, True])
def test_where_one_direction_is_seen_the_sequence_number_decides(gpucap, timed, iocs, goes_on):
    talk = Conversation()
    traffic = [talk.say(0, BAD), reopen(talk)[0] if goes_on else stray(talk, 0, SYN),
               talk.say(0, b"more"), talk.say(0)]
    assert kept(gpucap.filter(timed(traffic), "--strings", iocs, "--flow")) == (
        [0, 1] if goes_on else [0, 1, 2, 3])


@pytest.mark.parametrize("words, expected", [([], [0, 1, 2, 3]), (["--flow-timeout=2m"], [0]),
                                             (["--flow-timeout=3h"], [0, 1, 2, 3, 4])], ids=str)
def test_a_followed_flow_survives_a_pause(gpucap, backend, timed, iocs, words, expected):
    talk = Conversation()
    times = [0, 3 * MINUTE, 6 * MINUTE, 6 * MINUTE + HOUR, 6 * MINUTE + 3 * HOUR]
    source = timed([talk.say(0, BAD), *(talk.say(1, b"beacon") for _ in times[1:])], times)
    assert kept(gpucap.filter(source, "--strings", iocs, "--flow", *words)) == expected


def test_a_busy_table_does_not_forget_a_followed_flow_that_pauses(gpucap, timed, iocs):
    talk = Conversation()
    others = [Conversation(n, UDP).say(0) for n in range(1, 7200)]
    source = timed([talk.say(0, BAD), *others, talk.say(1)], range(0, HOUR + 1, 500))
    run = gpucap.filter(source, "--strings", iocs, "--flow", "--history=1s", "--max-flows=1000")
    assert kept(run) == [0, 7200] and run.stats["flows"]["evictions"] == 0


def test_a_cutoff_starts_again_after_two_minutes_and_history_outlasts_them(gpucap, timed, iocs):
    talk = Conversation()
    source = timed([talk.say(0), talk.say(1), talk.say(0), talk.say(0, BAD)],
                   [0, 1, 3 * MINUTE, 6 * MINUTE])
    assert kept(gpucap.filter(source, "--cutoff=1")) == [0, 2, 3]
    assert kept(gpucap.filter(source, "--strings", iocs, "--flow", "--history=10m")) == [0, 1, 2, 3]


@pytest.mark.parametrize("count", [1, 30])
@pytest.mark.parametrize("error", [HOUR, YEAR, -YEAR, 5000])
def test_a_wild_stamp_harms_no_other_flow(service, timed, iocs, error, count):
    """The strangers go to the same capture, and a small buffer makes rounds end among them."""
    followed, later = Conversation(), Conversation(40001)
    traffic, times, expected = [], [], []
    for turn in range(1000):
        is_wanted = [True, turn >= 500]
        new = [followed.say(0, (BAD if turn == 0 else b"").ljust(1400)),
               later.say(0, (BAD if turn == 510 else b"").ljust(1400))]
        times += [turn * 100] * 2
        if turn % 5 == 0 and 400 < turn < 600:
            new += [Conversation(turn * 40 + n, UDP).say(0, bytes(1400)) for n in range(count)]
            is_wanted += [True] * count
            times += [turn * 100 + error] * count
        expected += [len(traffic) + at for at, each in enumerate(is_wanted) if each]
        traffic += new
    run = service.read(timed(traffic, times), buffer="1M", flow_timeout="2s",
                       captures=[dict(name="hits", path="hits.pcap")],
                       rules=[dict(name="ioc", strings=iocs, flow=True, history="1s", to=["hits"]),
                              dict(name="udp", match="udp", to=["hits"])])
    pcap.assert_same(flows.numbers(service.frames("hits")), expected)
    assert run.stats["rules"]["ioc"]["short_histories"] == 0


def test_a_stamp_of_its_own_that_goes_back_ends_no_flow(gpucap, timed, iocs):
    talk = Conversation()
    source = timed([talk.say(0), talk.say(0), talk.say(0, BAD), talk.say(1), talk.say(0)],
                   [0, -YEAR, 2, -YEAR, 4])
    assert kept(gpucap.filter(source, "--strings", iocs, "--flow", "--history=1s")) == [
        0, 1, 2, 3, 4]


@pytest.mark.parametrize("second_start", [YEAR, -YEAR])
def test_joined_files_still_expire_their_flows(gpucap, timed, iocs, second_start):
    traffic, times, expected = [], [], []
    for port, start in enumerate([0, second_start], 40000):
        talk = Conversation(port)
        expected += [len(traffic) + 1, len(traffic) + 2]
        traffic += [talk.say(0), talk.say(0), talk.say(0, BAD),
                    *(Conversation(n, UDP, server_port=port).say(0) for n in range(3000)),
                    talk.say(1)]
        times += [start, start + 1500, *range(start + 2000, start + 2000 + 3002 * 100, 100)]
    run = gpucap.filter(timed(traffic, times), "--flow", "--history=1s", "--flow-timeout=10s",
                        "--strings", iocs, "--max-flows=1000")
    assert kept(run) == expected and run.stats["flows"]["evictions"] == 0
