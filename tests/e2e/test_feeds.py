"""Feeds in their publishers' layouts, as people save them, and those that are refused."""

import json
from datetime import datetime, timedelta, timezone

import pytest

from support import corpus, feeds, lists
from support.feeds import ADDRESS, DOMAIN, FEEDS, bundle, indicator
from support.flows import Conversation
from support.names import dns, labels
from support.packets import UDP

TRAFFIC = feeds.traffic()


def matched(service, kind, contents, traffic=TRAFFIC):
    """{the name of a file's content: {label: its event's item}}"""
    rules = {}
    for number, content in enumerate(contents.values()):
        (path := service.folder / f"feed{number}").write_bytes(content)
        rules[f"rule{number}"] = {kind: path}
    found = lists.judge(service, list(traffic.values()), rules).values()
    return {name: {list(traffic)[index]: item for index, (item,) in each.items()}
            for name, each in zip(contents, found)}


def assert_matches(service, kind, cases, traffic=TRAFFIC):
    """The cases are {a feed's text: the labels that it matches}."""
    found = matched(service, kind, {text: text.encode() for text in cases}, traffic)
    assert {text: set(each) for text, each in found.items()} == cases


def clean(*names):
    return {name: FEEDS[name][0].encode() for name in names}


@pytest.fixture
def check(gpucap, tmp_path):
    def run(kind, text, status=2):
        (tmp_path / "feed").write_text(text)
        return gpucap.run_exactly("--check", "--backend", "cpu", f"--{kind}", "feed",
                                  status=status).stderr

    return run


@pytest.mark.parametrize("name", FEEDS)
def test_a_feed_keeps_its_meaning_however_it_is_saved(service, name):
    found = matched(service, "indicators", feeds.as_saved(name))
    assert {how: set(each) for how, each in found.items()} == dict.fromkeys(found, FEEDS[name][1])


@pytest.mark.conformance
def test_every_back_end_finds_the_same(service, backend):
    found = matched(service, "indicators", clean("mixed", "stix", "rpz"))
    assert all(set(each) == FEEDS[name][1] for name, each in found.items())


@pytest.mark.parametrize("kind, own", [("domains", DOMAIN),
                                       ("addresses", {"endpoint", "other port", "net", "net6"})])
def test_a_list_of_one_kind_takes_its_own(service, backend, kind, own):
    found = matched(service, kind, clean(*(name for name in FEEDS if FEEDS[name][1] & own)))
    assert {name: set(each) for name, each in found.items()} == {
        name: FEEDS[name][1] & own for name in found}


def both_layouts(header, *rows):
    """The same records as a table and as JSON lines."""
    return ["\n".join([header, *rows]),
            "\n".join(json.dumps(dict(zip(header.split(","), row.split(",")))) for row in rows)]


def test_every_column_of_indicators_is_read(service):
    url = "http://dl.example/b"
    assert_matches(service, "indicators", {text: each for records, each in {
        ("domain,ip,url", f"bad.example,192.0.2.7,{url}"): DOMAIN | ADDRESS | {"other path"},
        ("domain,ip,port", "old.example,N/A,", ",192.0.2.7,8443"): {"retired", "endpoint"},
        ("url,domain,ip", f"{url},DL.example,", f"{url},example,",
         "http://192.0.2.7:81/a,,192.0.2.7"): {"other path"},
        ("id,url,ip,indicator", "1,http://ref.example/1,192.0.2.7,old.example"): {"retired"},
        ("ip,dst_ip,domain", "192.0.2.7,198.51.100.200,old.example"): {"net", "retired"},
        ("domain,start,end,address", "old.example,2026-01-01,2026-02-01,1 High St"): {"retired"},
        ("ip,ip_prefix", "192.0.2.7,192.0.0.0/4"): ADDRESS,
        ("ip,port,hostname", "192.0.2.7,,old.example"): ADDRESS | {"retired"},
    }.items() for text in both_layouts(*records)})


