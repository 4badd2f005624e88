#include <string.h>

#include <pcap/pcap.h>

#include "base/clock.h"
#include "capture/magic.h"
#include "capture/write/format.h"

static size_t header(struct encoding *encoding, uint8_t *to)
{
    struct pcap_file_header file = {
        .magic = encoding->layout.nanoseconds ? PCAP_MAGIC_NANOSECONDS : PCAP_MAGIC_MICROSECONDS,
        .version_major = PCAP_VERSION_MAJOR,
        .version_minor = PCAP_VERSION_MINOR,
        .snaplen = encoding->layout.snaplen,
        .linktype = encoding->supply.link.type | encoding->supply.link.flags,
    };
    encoding->verbatim = UINT64_MAX;
    memcpy(to, &file, sizeof file);
    return sizeof file;
}

static size_t measure(const struct record *record)
{
    return sizeof(struct pcap_record_header) + record->packet.size;
}

static size_t encode(const struct record_layout *layout, const struct record *record, uint8_t *to)
{
    const struct packet *packet = &record->packet;
    uint32_t nanoseconds = (uint32_t)(packet->time_ns % SECOND);
    struct pcap_record_header head = {
        .seconds = (uint32_t)(packet->time_ns / SECOND),
        .fraction = layout->nanoseconds ? nanoseconds : nanoseconds / (uint32_t)US,
        .size = packet->size,
        .wire_length = packet->wire_length,
    };
    memcpy(mempcpy(to, &head, sizeof head), packet->data, head.size);
    return sizeof head + head.size;
}

static size_t decode(const struct record_layout *layout, const uint8_t *at, struct record *record)
{
    struct pcap_record_header head;
    memcpy(&head, at, sizeof head);
    uint64_t time_ns = head.seconds * SECOND + head.fraction * (layout->nanoseconds ? 1 : US);
    *record = (struct record){.packet = {at + sizeof head, head.size, head.wire_length, time_ns}};
    return sizeof head + head.size;
}

static size_t record_size(const uint8_t *at)
{
    struct pcap_record_header head;
    memcpy(&head, at, sizeof head);
    return sizeof head + head.size;
}

const struct format format_pcap = {&(const struct record_coding){measure, encode, decode},
                                   record_size, .header = header};
