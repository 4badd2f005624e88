/* The formats in which a capture may be compressed. Each library verifies its format's checksum,
 * and hands over all that it has decoded before it fails. */
#pragma once

#include "base/common.h"

#define CODEC_MAGIC_MAX_BYTES 5

/* A step reads `in`, fills `out`, and says how much of each it used. */
struct codec_buffers {
    const uint8_t *in;
    size_t in_size;
    uint8_t *out;
    size_t out_size;
    size_t in_used;
    size_t out_used;
    const char *cause; /* after CODEC_FAILED */
};

enum codec_result {
    CODEC_GOES_ON,
    CODEC_ENDED, /* one member, frame or stream; a file may have several */
    CODEC_FAILED,
};

struct codec {
    const char *name;
    bool allows_padding; /* zeros may follow a member */

    /* A state serves one member. */
    void *(*begin)(void);
    enum codec_result (*step)(void *state, struct codec_buffers *buffers);
    void (*end)(void *state);
};

/* By a file's first bytes; NULL if it is not compressed. */
const struct codec *codec_of(const uint8_t *head, size_t size);