def test_a_port_or_a_netmask_holds_beside_any_column(service):
    assert_matches(service, "indicators", {text: each for records, each in {
        ("ioc_value,ioc_type,dst_port", "192.0.2.7,ip,8443", "old.example,domain,53"):
            {"endpoint", "retired"},
        ("value,netmask", "192.0.2.0,255.255.255.0"): ADDRESS,
        ("indicator,prefix", "192.0.2.0,24"): ADDRESS,
        ("indicator,prefix,port", "192.0.2.7,32,8443"): {"endpoint"},
        ("indicator,port", "192.0.2.7,8443/tcp", "198.51.100.200,8000-8100"): {"endpoint"},
        ("ip,port", "192.0.2.7,0"): ADDRESS, ("ip,port", "192.0.2.7,80 8443"): {"endpoint"},
    }.items() for text in both_layouts(*records)})


def test_a_member_may_have_an_array(service):
    assert_matches(service, "indicators", {json.dumps(records): each for records, each in [
        ([dict(ip="198.51.100.200"), dict(ip=["192.0.2.1", "192.0.2.7"])], ADDRESS | {"net"}),
        ([dict(ip="192.0.2.7", domain=["a.example", "bad.example"])], ADDRESS | DOMAIN),
        ([dict(ip=["192.0.2.1", "192.0.2.7"], port=[80, "8443"])], {"endpoint"}),
        ([dict(url=["http://ref.example/1"], indicators=[dict(value="bad.example")])], DOMAIN),
        ([dict(domain="bad.example", indicator=["c2", "5"])], DOMAIN),
        ([dict(ip="192.0.2.7", port=[dict(number=443)])], ADDRESS),
        ([dict(url=["http://a.example/", "http://bad.example/"],
               domain=["a.example", "bad.example", "old.example"])], {"retired"}),
        ([dict(value="bad.example", ip=["192.0.2.1", "192.0.2.7"]),
          dict(domain=["a.example", "old.example"], revoked=True)], DOMAIN)]})


def test_a_blocklist_may_start_with_a_title(service):
    assert_matches(service, "indicators", {
        f"My blocklist: the worst\n{line}": DOMAIN
        for line in ("||bad.example^", "bad.example CNAME .", "address=/bad.example/")}
        | {"My list\nbad.example # CNAME of a tracker\n192.0.2.7": DOMAIN | ADDRESS})


def test_a_url_has_one_meaning_however_it_is_spelt(service):
    traffic = {host + target: Conversation(20000 + at, server_port=80).say(
        0, feeds.get(host.encode(), target.encode())).frame for at, (host, target) in enumerate([
            ("a.example", "/a"), ("a.example", "/a;"), ("a.example", "/?u=http://b.example/a"),
            ("b.example", "/a"), ("[2001:db8::1]", "/a"), ("[2001:db8:0::1]", "/a")])}
    others = "".join(f"http://c.example/{number}\n" for number in range(10))
    assert_matches(service, "indicators", {
        "# url\nhttp://a.example/a;\n": {"a.example/a;"},
        others + "http://a.example/a;": {"a.example/a;"},
        "# a/b\n" * 20 + "http://a.example/a;\nhttp://c.example/a;": {"a.example/a"},
        "a.example?u=http://b.example/a": {"a.example/?u=http://b.example/a"},
        "http://[2001:0DB8:0:0:0:0:0:1]/a": {"[2001:db8::1]/a", "[2001:db8:0::1]/a"}}, traffic)


def test_a_comment_that_may_be_a_row_is_named(check):
    rows = "tags,url\n{},http://a.example/a\nworm,http://a.example/b\n"
    assert "feed:2 is taken for a comment" in check("indicators", rows.format("#phishing"), 0)
    assert "warning" not in check("indicators", rows.format("# phishing"), 0)


def test_any_column_may_retire_a_row(service):
    assert_matches(service, "indicators", {text: DOMAIN for records in [
        ("value,to_ids,is_active", "old.example,1,0", "bad.example,1,1"),
        ("value,revoked,deleted", "old.example,false,true", "bad.example,false,"),
        ("value,valid_until,expiration", "old.example,,2020-01-01", "bad.example,,"),
        ("value,valid_until,expiration", "old.example,2999-01-01,2020-01-01", "bad.example,,")]
        for text in both_layouts(*records)})


