#include "generator.h"

#include <string.h>

#include "connections.h"

void generator_copy(const struct generator *generator, uint64_t number, uint8_t *to)
{
    const struct frame *frame = generator_frame(generator, number);
    memcpy(to, frame->data, frame->size);
    if (generator->is_marked)
        to[QUEUE_MARK_AT] = (uint8_t)generator->queue;
}

static void renew(const struct generator *generator, uint64_t number, uint8_t *frames[],
                  size_t count)
{
    const struct frame_set *frame_set = generator->frame_set;
    const struct frame *originals[count];
    /* A NIC writes at no cost to the core, so the generator should not wait for each line. */
    for (size_t i = 0, index = number % frame_set->count; i < count; i++) {
        originals[i] = &frame_set->frames[index];
        __builtin_prefetch(frames[i] + originals[i]->name_at, 1);
        index = index + 1 < frame_set->count ? index + 1 : 0;
    }
    for (size_t i = 0; i < count; i++) {
        const struct frame *frame = originals[i];
        uint64_t state = (number + i) << 8 | generator->queue;
        if (frame->client_at)
            connections_renew(frame, frames[i], (number + i) / frame_set->count, generator->queue);
        else if (generator->names)
            names_renew(generator->names, frame, frames[i], &state);
        else
            workload_readdress(generator->readdressing, frames[i], frame->chosen, &state);
    }
}

void generator_vary(const struct generator *generator, uint64_t number, uint8_t *frames[],
                    size_t count)
{
    if (generator->readdressing || generator->names)
        renew(generator, number, frames, count);
    if (generator->flow_generator.turns)
        flow_generator_address(&generator->flow_generator, number, frames, count);
}

bool generator_made(const struct generator *generator, uint64_t number, const uint8_t *data,
                    size_t size, size_t ignored_bytes)
{
    uint8_t packet[FRAME_SET_LARGEST_FRAME];
    if (generator_frame(generator, number)->size != size)
        return false;
    generator_copy(generator, number, packet);
    generator_vary(generator, number, (uint8_t *[]){packet}, 1);
    return memcmp(packet + ignored_bytes, data + ignored_bytes, size - ignored_bytes) == 0;
}
