"""Made-up feeds in the layouts that publishers use, and traffic with one packet for each thing."""

import csv
import gzip
import io
import itertools
import json

from . import names
from .flows import Conversation
from .packets import TCP, UDP

BOM = "\ufeff"


def get(host, target):
    return names.request(b"Host: " + host, start=b"GET " + target + b" HTTP/1.1")


def traffic():
    """{label: frame}"""
    ports = itertools.count(20000)

    def to(address, port, payload=b"", protocol=TCP):
        client = "2001:db8:ffff::1" if ":" in address else "10.0.0.1"
        return Conversation(next(ports), protocol, (client, address), port).say(0, payload).frame

    def query(name):
        return to("10.0.0.53", 53, names.dns([names.labels(name)]), UDP)

    return {
        "name": query(b"bad.example"), "under": query(b"www.bad.example"),
        "spared": query(b"good.bad.example"), "reference": to("10.0.0.2", 80,
                                                              get(b"ref.example", b"/1")),
        "retired": query(b"old.example"), "endpoint": to("192.0.2.7", 8443),
        "other port": to("192.0.2.7", 443), "net": to("198.51.100.200", 22),
        "net6": to("2001:db8:7::9", 443), "url": to("10.0.0.2", 80,
                                                    get(b"dl.example", b"/a;b?q=1,2")),
        "other path": to("10.0.0.2", 80, get(b"dl.example", b"/b")),
    }


DOMAIN = {"name", "under", "spared"}
ADDRESS = {"endpoint", "other port"}
URL = "http://dl.example/a;b?q=1,2"
HASH = "5" * 64

# A table is its header, with what starts it, and its rows. Each has the labels that it matches.
TABLES = {
    "threatfox": ("# ", [
        ["first_seen_utc", "ioc_value", "ioc_type", "threat_type", "malware_printable",
         "confidence_level", "reference"],
        ["2026-02-03 04:05:06", "bad.example", "domain", "botnet_cc", "Worm", "90",
         "http://ref.example/1"],
        ["2026-02-03 04:05:06", "192.0.2.7:8443", "ip:port", "botnet_cc", "Worm", "50", "None"],
        ["2026-02-03 04:05:06", URL, "url", "payload_delivery", "Worm", "50", "None"],
        ["2026-02-03 04:05:06", HASH, "sha256_hash", "payload", "Worm", "50", "None"],
    ], DOMAIN | {"endpoint", "url"}),
    "urlhaus": ("# ", [["id", "url", "url_status", "threat", "tags", "urlhaus_link"],
                       ["1", URL, "online", "malware_download", "a,b", "http://ref.example/1"]],
                {"url"}),
    "feodo": ("", [["first_seen_utc", "dst_ip", "dst_port", "c2_status", "malware"],
                   ["2026-02-03 04:05:06", "192.0.2.7", "8443", "online", "Worm"]], {"endpoint"}),
    "misp": ("", [["uuid", "type", "value", "comment", "to_ids"],
                  ["1", "domain|ip", "bad.example|192.0.2.7", "two\nlines", "1"],
                  ["2", "domain", "old.example", "", "0"],
                  ["3", "link", "http://ref.example/1", "", "1"]], DOMAIN | ADDRESS),
}


def table(name, comma=",", before="", after=""):
    start, (header, *rows), _ = TABLES[name]
    quoted = [comma.join(f'"{cell}"' for cell in row) for row in rows]
    return "\n".join([f"{before}####", f"# The {name} feed", start + comma.join(header), after,
                      *quoted, after, "# END", ""])


def indicator(pattern, **more):
    return dict(type="indicator", pattern_type="stix", pattern=pattern) | more


def bundle(*objects):
    return json.dumps(dict(type="bundle", objects=objects), indent=1)


def attribute(kind, value, **more):
    return dict(type=kind, value=value, to_ids=True) | more