def test_an_expiry_is_read_in_full(service):
    def at(hours, form, zone=0):
        now = datetime.now(timezone(timedelta(hours=zone)))
        return (now + timedelta(hours=hours)).strftime(form)

    forms = [("%FT%RZ", 0), ("%F %R", 0), ("%FT%T.%f%z", -8), ("%FT%T+09:00", 9), ("%F %T UTC", 0),
             ("%Ft%Tz", 0), ("%F %T +0000 UTC", 0), ("%F %T GMT-0800", -8), ("%FT%HZ", 0),
             ("%s000", 0)]
    never = ["0001-01-01T00:00:00Z", "1970-01-01", "0000-00-00 00:00:00", "253402300799",
             "99999999999", '"2999-01-01T00:00:00,5Z"']
    assert_matches(service, "indicators", {
        f"value,expiration\nold.example,{past}\nbad.example,{future}": DOMAIN for past, future in
        [(at(-1, *each), at(1, *each)) for each in forms]
        + [("999999999", each) for each in never]})


def test_what_only_resembles_another_layout_keeps_its_meaning(service):
    assert_matches(service, "indicators", {
        'domain,description,ip\n#\nold.example," ""a\nb",192.0.2.7\nbad.example,,':
            ADDRESS | DOMAIN | {"retired"},
        "".join(f"$ORIGIN rpz.test\n{name}.example CNAME .\n" for name in ("old", "bad")):
            DOMAIN | {"retired"},
        '$TTL 1\nold.example TXT "a (b; c)"\nbad.example CNAME .': DOMAIN | {"retired"},
        "||www.bad.example^\n@@|bad.example^|\nold.example|": {"under"},
        bundle(indicator("[domain-name:value = 'bad.example'] AND [file:x_misp_text = 'a']"),
               indicator("[domain-name:x_misp_text = 'a' AND file:name = 'b' "
                         "AND domain-name:value = 'bad.example']"),
               indicator("[ipv4-addr:value = '192.0.2.7' AND ipv4-addr:x_misp_text = 'a']"),
               indicator(feeds.OLD, id="indicator--1", modified="2026-01-01T00:00:00Z"),
               indicator(feeds.OLD, id="indicator--1", modified="2026-01-01T00:00:00.5Z",
                         revoked=True)): ADDRESS})


@pytest.mark.parametrize("text, complaint", [
    ("a[.]example/a\nb[.]example/b\n192.0.2[.]1/1", "may be a prefix or a URL"),
    ("# url\nhttp://a.example/a\n192.0.2.1/1", "may be a prefix or a URL"),
    ("url\n404", "neither a domain nor an address"),
    ("value,expiration\na.example,2030-01-01 12:00 CET", "is not a time"),
    ("value,expiration\na.example,20200101120000", "is not a time"),
    ("value,expiration\na.example,202001011200", "is not a time")])
def test_what_could_mean_two_things_is_refused(check, text, complaint):
    assert complaint in check("indicators", text)


def test_a_url_may_grow_to_more_than_the_longest_line(check):
    assert "1 entry is in use" in check("indicators", "4294967295/".ljust(65536, "a"), 0)


@pytest.mark.parametrize("text", ["BZh91AY&SY\nabc\n", "passwd\naddress=/admin/\n",
                                  "a.example\n192.0.2.7\n", "secret\nhxxp://a[.]example/a\n"])
def test_strings_may_start_like_another_format(check, text):
    assert "warning" not in check("strings", text, 0)


def test_a_list_of_one_kind_reads_the_host_beside_a_url(service):
    texts = both_layouts("url,domain,ip", "http://192.0.2.7/a,bad.example,192.0.2.7")
    assert_matches(service, "addresses", dict.fromkeys(texts, ADDRESS))


def test_a_sha1_beside_a_url_is_a_file_hash(check):
    for text in both_layouts("sha1,url", f"{'5' * 40},http://a.example/"):
        assert "1 entries are in use, and these are left out: 1 file hashes" in check(
            "indicators", text, 0)


