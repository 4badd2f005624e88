#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "capture/magic.h"
#include "capture/write/format.h"

#define NANOSECOND_DIGITS 9
#define PACKET_HEAD_WORDS 7
#define OPTION_HEAD_BYTES 4
#define DROP_COUNT_BYTES 16 /* with the end of the options */
#define STATISTICS_BYTES 88
#define DESCRIPTION_BYTES (48 + 2 * INTERFACE_TEXT_BYTES)
#define REMARK_BYTES 512

static uint8_t *put_32(uint8_t *at, uint32_t value)
{
    return mempcpy(at, &value, sizeof value);
}

static uint8_t *put_two_16(uint8_t *at, unsigned first, size_t second)
{
    return mempcpy(at, (uint16_t[]){(uint16_t)first, (uint16_t)second}, 4);
}

static uint8_t *put_time(uint8_t *at, uint64_t time_ns)
{
    return put_32(put_32(at, (uint32_t)(time_ns >> 32)), (uint32_t)time_ns);
}

static uint8_t *put_padded(uint8_t *at, const void *data, size_t size)
{
    put_32(mempcpy(at, data, size), 0);
    return at + align_up(size, 4);
}

/* An empty one is left out. */
static uint8_t *put_option(uint8_t *at, enum pcapng_option code, const void *value, size_t size)
{
    return size ? put_padded(put_two_16(at, code, size), value, size) : at;
}

static uint8_t *put_text(uint8_t *at, enum pcapng_option code, const char *text)
{
    return put_option(at, code, text, strlen(text));
}

static uint8_t *put_count(uint8_t *at, enum pcapng_option code, uint64_t count)
{
    return count == (uint64_t)COUNT_UNKNOWN ? at : put_option(at, code, &count, sizeof count);
}

static uint8_t *open_block(uint8_t *block, uint32_t type)
{
    return put_32(block, type) + sizeof(uint32_t);
}

static size_t close_block(uint8_t *block, const uint8_t *options, uint8_t *at)
{
    if (at != options)
        at = put_two_16(at, OPTION_END, 0);
    uint32_t length = (uint32_t)(at - block) + sizeof length;
    put_32(at, length);
    put_32(block + sizeof(uint32_t), length);
    return length;
}

static size_t describe(struct encoding *encoding, unsigned number, uint8_t *to)
{
    const struct interface *interface = &encoding->supply.interfaces->items[number];
    encoding->numbers[number] = (uint16_t)++encoding->described;
    if (encoding->numbers[number] == number + 1 && number < LAST_INTERFACE_BIT)
        encoding->verbatim |= interface_bit(number);
    encoding->reserved_bytes += STATISTICS_BYTES;
    uint8_t *options = put_32(put_two_16(open_block(to, BLOCK_INTERFACE), interface->link.type, 0),
                              encoding->layout.snaplen);
    uint8_t *at = put_text(options, INTERFACE_NAME, interface->name);
    at = put_text(at, INTERFACE_DESCRIPTION, interface->description);
    return close_block(to, options,
                       put_option(at, INTERFACE_RESOLUTION, &(uint8_t){NANOSECOND_DIGITS}, 1));
}

static size_t begin_section(struct encoding *encoding, uint8_t *to)
{
    memset(encoding->numbers, 0, sizeof encoding->numbers);
    encoding->verbatim = encoding->described = 0;
    encoding->reserved_bytes =
        DESCRIPTION_BYTES + DROP_COUNT_BYTES + STATISTICS_BYTES + REMARK_BYTES;
    uint8_t *at = put_two_16(put_32(open_block(to, BLOCK_SECTION), PCAPNG_BYTE_ORDER), 1, 0);
    uint8_t *options = put_time(at, UINT64_MAX); /* the section's length is not known */
    return close_block(to, options,
                       put_text(options, SECTION_APPLICATION, "gpucap " GPUCAP_VERSION));
}

/* libpcap refuses a file with unlike interfaces, so none is described without need. */
static size_t header(struct encoding *encoding, uint8_t *to)
{
    size_t size = begin_section(encoding, to);
    for (uint64_t ports = encoding->supply.ports; ports;)
        size += describe(encoding, take_lowest_bit(&ports), to + size);
    return size;
}

static inline size_t put_packet(const struct record *record, uint32_t id, uint64_t lost,
                                uint8_t *to)
{
    const struct packet *packet = &record->packet;
    uint8_t *at = put_time(put_32(open_block(to, BLOCK_ENHANCED_PACKET), id), packet->time_ns);
    at = put_32(put_32(at, packet->size), packet->wire_length);
    uint8_t *options = put_padded(at, packet->data, packet->size);
    at = put_option(options, OPTION_COMMENT, record->comment, record->comment_size);
    return close_block(to, options, lost ? put_count(at, PACKET_DROP_COUNT, lost) : at);
}

static size_t measure(const struct record *record)
{
    return (PACKET_HEAD_WORDS + 1) * sizeof(uint32_t) + align_up(record->packet.size, 4) +
           (record->comment_size ? align_up(record->comment_size + 2 * OPTION_HEAD_BYTES, 4) : 0);
}

/* In a spool, an interface has the run's number for it. Most files use the same. */
static size_t encode(const struct record_layout *layout, const struct record *record, uint8_t *to)
{
    (void)layout;
    return put_packet(record, record->interface, 0, to);
}

