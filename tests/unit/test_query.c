/* An index may skip a span only if the filter would accept none of its packets. */
#include <stdio.h>

#include "capture/index/query.h"
#include "check.h"

#define PACKET_BYTES 100
#define PACKETS 400

static const int dlts[FAMILY_OTHER] = {DLT_EN10MB, DLT_RAW, DLT_LINUX_SLL, DLT_LINUX_SLL2};

#define PICK(seed, array) (array)[random_below(seed, COUNT_OF(array))]

/* Of few different bytes, so that the fields that the expressions name turn up anywhere. */
static struct packet make_packet(unsigned short seed[3], enum family family, uint8_t *data)
{
    static const uint16_t types[] = {0x800, 0x800, 0x800, 0x86dd, 0x806, 0x8035, 0x8847};
    static const uint8_t protocols[] = {6, 6, 17, 132, 1, 44};
    static const uint8_t starts[] = {14, 0, 16, 20};
    for (size_t i = 0; i < PACKET_BYTES; i++)
        data[i] = random_below(seed, 6) ? 1 : 2;
    size_t at = starts[family];
    for (; family == FAMILY_ETHERNET && at < 36 && !random_below(seed, 3); at += 4)
        memcpy(data + at - 2, &(uint16_t){htons(0x8100)}, 2);
    uint16_t type = PICK(seed, types);
    if (at)
        memcpy(family == FAMILY_SLL2 ? data : data + at - 2, &(uint16_t){htons(type)}, 2);
    data[at] = (uint8_t)((type == 0x86dd ? 0x60 : 0x40) | random_below(seed, 8));
    data[at + (type == 0x86dd ? 6 : 9)] = PICK(seed, protocols);
    if (type != 0x86dd && random_below(seed, 4))
        memset(data + at + 6, 0, 2);
    return (struct packet){data,
                           random_below(seed, 4) ? PACKET_BYTES : random_below(seed, PACKET_BYTES),
                           PACKET_BYTES, 0};
}

static void make_expression(unsigned short seed[3], char *text, size_t size)
{
    static const char *const primitives[] = {
        "host 1.1.1.1",
        "src host 1.1.2.1",
        "dst host 2.1.1.1",
        "host 101:101:101:101:101:101:101:101",
        "port 257",
        "tcp src port 258",
        "udp dst port 513",
        "net 1.1.0.0/16",
        "portrange 257-258",
        "vlan",
        "arp",
        "ip6",
        "mpls",
        "tcp[0:2] = 257",
        "ip[12:4] & 0xff00ffff = 0x1000101",
        "ip[16:4] = 0x1010101",
        "ip[ip[8] + 11:4] = 0x1010101",
        "udp[2:2] + 1 = 258",
        "ip[12:4] != ip[16:4]",
        "ip[0] & 0xf = 5",
    };
    static const char *const joints[] = {" and ", " or ", " and not ", " or not "};
    text_set(text, size, PICK(seed, primitives));
    for (unsigned left = random_below(seed, 4); left; left--) {
        const char *joint = PICK(seed, joints);
        snprintf(text + strlen(text), size - strlen(text), "%s%s", joint, PICK(seed, primitives));
    }
}

/* Adds to the packets that were accepted, and to those that could be skipped. */
static void try_expression(const char *text, enum family family, unsigned short seed[3],
                           size_t counts[2])
{
    static struct draft draft;
    struct bpf_program program;
    pcap_t *handle = pcap_open_dead(dlts[family], PACKET_BYTES);
    if (pcap_compile(handle, &program, text, 1, 0) == 0) {
        struct query query = query_of(&program, family);
        for (int i = 0; i < PACKETS && !query.demands_nothing; i++) {
            uint8_t data[PACKET_BYTES];
            struct packet packet = make_packet(seed, family, data);
            draft_reset(&draft);
            draft_add(&draft, family_link_types[family], &packet);
            draft.digest.span.key_filter_bytes = KEY_FILTER_MAX_BYTES;
            bool accepted = pcap_offline_filter(
                &program, &(struct pcap_pkthdr){.caplen = packet.size, .len = PACKET_BYTES}, data);
            bool skipped = !query_may_match(&query, &draft.digest);
            mock_assert(!accepted || !skipped, text, __FILE__, __LINE__);
            counts[0] += accepted;
            counts[1] += skipped;
        }
        free(query.clauses);
        pcap_freecode(&program);
    }
    pcap_close(handle);
}

TEST(nothing_that_the_filter_accepts_is_skipped)
{
    unsigned short seed[3] = {1, 2, 3};
    for (enum family family = 0; family < FAMILY_OTHER; family++) {
        size_t counts[2] = {0};
        for (int i = 0; i < 300; i++) {
            char text[256];
            make_expression(seed, text, sizeof text);
            try_expression(text, family, seed, counts);
        }
        assert_true(counts[0] > 1000 && counts[1] > 1000);
    }
}

TEST(folding_a_filter_loses_no_key)
{
    static struct draft draft;
    static uint8_t data[2000][PACKET_BYTES];
    for (size_t count = 1; count <= COUNT_OF(data); count *= 3) {
        draft_reset(&draft);
        for (size_t i = 0; i < count; i++) {
            data[i][0] = 0x45;
            memcpy(data[i] + 12, &i, sizeof(uint32_t));
            draft_add(&draft, family_link_types[FAMILY_RAW],
                      &(struct packet){data[i], PACKET_BYTES, 0, 0});
        }
        struct digest *sealed = draft_seal(&draft, 100 * KIB);
        assert_in_range(sealed->span.key_filter_bytes, 8, MIN(2 * KIB, 32 * count));
        for (size_t i = 0; i < count; i++) {
            struct keys keys = keys_of((struct view){data[i], NULL, PACKET_BYTES}, FAMILY_RAW);
            assert_true(keys.count == 2 && digest_may_have(sealed, &keys));
        }
        free(sealed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_that_the_filter_accepts_is_skipped),
        cmocka_unit_test(folding_a_filter_loses_no_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