def test_a_url_may_have_cells_after_it_or_commas_in_it(service):
    traffic = {target: Conversation(20000 + at, server_port=80).say(
        0, feeds.get(b"a.example", target.encode())).frame for at, target in enumerate(
            ["/", "/a.exe", "/b", "/b,c", "/b,c.exe", "/d?q=1", "/d?q=1,2"])}
    assert_matches(service, "indicators", {
        "\n".join(f"http://a.example{line}" for line in lines): each for lines, each in {
            ("/a.exe,Worm", "/b,c.exe,Worm"): {"/a.exe", "/b,c.exe"},
            ("/a.exe;win.worm", "/b;Worm", ";Worm"): {"/a.exe", "/b", "/"},
            ("/a.exe, Big Worm", '/d?q=1,"Worm"'): {"/a.exe", "/d?q=1"},
            ("/b,Win32/Worm,5", "/d?q=1,2,2026-01-01,", "/a.exe,Big Worm,"): {
                "/b", "/d?q=1,2", "/a.exe"},
            ("/b,c.exe",): {"/b,c.exe"},
            ("/b,elf.worm", "/d?q=1,2026", *["/a.exe,win.worm"] * 3): {"/b", "/d?q=1", "/a.exe"},
            ("/d?q=1,2", "/b,c.exe", "/z"): {"/d?q=1,2", "/b,c.exe"},
            ("/b,c", *(f"/z{number}" for number in range(30))): {"/b,c"},
        }.items()}, traffic)


@pytest.mark.parametrize("ends", [["/b,c"], ["/a.exe|Worm", "/z"], ["/b,c.exe", "/d?q=1,2"]])
def test_a_url_that_may_have_cells_after_it_is_refused(check, ends):
    said = check("indicators", "".join(f"http://a.example{end}\n" for end in ends))
    assert "feed:1" in said and "may be one URL, or a URL and further columns" in said


def test_the_highest_rank_of_adblock_decides(service):
    assert_matches(service, "indicators", {"\n".join(rules.split()): each for rules, each in {
        "@@||BAD.example^ ||bad.example^$important": DOMAIN,
        "||bad.example^$important @@||good.bad.example^": DOMAIN,
        "@@||bad.example^ ||www.bad.example^$3p,important ||good.bad.example^": {"under"},
        "||bad.example^$important @@||good.bad.example^$important": {"name", "under"},
        "@@||bad.example^$important ||www.bad.example^$important": set(),
        "||*.bad.example^ @@||bad.example^": set(),
        "||bad.example^$important ||bad.example^$badfilter,important ||bad.example^ "
        "@@||good.bad.example^": {"name", "under"},
        "||bad.example^ ||www.bad.example^ ||bad.example^$badfilter": {"under"},
        "||bad.example^ @@||bad.example^ @@||bad.example^$badfilter": DOMAIN,
        "||bad.example^ @@|bad.example^|": DOMAIN - {"name"},
        "||bad.example^ @@|bad.example^| @@||bad.example^": set(),
        "||bad.example^$important @@|bad.example^|$important": DOMAIN - {"name"},
        "||192.0.2.7^ @@||192.0.2.7^ ||198.51.100.200^": {"net"},
        "||192.0.2.7^$important @@||192.0.2.7^": ADDRESS,
    }.items()})


def zone(*records):
    """A record that starts with ! is an exception."""
    return "".join(f"{each.lstrip('!')} CNAME {'rpz-passthru' * (each[0] == '!')}.\n"
                   for each in records)


@pytest.mark.parametrize("kind", ["indicators", "addresses"])
def test_the_longest_prefix_of_a_zone_decides(service, kind):
    assert_matches(service, kind, {
        zone("4.0.0.0.192.rpz-ip", "!32.7.2.0.192.rpz-ip", "!a.example"): {"net"},
        zone("4.0.0.0.192.rpz-ip", "!32.6.2.0.192.rpz-ip", "!29.8.2.0.192.rpz-ip"):
            ADDRESS | {"net"},
        zone("!5.0.0.0.192.rpz-ip", "4.0.0.0.192.rpz-ip", "32.7.2.0.192.rpz-ip"): ADDRESS,
        zone("24.0.2.0.192.rpz-client-ip", "!24.0.2.0.192.rpz-client-ip"): set(),
        zone("48.zz.7.db8.2001.rpz-ip", "!128.9.zz.7.db8.2001.rpz-ip"): set(),
    })