static size_t decode(const struct record_layout *layout, const uint8_t *at, struct record *record)
{
    (void)layout;
    struct {
        uint32_t type, length, interface, time_high, time_low, size, wire_length;
    } head;
    static_assert(sizeof head == PACKET_HEAD_WORDS * sizeof(uint32_t), "no padding");
    memcpy(&head, at, sizeof head);
    *record = (struct record){{at + sizeof head, head.size, head.wire_length,
                               (uint64_t)head.time_high << 32 | head.time_low},
                              .interface = head.interface};
    if (head.length > measure(record)) {
        const uint8_t *option = record->packet.data + align_up(head.size, 4);
        uint16_t code_and_size[2];
        memcpy(code_and_size, option, OPTION_HEAD_BYTES);
        record->comment = (const char *)option + OPTION_HEAD_BYTES;
        record->comment_size = code_and_size[1];
    }
    return head.length;
}

const struct record_coding coding_pcapng = {measure, encode, decode};

static size_t rewrite(struct encoding *encoding, const struct record *record, uint8_t *to)
{
    return put_packet(record, encoding->numbers[record->interface] - 1u, encoding->lost_before, to);
}

/* pcapng has no field for what is lost after an interface has delivered it. */
static uint8_t *put_later_losses(const struct encoding *encoding, uint8_t *at)
{
    struct sink_counts counts = sink_count(encoding->sink);
    uint64_t unjudged = counter_get(&encoding->supply.interfaces->unjudged);
    if (!unjudged && !sink_counts_lost(counts))
        return at;
    char text[REMARK_BYTES];
    int size = snprintf(text, sizeof text, "Also dropped, from all interfaces: unjudged %" PRIu64,
                        unjudged);
    for (int cause = 0; cause < LOSS_COUNT; cause++)
        if (counts.lost[cause])
            size += snprintf(text + size, sizeof text - (size_t)size, ", %s %" PRIu64,
                             loss_names[cause], counts.lost[cause]);
    return put_text(at, OPTION_COMMENT, text);
}

static size_t put_statistics(const struct encoding *encoding, unsigned number, uint8_t *to)
{
    const struct interfaces *interfaces = encoding->supply.interfaces;
    const struct interface *interface = &interfaces->items[number];
    uint64_t now_ns = clock_read(CLOCK_REALTIME);
    uint32_t id = encoding->numbers[number] - 1u;
    uint8_t *options = put_time(put_32(open_block(to, BLOCK_STATISTICS), id), now_ns);
    uint8_t *at = id ? options : put_later_losses(encoding, options);
    if (interfaces->live) {
        at = put_time(put_two_16(at, STATISTICS_START, 8), encoding->started_ns);
        at = put_time(put_two_16(at, STATISTICS_END, 8), now_ns);
    }
    at = put_count(at, STATISTICS_RECEIVED, counter_get(&interface->received));
    at = put_count(at, STATISTICS_INTERFACE_DROPS, counter_get(&interface->missed));
    return close_block(to, options,
                       put_count(at, STATISTICS_SYSTEM_DROPS, counter_get(&interface->dropped)));
}

static size_t trailer(struct encoding *encoding, uint8_t *to)
{
    const struct interfaces *interfaces = encoding->supply.interfaces;
    /* libpcap refuses a file with no interface, too. */
    size_t size = encoding->described ? 0 : describe(encoding, 0, to);
    for (unsigned i = 0; interfaces->counted && i < interfaces_count(interfaces); i++)
        if (encoding->numbers[i])
            size += put_statistics(encoding, i, to + size);
    return size;
}

size_t format_pcapng_notice(uint64_t lost, bool is_last, uint8_t *to)
{
    uint8_t *end = put_32(mempcpy(open_block(to, BLOCK_NOTICE), &lost, sizeof lost), is_last);
    return close_block(to, end, end);
}

static size_t record_size(const uint8_t *at)
{
    uint32_t head[2];
    memcpy(head, at, sizeof head);
    return head[1];
}

const struct format format_pcapng = {&coding_pcapng, record_size, header,
                                     describe,       rewrite,     trailer};

/* `tcpdump -V -` reads each file's name from standard input, and "-" is what follows there. */
static size_t header_for_tcpdump(struct encoding *encoding, uint8_t *to)
{
    size_t size = encoding->layout.nanoseconds ? 0 : 2;
    return size + begin_section(encoding, mempcpy(to, "-\n", size));
}

/* Interfaces of one link type share a description, since libpcap takes two of raw IP for unlike.
 * A listed file ends with a block of no length. libpcap reads no further, and tcpdump goes on to
 * the next name, with its packet numbers, times and TCP connections intact. */
static size_t describe_for_tcpdump(struct encoding *encoding, unsigned number, uint8_t *to)
{
    uint32_t link_type = encoding->supply.interfaces->items[number].link.type;
    uint8_t *at = to;
    if (encoding->described && link_type == encoding->link_type) {
        encoding->numbers[number] = (uint16_t)encoding->described;
        return 0;
    }
    if (encoding->described && !encoding->layout.nanoseconds) {
        at = put_32(put_32(at, 0), 0);
        at += header_for_tcpdump(encoding, at);
    }
    encoding->link_type = link_type;
    return (size_t)(at - to) + describe(encoding, number, at);
}

const struct format format_tcpdump = {&coding_pcapng,       record_size, header_for_tcpdump,
                                      describe_for_tcpdump, rewrite,     trailer};
