"""What cutoff_encrypted keeps when it is in doubt. test_ids_model.py has the plain cases."""

import random

import pytest

from support import ciphers, corpus, flows, lists, names, pcap, tshark
from support.ciphers import data, flight, kept, noise
from support.flows import DOMAIN, Conversation
from support.packets import ACK, FIN, RST, UDP

rng = random.Random()


@pytest.fixture(autouse=True)
def seed():
    rng.seed(1)


@pytest.fixture
def check(gpucap, timed):
    def run(made, *arguments):
        done = gpucap.filter(timed([each for each, _ in made]), "--cutoff-encrypted", *arguments)
        assert flows.kept(done) == [at for at, (_, is_cut) in enumerate(made) if not is_cut]
        return done

    return run


def begun(version="1.2", port=443):
    talk = Conversation(server_port=port)
    return talk, kept(talk.open()) + ciphers.tls_handshake(rng, talk, version)


def as_kept(made):
    return kept(each for each, _ in made)


def test_a_port_or_a_look_decides_nothing(check):
    web, shell, datagrams = (Conversation(1, server_port=443), Conversation(2, server_port=22),
                             Conversation(3, UDP, server_port=443))
    made = flight(web, 1, data(rng, 40000)) + flight(shell, 1, noise(rng, 9000))
    check(made + kept(datagrams.say(side % 2, b"\x43" + noise(rng, 99)) for side in range(9)))


def test_the_flags_that_end_a_connection_are_kept_with_their_data(check):
    talk, made = begun()
    made += flight(talk, 1, b"", [data(rng, 3000)])
    made += kept(talk.say(side, data(rng, 50), flags) for side, flags in [(1, FIN | ACK), (0, RST)])
    assert check(made).rule["cut_off"] == 3


def test_a_later_handshake_and_a_return_to_clear_text_are_kept(check):
    talk = Conversation(server_port=21)
    made = kept([*talk.open(), talk.say(0, b"AUTH TLS\r\n"), talk.say(1, b"234 Go on\r\n")])
    made += ciphers.tls_handshake(rng, talk, "1.2") + flight(talk, 1, b"", [data(rng, 3000)])
    made += kept([talk.say(1, data(rng, 30) + ciphers.record(ciphers.HANDSHAKE, noise(rng, 40)))])
    made += flight(talk, 1, b"", [data(rng, 3000)])
    check(made + flight(talk, 1, b"200 In clear again\r\n" * 100 + data(rng, 3000)))


def test_a_certificate_that_is_late_or_sent_again_is_kept(check):
    talk, made = begun()
    of_server = [at for at, (each, _) in enumerate(made) if each.side and len(each.payload) > 1000]
    made += flight(talk, 1, b"", [data(rng, 3000)]) + [made[of_server[1]]]
    check(made)
    late = made.pop(of_server[1])
    check(made + [late])


def test_after_a_gap_all_is_kept_until_two_records_agree(check):
    talk, made = begun()
    segments = flight(talk, 1, b"", [data(rng, 5000) for _ in range(4)], 1000)
    # The second record starts in the sixth segment, and the fourth in the sixteenth.
    check(made + segments[:2] + segments[3:5] + as_kept(segments[6:16]) + segments[16:])


def test_one_direction_alone_is_cut_after_what_may_be_its_handshake(check):
    talk, made = begun("1.3")
    made += flight(talk, 1, data(rng, 16000), [data(rng, 5000)])
    check([each for each in made if each[0].side])


def test_one_sides_word_is_not_taken_where_the_other_is_seen(check):
    shell, web, calls = Conversation(1), Conversation(2), Conversation(3, UDP)
    request, refusal = b"GET /etc/passwd HTTP/1.1\r\n" * 200, b"HTTP/1.1 400 Bad\r\n\r\n"
    made = kept([*shell.open(), shell.say(0, b"SSH-2.0-x\r\n" + ciphers.ssh_packet(21, b""))])
    made += flight(shell, 0, request) + flight(web, 0, flows.hello_for(DOMAIN))
    made += flight(web, 1, refusal) + flight(web, 0, data(rng, 16385) + data(rng, 3000))
    made += kept(calls.say(0, ciphers.long_header(kind, b"", b"")) for kind in (0, 2))
    check(made + kept(calls.say(side, b"INVITE sip:a@b SIP/2.0\r\n") for side in (0, 0, 1)))