MISP = dict(Event=dict(
    info="A campaign",
    Attribute=[attribute("ip-dst|port", "192.0.2.7|8443"),
               attribute("link", "http://ref.example/1"),
               attribute("domain", "old.example", to_ids=False), attribute("url", URL),
               attribute("domain", "old.example", deleted=True)],
    Object=[dict(Attribute=[attribute("hostname", "bad.example", comment="A \"beacon\"")])]))
OLD = "[domain-name:value = 'old.example']"
STIX = bundle(
    dict(type="malware", id="malware--1", name="Worm"),
    indicator("[domain-name:value='bad.example'] OR [ipv6-addr:value ISSUBSET '2001:db8:7::/48']",
              id="indicator--1", name="A beacon", confidence=85, valid_until="2999-01-01T00:00:00Z",
              external_references=[dict(source_name="a", url="http://ref.example/1")]),
    dict(type="relationship", relationship_type="indicates", source_ref="indicator--1",
         target_ref="malware--1"),
    indicator("[network-traffic:dst_ref.value = '192.0.2.7' AND network-traffic:dst_port = 8443]"),
    indicator(f"[url:value IN ('{URL}', 'http://dl.example/it\\'s')]"),
    indicator(OLD, revoked=True), indicator(OLD, valid_until="2020-01-01T00:00:00.000Z"),
    indicator(OLD, valid_from="2999-01-01T00:00:00Z"), indicator(OLD.replace("=", "!=")),
    indicator(f"{OLD} AND [file:name = 'a']"), indicator(f"{OLD} REPEATS 5 TIMES"),
    indicator("rule a { condition: true }", pattern_type="yara"),
    dict(type="domain-name", id="domain-name--1", value="old.example"))

