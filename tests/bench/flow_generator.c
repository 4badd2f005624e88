#include "flow_generator.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#define IDENTIFICATION_AT 18
#define SOURCE_AT 26
#define PROTOCOL_AT 23
#define SEQUENCE_AT 38
#define TCP_PAYLOAD_AT 54

void flow_generator_init(struct flow_generator *flow_generator, const struct frame_set *frame_set,
                         unsigned queue, uint64_t flows)
{
    *flow_generator = (struct flow_generator){frame_set, queue,
                                              .turns = (uint32_t)howmany(flows, frame_set->count)};
    flow_generator->dropped =
        allocate((flow_generator_size(flow_generator) + 1) * sizeof *flow_generator->dropped);
}

void flow_generator_clear(struct flow_generator *flow_generator)
{
    free(flow_generator->dropped);
}

void flow_generator_address(const struct flow_generator *flow_generator, uint64_t number,
                            uint8_t *frames[], size_t count)
{
    const struct frame_set *frame_set = flow_generator->frame_set;
    for (size_t done = 0; done < count;) {
        uint64_t laps = (number + done) / frame_set->count;
        uint32_t source =
            htonl(flow_generator->queue << 24 | (uint32_t)(laps % flow_generator->turns));
        uint32_t sent = (uint32_t)(laps / flow_generator->turns);
        for (size_t i = (number + done) % frame_set->count; i < frame_set->count && done < count;
             i++, done++) {
            /* UDP's goes where it is overwritten, which spares a branch. */
            bool is_tcp = frames[done][PROTOCOL_AT] == IPPROTO_TCP;
            uint32_t sequence = htonl(sent * (frame_set->frames[i].size - TCP_PAYLOAD_AT));
            memcpy(frames[done] + (is_tcp ? SEQUENCE_AT : SOURCE_AT), &sequence, sizeof sequence);
            memcpy(frames[done] + SOURCE_AT, &source, sizeof source);
            if (flow_generator->numbers_packets)
                memcpy(frames[done] + IDENTIFICATION_AT, &(uint16_t){(uint16_t)sent},
                       sizeof(uint16_t));
        }
    }
}

void flow_generator_note_drops(struct flow_generator *flow_generator, uint64_t number,
                               uint64_t count)
{
    for (uint64_t first = number % flow_generator_size(flow_generator); count; first = 0) {
        uint64_t some = MIN(count, flow_generator_size(flow_generator) - first);
        flow_generator->dropped[first]++;
        flow_generator->dropped[first + some]--;
        count -= some;
    }
}

uint64_t flow_generator_kept(const struct flow_generator *flow_generator,
                             const struct oracle *oracle, uint64_t delivered, uint64_t cutoff_bytes)
{
    uint64_t size = flow_generator_size(flow_generator);
    uint64_t kept = 0;
    int64_t dropped = 0;
    for (uint64_t flow = 0; flow < size; flow++) {
        size_t frame = flow % flow_generator->frame_set->count;
        dropped += flow_generator->dropped[flow];
        uint64_t arrived = delivered / size + (flow < delivered % size) - (uint64_t)dropped;
        if (oracle_keeps(oracle, frame))
            kept +=
                MIN(arrived, howmany(cutoff_bytes, flow_generator->frame_set->frames[frame].size));
    }
    return kept;
}
