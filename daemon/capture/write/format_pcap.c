#include "capture/write/format_pcap.h"

#include <pcap/pcap.h>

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

const struct format format_pcap = {
    &(const struct record_coding){pcap_record_measure, pcap_record_encode, decode}, record_size,
    .header = header};
