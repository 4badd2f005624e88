#include "frame_set.h"

#include <stdlib.h>
#include <string.h>

#include <pcap/pcap.h>

#include <gpucap/parse.h>

#include "base/log.h"
#include "block/packet.h"

#define HEADERS_BYTES 54
/* A queue gives each frame a buffer of the largest one's size. */
#define MOST_QUEUE_BYTES (640 * MIB)

uint8_t *frame_set_replace(struct frame_set *frame_set, struct frame *frame, uint32_t size)
{
    frame_set->largest = MAX(frame_set->largest, size);
    frame_set->total_bytes += (uint64_t)size - frame->size;
    free(frame->data);
    *frame = (struct frame){.data = allocate(size), .size = size};
    return frame->data;
}

static uint8_t *add_frame(struct frame_set *frame_set, uint32_t size)
{
    if (powerof2(frame_set->count))
        frame_set->frames = must(reallocarray(frame_set->frames, MAX(2 * frame_set->count, 1),
                                              sizeof *frame_set->frames));
    frame_set->frames[frame_set->count] = (struct frame){0};
    return frame_set_replace(frame_set, &frame_set->frames[frame_set->count++], size);
}

struct payload_view frame_payload(const struct frame *frame)
{
    struct gpucap_layers layers;
    gpucap_parse(frame->data, frame->size, LINK_TYPE_ETHERNET, &layers);
    return (struct payload_view){frame->data + layers.payload, layers.payload_size};
}

static void fill_frame(uint8_t *frame, uint32_t size, bool dns, unsigned short seed[3])
{
    for (uint32_t i = 0; i < HEADERS_BYTES; i++)
        frame[i] = (uint8_t)nrand48(seed);
    bool udp = dns || nrand48(seed) % 2;
    uint8_t *ip = frame + 14;
    uint8_t *transport = ip + 20;
    put_word(frame + 12, 0x0800);
    put_word(ip, 0x4500);
    put_word(ip + 2, size - 14);
    put_word(ip + 6, 0x4000);
    put_word(ip + 8, udp ? 0x4011 : 0x4006);
    put_word(transport, 32768 + (uint32_t)nrand48(seed) % 32768);
    put_word(transport + 2, dns ? 53 : 443);
    if (udp)
        put_word(transport + 4, size - 34);
    else
        put_word(transport + 12, 0x5010);
}

void frame_set_make(struct frame_set *frame_set, size_t count, uint32_t frame_size)
{
    unsigned short seed[3] = {1, 2, 3};
    *frame_set = (struct frame_set){.made_up = true};
    count = MIN(count, MOST_QUEUE_BYTES / MAX(frame_size, 1));
    for (size_t i = 0; i < count; i++) {
        uint32_t imix = i % 12 < 7 ? 64 : i % 12 < 11 ? 590 : 1514;
        add_frame(frame_set, frame_size == FRAME_SET_IMIX ? imix : frame_size);
    }
    for (size_t i = frame_set->count - 1; i > 0; i--) {
        size_t other = (size_t)nrand48(seed) % (i + 1);
        struct frame frame = frame_set->frames[i];
        frame_set->frames[i] = frame_set->frames[other];
        frame_set->frames[other] = frame;
    }
    for (size_t hundred = 0; hundred < frame_set->count; hundred += 100) {
        size_t dns = hundred + (size_t)nrand48(seed) % 100;
        for (size_t i = hundred; i < MIN(hundred + 100, frame_set->count); i++) {
            frame_set->frames[i].chosen = i == dns;
            fill_frame(frame_set->frames[i].data, frame_set->frames[i].size, i == dns, seed);
        }
    }
}

static int read_frames(struct frame_set *frame_set, size_t count, pcap_t *file, const char *path,
                       struct error *error)
{
    if (pcap_datalink(file) != DLT_EN10MB)
        return fail_usage(error, "%s is not an Ethernet capture", path);
    struct pcap_pkthdr *header;
    const u_char *data;
    int status;
    while ((status = pcap_next_ex(file, &header, &data)) == 1) {
        /* A packet that a snaplen cut is filled out with zeros. */
        uint32_t size = MAX(header->len, header->caplen);
        if (size > FRAME_SET_LARGEST_FRAME)
            return fail_usage(error, "%s has a frame of more than %d bytes", path,
                              FRAME_SET_LARGEST_FRAME);
        size_t needed = (frame_set->count + 1) * MAX(frame_set->largest, size);
        if (frame_set->count == count || needed > MOST_QUEUE_BYTES) {
            log_info("replaying the first %zu packets of %s", frame_set->count, path);
            return 0;
        }
        memcpy(add_frame(frame_set, size), data, header->caplen);
    }
    if (status == PCAP_ERROR)
        return fail(error, "cannot read %s: %s", path, pcap_geterr(file));
    return frame_set->count ? 0 : fail_usage(error, "%s holds no packet", path);
}

int frame_set_load(struct frame_set *frame_set, size_t count, const char *path, struct error *error)
{
    char cause[PCAP_ERRBUF_SIZE];
    *frame_set = (struct frame_set){0};
    pcap_t *file = pcap_open_offline(path, cause);
    if (!file)
        return fail(error, "cannot replay %s: %s", path, cause);
    int result = read_frames(frame_set, count, file, path, error);
    pcap_close(file);
    count = MIN(count, MOST_QUEUE_BYTES / MAX(frame_set->largest, 1));
    for (size_t once = frame_set->count; result == 0 && frame_set->count < count;) {
        for (size_t i = 0; i < once; i++) {
            struct frame frame = frame_set->frames[i];
            memcpy(add_frame(frame_set, frame.size), frame.data, frame.size);
        }
    }
    return result;
}

void frame_set_free(struct frame_set *frame_set)
{
    for (size_t i = 0; i < frame_set->count; i++)
        free(frame_set->frames[i].data);
    free(frame_set->frames);
}