def test_a_zone_may_set_a_name_against_those_under_it(service):
    blocks = "bad.example", "*.bad.example"
    assert_matches(service, "domains", {zone(*blocks, "!bad.example"): DOMAIN - {"name"},
                                        zone("bad.example", "!*.bad.example"): {"name"},
                                        zone(*blocks, "!bad.example", "!*.bad.example"): set()})


def test_each_file_has_its_own_exceptions(service, capture):
    names = "*.bad.example", "!good.bad.example"
    texts = [zone("4.0.0.0.192.rpz-ip", "!32.7.2.0.192.rpz-ip", "!24.0.100.51.198.rpz-ip", *names),
             zone("8.0.0.0.198.rpz-ip", "!16.0.0.51.198.rpz-ip", *names), "192.0.2.0/24"]
    paths = [lists.write(service.folder / f"{at}.txt", [text]) for at, text in enumerate(texts)]
    service.read(capture(list(TRAFFIC.values())),
                 rules=[dict(name="all", event=True, indicators=paths)])
    found = {list(TRAFFIC)[index] for index in lists.matches(service, ["all"])["all"]}
    assert found == ADDRESS | {"name", "under"}


def test_regexes_may_look_like_a_feed(check):
    assert "warning" not in check("regexes", "!DOCTYPE\n^GET (a||b)\n", 0)


def test_an_event_has_what_the_feed_says(service):
    found = matched(service, "indicators", clean("threatfox", "misp event", "stix"))

    def item(number, text, **more):
        lines = FEEDS[list(found)[number]][0].split("\n")
        line = next(at for at, each in enumerate(lines, 1) if text in each)
        return dict(list="indicators", file=str(service.folder / f"feed{number}"), line=line,
                    entry=text, **more)

    assert found["threatfox"]["under"] == item(0, "bad.example", malware="Worm",
                                               description="botnet_cc", confidence=90)
    assert found["misp event"]["name"] == item(1, "bad.example", description='A "beacon"')
    assert found["misp event"]["url"] == item(1, feeds.URL, description="A campaign")
    assert found["stix"]["net6"] == item(2, "2001:db8:7::/48", malware="Worm",
                                         description="A beacon", confidence=85)


def test_the_tags_of_misp_name_the_malware(service):
    def tags(name):
        return [dict(name="tlp:clear"), dict(name=f'misp-galaxy:malpedia="{name}"')]

    text = json.dumps(dict(info="A campaign", Tag=tags("Worm"), Attribute=[
        feeds.attribute("domain", "bad.example"),
        feeds.attribute("url", feeds.URL, Tag=tags("Loader"), Event=dict(info="Another"))]))
    found = matched(service, "indicators", dict(tagged=text.encode()))["tagged"]
    assert [(found[label]["malware"], found[label]["description"])
            for label in ("name", "url")] == [("Worm", "A campaign"), ("Loader", "Another")]


def test_a_url_may_have_a_number_for_its_host_or_path(service):
    traffic = {target: Conversation(20000 + at, server_port=80).say(
        0, feeds.get(b"192.0.2.1", target.encode())).frame for at, target in enumerate(
            ["/a", "/1.php", "/1.php;x=3"])}
    assert_matches(service, "indicators", {"http://3221225985/a": {"/a"},
                                           "http://0xC0000201/a": {"/a"},
                                           "192.0.2.1/1.php;x=3": {"/1.php;x=3"}}, traffic)


def test_a_nul_in_json_is_shown_as_its_symbol(service):
    text = json.dumps([{"a\0": 1, "domain": "bad.example", "comment": "a\0b \\u0000"},
                       dict(type="text", value="\0")])
    item = matched(service, "indicators", dict(nul=text.encode()))["nul"]["name"]
    assert item["description"] == "a\u2400b \\u0000"


