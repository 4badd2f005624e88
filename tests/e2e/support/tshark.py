"""tshark as the oracle for a packet's layers and names, with each packet taken by itself."""

import shutil
import subprocess
from typing import NamedTuple
from xml.etree import ElementTree

import pytest

PROGRAM = shutil.which("tshark")
ALONE = ["ip.defragment", "ipv6.defragment", "tcp.desegment_tcp_streams",
         "tcp.analyze_sequence_numbers"]
NAME_FIELDS = ["dns.qry.name", "dns.cname", "tls.handshake.extensions_server_name", "http.host"]
ZEROS = {"0", "False"}  # newer versions print a flag as a word


class Dissection(NamedTuple):
    ip: tuple  # where each IP header starts
    ports: tuple  # of the innermost IP packet; empty unless it is TCP or UDP
    payload: bytes
    names: list
    end: int  # by a PPPoE length, which tshark heeds even where the IP length says more


def field(layer, name):
    return layer.find(f"field[@name='{name}']")


def read_packet(packet):
    """Leaves out what ICMP or OpenFlow quotes, whose headers are nested in their own layer."""
    ip, ports, payload, end = [], (), b"", None
    for layer in packet:
        kind = layer.get("name")
        if kind in ("ip", "ipv6"):
            ip.append(int(layer.get("pos")))
            ports, payload = (), b""
        elif kind == "pppoes":
            end = int(layer.get("pos")) + 6 + int(field(layer, "pppoe.payload_length").get("show"))
        elif kind in ("tcp", "udp"):
            ports = tuple(int(field(layer, f"{kind}.{side}port").get("show"))
                          for side in ("src", "dst"))
            content = field(layer, f"{kind}.payload")
            payload = b"" if content is None else bytes.fromhex(content.get("value"))
    names = [each.get("show").lower().split(":")[0] for layer in packet.findall("proto")
             for each in layer.iter("field") if each.get("name") in NAME_FIELDS]
    return Dissection(tuple(ip), ports, payload, names if ports else [], end)


def dissect(path):
    if PROGRAM is None:
        pytest.skip("tshark is not installed")
    options = [word for name in ALONE for word in ("-o", f"{name}:FALSE")]
    with open(path, "rb") as content:
        output = subprocess.run([PROGRAM, "-n", "-r", "-", *options, "-T", "pdml", "-J",
                                 "pppoes ip ipv6 tcp udp dns mdns llmnr tls http"],
                                stdin=content, capture_output=True, check=True, timeout=120).stdout
    return list(map(read_packet, ElementTree.fromstring(output).iter("packet")))


def fields(path, *names, options=()):
    """For each packet, a list of the values of each field, with tshark's usual reassembly."""
    if PROGRAM is None:
        pytest.skip("tshark is not installed")
    wanted = [word for name in names for word in ("-e", name)]
    source = path if "-2" in options else "-"
    with open(path, "rb") as content:
        output = subprocess.run([PROGRAM, "-n", "-r", source, *options, "-T", "fields", *wanted],
                                stdin=content, capture_output=True, check=True, timeout=120).stdout
    return [[column.split(",") if column else [] for column in line.split("\t")]
            for line in output.decode().splitlines()]


def names(path):
    """For each packet: its innermost ports, the names that end in it, and whether it is QUIC.
    tshark reads a first fragment only if it joins none, and a last one only if it does."""
    return [joined if joined[1] or not alone[0] else alone
            for alone, joined in zip(names_with(path, "FALSE"), names_with(path, "TRUE"))]


def names_with(path, joins):
    wanted = [*NAME_FIELDS, "dtls.handshake.extensions_server_name", "http2.headers.authority",
              "socks.remote_name"]
    found = []
    for tcp, udp, quic, icmp, icmp6, *values in fields(
            path, "tcp.port", "udp.port", "quic.version", "icmp.type", "icmpv6.type", *wanted,
            options=["-o", f"ip.defragment:{joins}", "-o", f"ipv6.defragment:{joins}"]):
        seen = [name.lower().split(":")[0] for each in values for name in each]
        found.append((frozenset((tcp or udp)[-2:]), [] if icmp or icmp6 else seen, bool(quic)))
    return found