FEEDS = {name: (table(name), labels) for name, (_, _, labels) in TABLES.items()} | {
    "mixed": (f"bad[.]example\n192.0.2.7:8443 # C2\n[2001:db8:7::9]:443\n{HASH}\nme@old.example\n"
              "198.51.100.128-198.51.100.255\nhxxp://dl[.]example/a;b?q=1,2\n",
              DOMAIN | {"endpoint", "net", "net6", "url"}),
    "zeek": ("#fields\tindicator\tindicator_type\tmeta.desc\tmeta.url\n"
             "192.0.2.7\tIntel::ADDR\t-\thttp://ref.example/1\n"
             "198.51.100.0/24\tIntel::SUBNET\t-\t-\n"
             "dl.example/a;b\tIntel::URL\ta \"loader\t-\nold.example\tIntel::FILE_NAME\t-\t-\n",
             ADDRESS | {"net", "url"}),
    "spamhaus": ('{"cidr":"198.51.100.0/24","sblid":"SBL9","rir":null}\n'
                 '{"cidr":"2001:db8:7::/48"}\n'
                 '{"type":"metadata","records":2}\n', {"net", "net6"}),
    "misp event": (json.dumps(MISP, indent=1), DOMAIN | {"endpoint", "url"}),
    "misp search": (json.dumps(dict(response=[MISP])), DOMAIN | {"endpoint", "url"}),
    "stix": (STIX, DOMAIN | {"net6", "endpoint", "url"}),
    "adblock": ("[Adblock Plus 2.0]\n! Title\n||bad.example^$third-party\n@@||good.bad.example^\n"
                "old.example##.ad\n||old.example^$script\n||ref.example/ads/\n/banner/*\n",
                {"name", "under"}),
    "rpz": ("$TTL 60\n$ORIGIN rpz.test.\n@ IN SOA a. b. (\n 1 2 3 4 5 )\n NS a.\n"
            "bad.example.rpz.test. 60 IN CNAME . ; why\n*.bad.example CNAME .\n"
            "good.bad.example CNAME rpz-passthru.\n24.0.100.51.198.rpz-ip CNAME .\n"
            "48.zz.7.db8.2001.rpz-ip CNAME .\nold.example.rpz-nsdname CNAME .\n",
            {"name", "under", "net", "net6"}),
    "dnsmasq": ("# Blocked\naddress=/a.example/bad.example/0.0.0.0\nserver=/good.bad.example/#\n",
                {"name", "under"}),
    "dshield": ("# Start\tEnd\tNetmask\tAttacks\tName\n198.51.100.0\t198.51.100.255\t24\t9\tA B\n",
                {"net"}),
    "dshield's header": ('Start\tEnd\tNetmask\tName\n198.51.100.0\t198.51.100.255\t24\tOOO "A"\n',
                         {"net"}),
    "netmask": ("ip,netmask\n198.51.100.0,255.255.255.0\n2001:db8:7::,48\n", {"net", "net6"}),
    "otx": ('Tag,"Indicator type","Indicator"\n"#Worm","IPv4","192.0.2.7"\n'
            '"","FilePath","old.example"\n"","URL","/gate.php"\n', ADDRESS),
    "described": ("#ip,port,ioc\n# More follows\n192.0.2.7,8443,Possible C2\n", {"endpoint"}),
    "comments": ("# feed; domain\nbad.example ; phishing\n", DOMAIN),
    "commas in comments": ("# ip, comment\n192.0.2.7 # scanner, ssh\n; note\n", ADDRESS),
    "array": ('["192.0.2.7",\n"bad.example"]\n', DOMAIN | ADDRESS),
    "envelope": (json.dumps(dict(url="http://ref.example/1", data=[
        dict(indicator="bad.example"), dict(asn=1, rir="arin", domain="old.example")])), DOMAIN),
    "versions": (bundle(indicator(OLD, id="indicator--1", modified="2026-01-01T00:00:00Z"),
                        indicator(OLD, id="indicator--1", modified="2026-02-01T00:00:00Z",
                                  revoked=True), indicator(OLD, indicator_types=["benign"]),
                        indicator("[ipv4-addr:value = '192.0.2.7']")), ADDRESS),
    "dumped zone": ("$ORIGIN .\nrpz.test IN SOA a. b. 1 2 3 4 5\n$ORIGIN example.rpz.test.\n"
                    "bad CNAME rpz-passthru.\n$ORIGIN bad.example.rpz.test.\n* CNAME .\n",
                    DOMAIN - {"name"}),
    "easylist": ("||bad.example^\n@@||bad.example^$popup\n||old.example^\n"
                 "||old.example^$badfilter\n"
                 "||a.example:8080^\n||*.ad-*.example^\n||[2001:db8::1]^\n||192.0.2.^\n", DOMAIN),
    "ipsum": ("# IP\tnumber of (black)lists\n192.0.2.7\t8\n", ADDRESS),
    "hosts": ("127.0.0.1 localhost\n0.0.0.0 0.0.0.0\n0.0.0.0 bad.example\n", DOMAIN),
    "top talkers": ("192.0.2.7\t192.0.2.7\n", ADDRESS),
    "misp text": ("ioc\n192.0.2.7|8443\n[2001:db8:7::]/48\n", {"endpoint", "net6"}),
    "urlhaus text": (f"####\n# url\n{URL}\nhttp://dl.example/b;c\nhttp://3221225985/\n", {"url"}),
    "feodo json": (json.dumps([dict(ip_address="192.0.2.7", port=8443, hostname="old.example"),
                               dict(ip_address="192.0.2.8", port=1, hostname=".")]), {"endpoint"}),
    "joined zeek": ("#fields\tindicator\tindicator_type\tmeta.remove\tmeta.whitelist\n"
                    "old.example\tIntel::DOMAIN\tT\tF\n192.0.2.7\tIntel::ADDR\tF\tT\n"
                    f"{HASH}\tIntel::CERT_HASH\tF\tF\n[2001:db8:7::9]\tIntel::ADDR\tF\tF\n"
                    "#fields\tindicator_type\tindicator\nIntel::DOMAIN\tbad.example\n",
                    DOMAIN | {"net6"}),
    "expiries": ("type,value,is_active,expiration\nDomainName,bad.example:8080,1,never\n"
                 "host,old.example,0.0,\nhost,old.example,1,2020-01-31\n"
                 "host,old.example,1,1600000000000\nIP_PORT,192.0.2.7:8443,1,4000000000\n",
                 DOMAIN | {"endpoint"}),
    "misp oddities": (json.dumps(dict(Attribute=[
        attribute("uri", URL), attribute("uri", "old.example"), attribute("text", "-"),
        attribute("ip-dst|port", "198.51.100.0/24|1"),
        attribute("domain", "old.example", to_ids=0.0)
    ])), {"url"}),
    "stix of platforms": (bundle(
        indicator("[hostname:value = 'www.bad.example']"),
        indicator("[domain-name:value = 'good.bad.example' AND "
                  "domain-name:resolves_to_refs[*].value = '198.51.100.200']"),
        indicator("[ipv4-addr:value = '192.0.2.7/32' AND network-traffic:dst_port = 8443]")),
        {"under", "spared", "endpoint"}),
    "taxii pages": ("\n".join(json.dumps(dict(objects=[each])) for each in [
        indicator(OLD, id="indicator--1", modified="2026-01-01T00:00:00Z"),
        indicator("[ipv4-addr:value = '192.0.2.7']"),
        indicator(OLD, id="indicator--1", modified="2026-02-01T00:00:00Z", revoked=True)]),
        ADDRESS),
    "adguard": ("! Title\n0.0.0.0 bad.example\n@@|good.bad.example^|\n://old.example^ # note\n"
                "@@old.example^\n||192.0.2.7\n", {"name", "under"} | ADDRESS),
    "transferred zone": ("$ORIGIN rpz.test.\n@ SOA a. b. 1 2 3 4 5\nbad.example CNAME .\n"
                         "$ORIGIN bad.example\ngood CNAME good.bad.example.\n"
                         "old.example. 0 ANY TSIG hmac-sha256. 1 300 32 AAAA 1 NOERROR 0\n",
                         {"name", "under"}),
    "dnsmasq settings": ("bogus-priv\ncache-size=100\nlocal=/bad.example/\n", DOMAIN),
    "cloud ranges": (json.dumps(dict(prefixes=[dict(ip_prefix="198.51.100.0/24"),
                                               dict(ipv6Prefix="2001:db8:7::/48")])),
                     {"net", "net6"}),
}


