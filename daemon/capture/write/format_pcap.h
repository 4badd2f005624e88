/* pcap's record coding, for the loops that are worth a version of their own. */
#pragma once

#include <string.h>

#include "base/clock.h"
#include "capture/magic.h"
#include "capture/write/format.h"

static inline size_t pcap_record_measure(const struct record *record)
{
    return sizeof(struct pcap_record_header) + record->packet.size;
}

static inline size_t pcap_record_encode(const struct record_layout *layout,
                                        const struct record *record, uint8_t *to)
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
