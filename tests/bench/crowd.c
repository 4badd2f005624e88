#include "crowd.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#define SOURCE_AT 26
#define PROTOCOL_AT 23
#define SEQUENCE_AT 38
#define TCP_PAYLOAD_AT 54

void crowd_init(struct crowd *crowd, const struct lap *lap, unsigned queue, uint64_t flows)
{
    *crowd = (struct crowd){lap, queue, .turns = (uint32_t)howmany(flows, lap->count)};
    crowd->dropped = allocate((crowd_size(crowd) + 1) * sizeof *crowd->dropped);
}

void crowd_clear(struct crowd *crowd)
{
    free(crowd->dropped);
}

void crowd_dress(const struct crowd *crowd, uint64_t number, uint8_t *frames[], size_t count)
{
    const struct lap *lap = crowd->lap;
    for (size_t done = 0; done < count;) {
        uint64_t laps = (number + done) / lap->count;
        uint32_t source = htonl(crowd->queue << 24 | (uint32_t)(laps % crowd->turns));
        uint32_t sent = (uint32_t)(laps / crowd->turns);
        for (size_t i = (number + done) % lap->count; i < lap->count && done < count; i++, done++) {
            /* UDP's goes where it is overwritten, which spares a branch. */
            bool is_tcp = frames[done][PROTOCOL_AT] == IPPROTO_TCP;
            uint32_t sequence = htonl(sent * (lap->frames[i].size - TCP_PAYLOAD_AT));
            memcpy(frames[done] + (is_tcp ? SEQUENCE_AT : SOURCE_AT), &sequence, sizeof sequence);
            memcpy(frames[done] + SOURCE_AT, &source, sizeof source);
        }
    }
}

void crowd_note_drops(struct crowd *crowd, uint64_t number, uint64_t count)
{
    for (uint64_t first = number % crowd_size(crowd); count; first = 0) {
        uint64_t some = MIN(count, crowd_size(crowd) - first);
        crowd->dropped[first]++;
        crowd->dropped[first + some]--;
        count -= some;
    }
}

uint64_t crowd_kept(const struct crowd *crowd, const struct oracle *oracle, uint64_t delivered,
                    uint64_t cutoff_bytes)
{
    uint64_t size = crowd_size(crowd);
    uint64_t kept = 0;
    int64_t dropped = 0;
    for (uint64_t flow = 0; flow < size; flow++) {
        size_t frame = flow % crowd->lap->count;
        dropped += crowd->dropped[flow];
        uint64_t arrived = delivered / size + (flow < delivered % size) - (uint64_t)dropped;
        if (oracle_keeps(oracle, frame))
            kept += MIN(arrived, howmany(cutoff_bytes, crowd->lap->frames[frame].size));
    }
    return kept;
}
