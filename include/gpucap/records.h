/* Records: small structs that a filter hands out for a packet, each of which becomes an event. The
 * rule's record_size must be the struct's, and max_records is how many a packet may have. */
#ifndef GPUCAP_RECORDS_H
#define GPUCAP_RECORDS_H

#include <OpenNetK/Kernel.h>

#ifndef GPUCAP_RECORD_BYTES
#error "a filter with records needs the rule's record_size, or gpucap's --record-size"
#endif

/* Between _BEGIN and _END, with aBufferHeader in scope. `record` is a local variable. One too many
 * is counted and left out. */
#define GPUCAP_EMIT(record)                                                                        \
    do {                                                                                           \
        GPUCAP_STATIC_ASSERT(sizeof(record) == GPUCAP_RECORD_BYTES,                                \
                             "record_size must be the size of this record");                       \
        gpucap_emit(aBufferHeader, (const uint8_t *)&(record));                                    \
    } while (0)

GPUCAP_INLINE void gpucap_emit(OPEN_NET_GLOBAL OpenNet_BufferHeader *header, const uint8_t *record)
{
    OPEN_NET_GLOBAL struct gpucap_kit *kit = gpucap_kit(header);
    uint32_t number = kit->emitted[OPEN_NET_PACKET_INDEX]++;
    OPEN_NET_GLOBAL uint8_t *records = (OPEN_NET_GLOBAL uint8_t *)(kit + 1);
    uint32_t at = (OPEN_NET_PACKET_INDEX * GPUCAP_MAX_RECORDS + number) * GPUCAP_RECORD_BYTES;
    for (uint32_t i = 0; number < GPUCAP_MAX_RECORDS && i < GPUCAP_RECORD_BYTES; i++)
        records[at + i] = record[i];
}

#endif