def through_a_spreadsheet(text):
    """It takes a quote after a space for text."""
    csv.writer(saved := io.StringIO()).writerows(csv.reader(text.splitlines()))
    return saved.getvalue()


def as_saved(name):
    """{how: the feed's bytes}"""
    text = FEEDS[name][0]
    saved = {"clean": text, "CRLF": text.replace("\n", "\r\n"), "mark": BOM + text,
             "no final newline": text.rstrip("\n"), "blank lines": text.replace("\n", "\n\n")}
    if name in TABLES:
        header = ",".join(TABLES[name][1][0])
        saved |= {"semicolons": table(name, ";"), "tabs": table(name, "\t"),
                  "spaces": table(name, ", "), "upper case": text.replace(header, header.upper()),
                  "words": text.replace(header, header.replace("_", " ").title()),
                  "title": table(name, before="Indicators of the week,,,\n"),
                  "empty rows": table(name, after=",,,,"), "joined": text + text}
        if not any("\n" in cell for row in TABLES[name][1] for cell in row):
            saved["spaces, by a spreadsheet"] = through_a_spreadsheet(saved["spaces"])
    elif "/a;b" not in text and "{" not in text:
        saved["upper case"] = text.upper()
    return {how: each.encode()
            for how, each in saved.items()} | {"gzip": gzip.compress(text.encode())}