def test_several_files_are_one_list(service, gpucap, capture):
    paths = [lists.write(service.folder / name, [FEEDS[name][0]]) for name in ("adblock", "feodo")]
    paths.append(lists.write(service.folder / "more", ["good.bad.example"]))
    frames = list(TRAFFIC.values())
    service.read(capture(frames), rules=[dict(name="all", event=True, indicators=paths)])
    found = {list(TRAFFIC)[index]: item["file"]
             for index, (item,) in lists.matches(service, ["all"])["all"].items()}
    assert found == dict(name=str(paths[0]), under=str(paths[0]), endpoint=str(paths[1]),
                         spared=str(paths[2]))
    for kind, entries in dict(domains=["old.example", "dl.example"], strings=["\\x03old", "dl.ex"],
                              regexes=["\\x03ol[d]", "dl\\.ex"]).items():
        options = [word for at, entry in enumerate(entries)
                   for word in (f"--{kind}", lists.write(service.folder / f"{at}.txt", [entry]))]
        assert [each.data for each in gpucap.filter(capture(frames), *options).capture.records] == [
            TRAFFIC[label] for label in ("retired", "url", "other path")]


def test_what_is_left_out_is_counted(check):
    assert "feed: 2 entries are in use\n" in check("indicators", "a.example\n192.0.2.1\n", 0)
    assert "3 entries are in use, and these are left out: 1 file hashes" in check(
        "indicators", FEEDS["threatfox"][0], 0)
    assert ("1 of kinds that no packet shows (such as yara), 3 with further conditions, 4 revoked, "
            in check("indicators", FEEDS["stix"][0], 0))
    assert "has only exceptions" in check("except-domains", "@@||a.example^\n", 0)


@pytest.mark.parametrize("text, line, cause", [
    ("a.example\n010.0.0.1\n", 2, "octal"), ("a.example\n192.0.2.1:99999\n", 2, "no such port"),
    ("a.example\nhttp://a..b/\n", 2, "host"), ("a.example\n192.0.2.300\n", 2, "not an address"),
    ("ioc,type\na.example,domain\nb.example\n", 3, "ends before"),
    ('ioc,type\n"a.example,domain\nb.example,domain\n', 2, "quote"),
    ('"1","http://a.example/","online"\n', 1, "header"),
    ("a.example,domain\n192.0.2.7,ip\n", 2, "not an address"), ("Unauthorized", 1, "no indicator"),
    ("Link,Family\nhttp://a.example/a.exe,Worm\n", 1, "names no column"),
    ("http://a.example/a.exe Worm\n", 1, "more than a URL"),
    ("a.example/b\n192.0.2.1/1\n", 2, "a prefix or a URL"), ("http://\xfc.example/\n", 1, "xn--"),
    ("ip,expiration\n192.0.2.7,01/02/2026\n", 2, "not a time"),
    ("ip,expiration\n192.0.2.7,Jan 31 2020\n", 2, "not a time"),
    ("value;to_ids\na.example;FALSCH\n", 2, "neither true nor false"),
    ("192.0.2.0;192.0.2.255\n", 1, "more than an address"),
    ("http://a.example/a\xa0\n", 1, "invisible"), ("'http://a.example/a'\n", 1, "before its URL"),
    ("$TTL 1\n@ SOA a. b. (\na.example CNAME .\n", 2, "never closed"),
    ('{"ip":["192.0.2.7",\n"192.0.2.300"]}', 2, "not an address"),
    ("1,2026-01-01,192.0.2.7\n", 1, "not an address"),
    ("ioc,type\n,domain\n", 2, "no indicator"), ("ja3,note\n12345,a\n", 2, "JA3"),
    ('{"cidr":"192.0.2.0/24"}\n{"cidr":"192.0.2.0/40"}\n', 2, "prefix length"),
    ('{"cidr":"192.0.2.0/24"}\n{"cidr":"192.', 2, "cut short"),
    (bundle(indicator("[domain-name:value = 'a.example'")), 7, "STIX"),
    (bundle(indicator(feeds.OLD, valid_until="soon")), 7, "not a time"),
    ("$TTL 1\n$INCLUDE /etc/passwd\n", 2, "directive"), ("||a.example^\n||a..b^\n", 2, "empty"),
    ("local=/a.example/\nlocal=/b.example\n", 2, "slash"),
    (bundle(indicator("(" * 10**4 + feeds.OLD)), 7, "32 levels"),
    (json.dumps(["a.example", "b.example\0"], indent=1), 3, "has a NUL"),
    (json.dumps(dict(id=1, url="http://a.example/a\0b"), indent=1), 3, "has a NUL"),
    (bundle(indicator("[url:value = 'a.example/\0']")), 7, "has a NUL"),
    ('{"domain":"a.example",\n"ip":"192.0.2.300"}', 2, "not an address"),
    ("ip," * 17 + "\n" + "192.0.2.7," * 17, 2, "16 columns"),
    ('{"a":' * 100 + "1" + "}" * 100, 1, "64 levels"), ('[{"a":' * 10**5, 1, "depth"),
], ids=lambda value: ascii(value)[:24])
def test_a_bad_entry_is_named(check, text, line, cause):
    message = check("indicators", text)
    assert f"feed:{line}:" in message and cause in message and "in use" not in message


