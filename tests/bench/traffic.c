/* The packets that go with a made-up list. */
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "workload.h"

#define ADDRESSES_AT 26
#define PORTS_AT 34
#define TRIES 100

static void draw_entry(const struct workload *workload, uint64_t *state, struct entry *entry)
{
    workload_entry(workload, draw_below(state, workload->entries), entry);
}

/* Near misses, or else the hard strings' prefixes, from end to end. */
static void fill_with_near_misses(const struct workload *workload, uint64_t *state,
                                  struct payload_view payload)
{
    for (size_t at = 0; at < payload.size;) {
        struct entry entry = {.size = PREFIX_BYTES + 8};
        if (workload->matching == MATCHING_NEAR) {
            draw_entry(workload, state, &entry);
            entry.example[entry.size - 1] = entry.example[entry.size - 1] == '!' ? '?' : '!';
        } else {
            draw_filling(state, workload->filling, entry.example, entry.size);
            draw_prefix(state, entry.example);
        }
        memcpy(payload.data + at, entry.example, MIN(entry.size, payload.size - at));
        at += entry.size;
    }
}

static bool plant(const struct workload *workload, uint64_t *state, struct payload_view payload)
{
    for (int left = TRIES; left; left--) {
        struct entry entry;
        draw_entry(workload, state, &entry);
        if (entry.size > payload.size)
            continue;
        memcpy(payload.data + draw_below(state, payload.size - entry.size + 1), entry.example,
               entry.size);
        return true;
    }
    return false;
}

static size_t make_query(const char *name, uint8_t *message)
{
    put_word(message + 4, 1);
    uint8_t *at = message + 12;
    for (size_t size; *name; name += size + (name[size] == '.')) {
        size = strcspn(name, ".");
        *at = (uint8_t)size;
        at = mempcpy(at + 1, name, size);
    }
    put_word(at + 1, 1);
    put_word(at + 3, 1);
    return (size_t)(at + 5 - message);
}

/* With a session, 16 cipher suites, and 8 empty extensions before the name. */
static size_t make_hello(const char *name, uint8_t *message)
{
    uint32_t size = (uint32_t)strlen(name);
    uint8_t *at = message + 43;
    *at = 32;
    put_word(at += 33, 32);
    put_word(at += 34, 0x0100);
    put_word(at += 2, 32 + 9 + size);
    at += 2;
    for (uint32_t type = 10; type < 18; type++, at += 4)
        put_word(at, type);
    put_word(at + 2, 5 + size);
    put_word(at + 4, 3 + size);
    put_word(at + 7, size);
    uint32_t total = (uint32_t)((uint8_t *)mempcpy(at + 9, name, size) - message);
    put_word(message, 0x1603);
    put_word(message + 3, total - 5);
    message[5] = 1;
    put_word(message + 7, total - 9);
    return total;
}

/* A DNS query in UDP, and a ClientHello or a request in TCP. Returns whether it had room. */
static bool put_name(const struct workload *workload, uint64_t *state, struct frame *frame,
                     bool listed)
{
    struct entry entry;
    char name[2 * EXAMPLE_BYTES];
    uint8_t message[512] = {0};
    struct payload_view payload = frame_payload(frame);
    draw_entry(workload, state, &entry);
    if (!listed && workload->matching != MATCHING_NEAR)
        workload_entry(workload, workload->entries + draw_below(state, UINT32_MAX), &entry);
    if (!listed)
        entry.example[0] = '0';
    snprintf(name, sizeof name, "www.%s", entry.example);
    bool udp = frame->data[23] == IPPROTO_UDP;
    size_t size = udp               ? make_query(name, message)
                  : draw(state) % 2 ? make_hello(name, message)
                                    : (size_t)snprintf((char *)message, sizeof message,
                                                       "GET /index.html HTTP/1.1\r\nAccept: */*\r\n"
                                                       "Host: %s\r\n\r\n",
                                                       name);
    put_word(frame->data + PORTS_AT, 49152 + draw_below(state, 16384));
    put_word(frame->data + PORTS_AT + 2, udp && size <= payload.size ? 53 : 443);
    if (size > payload.size)
        return false;
    memcpy(payload.data, message, size);
    const uint8_t *word =
        memmem(message, size, entry.example, label_size(entry.example, 0, entry.size));
    frame->name_at = (uint16_t)(payload.data - frame->data + (word - message));
    frame->name_size = (uint8_t)entry.size;
    frame->has_labels = udp;
    return true;
}

/* A frame may be too small to match. The next one that is large enough then takes its turn. */
void workload_fill(const struct workload *workload, struct frame_set *frame_set)
{
    uint64_t state = 1;
    bool due = false;
    for (struct frame *frame = frame_set->frames; frame < frame_set->frames + frame_set->count;
         frame++) {
        struct payload_view payload = frame_payload(frame);
        if (!workload->kind) {
            draw_filling(&state, frame->chosen ? FILLING_RANDOM : workload->filling, payload.data,
                         payload.size);
            continue;
        }
        due |= frame->chosen || workload->matching == MATCHING_ALL;
        draw_filling(&state, workload->filling, payload.data, payload.size);
        if (workload->kind == WORKLOAD_ADDRESSES) {
            frame->chosen = due;
            workload_readdress(workload, frame->data, due, &state);
        } else if (workload->kind == WORKLOAD_DOMAINS) {
            frame->chosen = put_name(workload, &state, frame, due) && due;
        } else {
            if (workload->matching == MATCHING_NEAR || workload->kind == WORKLOAD_HARD_STRINGS)
                fill_with_near_misses(workload, &state, payload);
            frame->chosen = due && plant(workload, &state, payload);
        }
        due &= !frame->chosen;
    }
}

void workload_readdress(const struct workload *workload, uint8_t *frame, bool listed,
                        uint64_t *state)
{
    uint64_t value = draw(state);
    uint32_t words[3] = {(uint32_t)value, (uint32_t)(value >> 32)};
    for (int side = 0; side < 2; side++) {
        bool is_listed = listed && side == (int)(value & 1);
        if (is_listed || workload->matching == MATCHING_NEAR)
            words[side] = workload_address((uint32_t)(words[side] * workload->entries >> 32));
        words[side] = htonl(words[side] | !is_listed);
    }
    /* Above any tunnel's port. */
    words[2] = htonl((uint32_t)(value >> 16) | 0x80008000);
    memcpy(frame + ADDRESSES_AT, words, sizeof words);
}