def test_a_clients_certificate_and_early_data_do_not_end_the_handshake(check):
    talk = Conversation()
    made = flight(talk, 0, flows.hello_for(DOMAIN)) + flight(talk, 1, names.hello(b"", kind=2))
    for side, sizes in [(0, [300]), (1, [4000, 280, 53]), (0, [21, 3000, 500, 69])]:
        made += flight(talk, side, b"".join(data(rng, size) for size in sizes))
    check(made + flight(talk, 1, b"", [data(rng, 3000)]))


def test_a_hello_in_a_download_begins_nothing(check):
    talk = Conversation()
    made = kept([*talk.open(), talk.say(0, b"GET /a.pcap HTTP/1.1\r\n\r\n"), talk.say(1, b"200")])
    check(made + flight(talk, 1, flows.hello_for(DOMAIN) + data(rng, 16000) * 4))


@pytest.mark.parametrize("missed", [0, 3])
def test_a_new_connection_on_the_same_ports_starts_afresh(check, missed):
    talk = Conversation(server_port=22)
    made = kept(talk.open()) + ciphers.ssh(rng, talk) + kept(talk.close())
    talk.sequences = [each + 100 for each in talk.sequences]
    check(made + kept(talk.open()[missed:]) + flight(talk, 1, b"in clear" * 500))


def test_ssh_with_no_cipher_or_a_lost_key_exchange(check):
    talk, lossy = Conversation(1), Conversation(2)
    made = kept(talk.open()) + ciphers.ssh_handshake(rng, talk)
    made += flight(talk, 1, ciphers.ssh_packet(7, b"\0\0\0\1server-sig-algs") + b"clear" * 900)
    handshake = kept(lossy.open()) + ciphers.ssh_handshake(rng, lossy)
    del handshake[-3]
    check(made + handshake + flight(lossy, 0, b"", [noise(rng, 3000)]))


def test_quic_keeps_what_shares_its_ports_and_the_first_with_a_new_id(check):
    talk = Conversation(1, UDP)
    made = ciphers.quic(rng, talk, (b"client's", b"server's"))
    made += kept(talk.say(0, each + noise(rng, 50)) for each in [
        b"\0\1\0\x20\x21\x12\xa4\x42", b"\0\1\0\x20\x21\x12\xa4\x42", b"\x80\x60", b"\x41new id"])
    made += [(talk.say(0, each + noise(rng, 50)), True) for each in [b"\x41new id", b"\x05new id"]]
    unanswered = Conversation(2, UDP)
    check(made + kept(unanswered.say(0, each + noise(rng, 50))
                      for each in [ciphers.long_header(0, b"a", b""), b"\x41a"]))


def test_a_name_in_a_split_hello_begins_a_flow_that_is_still_cut(gpucap, timed, tmp_path):
    talk = Conversation()
    made = flight(talk, 0, flows.hello_for(DOMAIN, 1700))
    made += flight(talk, 1, names.hello(b"", kind=2)) + flight(talk, 0, data(rng, 53))
    made += flight(talk, 1, b"", [data(rng, 3000)])
    run = gpucap.filter(timed([each for each, _ in made]), "--cutoff-encrypted", "--flow",
                        "--domains", lists.write(tmp_path / "domains", [DOMAIN]))
    assert flows.kept(run) == [1, 2, 3] and run.rule["cut_off"] == 3


FIELDS = ["tls.handshake.type", "x509af.serialNumber", "quic.long.packet_type", "ssh.protocol",
          "ssh.message_code", "tcp.flags.syn", "tcp.flags.fin", "tcp.flags.reset"]


@pytest.mark.parametrize("source", ["corpus", "real"])
def test_tshark_still_finds_every_handshake_message(gpucap, capture, out, source):
    def messages(path):
        return [each for each in tshark.fields(path, *FIELDS)
                if any(each[:5]) or ["1"] in each[5:]]

    whole = capture(corpus.frames_by_link()[pcap.ETHERNET] if source == "corpus" else pcap.frames(
        corpus.real("traffic.pcap")))
    assert gpucap.run("-r", whole, "-w", out, "--cutoff-encrypted").rule["cut_off"] > 20
    before = messages(whole)
    assert sum(bool(each[0]) for each in before) > 5
    pcap.assert_same(messages(out), before)