@pytest.mark.parametrize("kinds, text, cause", [
    ("strings regexes", FEEDS["zeek"][0], "as indicators"),
    ("strings", FEEDS["stix"][0], "as indicators"), ("strings", feeds.URL, "as indicators"),
    ("strings", "a.example\n192.0.2.7:80\nhxxp://a[.]example/a\n", "as indicators"),
    ("domains", "t13d1516h2_8daaf6152771_e5627efa2ab1", "as indicators"),
    ("domains addresses", FEEDS["urlhaus"][0], "as indicators"),
    ("indicators domains strings", "<!DOCTYPE html>\n<html><h1>404</h1></html>", "HTML"),
    ("indicators", json.dumps(dict(query_status="unknown_auth_key")), "download"),
    ("indicators", json.dumps(dict(error="slow down", ip="192.0.2.7")), "download"),
    ("indicators domains", "PK\3\4\0", "a ZIP archive"), ("indicators", "PK\3\4\n\0", "a ZIP"),
    ("indicators", "BZh91AY&SY\0", "bzip2"),
    ("indicators strings", 'alert tcp any any -> any any (content:"a"; sid:1;)', "Suricata"),
], ids=lambda value: ascii(value)[:24])
def test_a_file_for_another_option_is_refused(check, kinds, text, cause):
    for kind in kinds.split():
        assert cause in check(kind, text)


def test_too_much_json_is_refused(check):
    assert "limit of 134217728 bytes" in check("indicators", "[\n" + "{}," * (2**27 // 3 + 1))


def test_the_published_layouts(service, backend):
    def to(address, port, payload=b"", **more):
        client = "fd00::1" if ":" in address else "10.0.0.1"
        return Conversation(30000 + port, hosts=(client, address), server_port=port,
                            **more).say(0, payload).frame

    def query(name):
        return to("10.0.0.2", 53, dns([labels(name)]), protocol=UDP)

    traffic = dict(
        wanted=query(b"wanted.example.com"), other=query(b"other.example.com"),
        ads=query(b"ads.example.net"), page=to("10.0.0.2", 80,
                                               feeds.get(b"wanted.example.com", b"/")),
        file=to("10.0.0.2", 81, feeds.get(b"files.example.net", b"/a?q=1,2")),
        link=to("10.0.0.2", 82, feeds.get(b"harmless.example.org", b"/url/1/")),
        web=to("198.51.100.20", 80), https=to("198.51.100.21", 443), c2=to("198.51.100.21", 5555),
        six=to("2001:db8::1", 443), half=to("203.0.113.200", 1))
    expected = {
        "adblock.txt": "wanted page ads", "dnsmasq.conf": "wanted page ads", "feodo.csv": "web",
        "misp.json": "wanted page https", "mixed.txt": "wanted page https c2 six file",
        "spamhaus-drop.json": "web https c2", "sslbl-certificates.csv": "", "sslbl-ja3.csv": "",
        "stix.json": "wanted page https c2", "threatfox.csv": "wanted page c2 file",
        "urlhaus.csv": "page", "zeek.intel": "wanted page https c2 half file",
        "zone.rpz": "wanted page"}
    found = matched(service, "indicators",
                    {name: corpus.real(f"feeds/{name}").read_bytes() for name in expected}, traffic)
    assert {name: set(each) for name, each in found.items()} == {
        name: set(each.split()) for name, each in expected.items()}
