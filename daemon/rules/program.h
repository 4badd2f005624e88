/* A program is the rules as a short list of passes, each of them source text that any back end
 * compiles. The first pass finds, for each packet, the rules whose ports and expressions take it;
 * lists narrow that; and last, each user's kernel narrows its own rule's bit. */
#pragma once

#include "block/layout.h"
#include "block/worker_ring.h"
#include "config/settings.h"

#define MAX_PASSES (2 + MAX_RULES)

enum pass_kind {
    PASS_MATCH,
    PASS_KERNEL,
    /* Stored last, if there are lists or flows. Those are data, so it only names their kinds. */
    PASS_LISTS,
};

/* What a kernel may do beyond choosing destinations and telling of a packet. */
enum kernel_effect {
    KERNEL_CUTS = 1,
    KERNEL_REWRITES = 2,
    KERNEL_EDITS = KERNEL_CUTS | KERNEL_REWRITES,
    KERNEL_WRITES_BUFFERS = 4,
    KERNEL_RAISES_EVENTS = 8, /* in lEvents */
    KERNEL_REPORTS = 16,      /* by printf or an assert */
    KERNEL_IS_UNKNOWN = 32,   /* it does not compile for the CPU */
};

struct pass {
    uint32_t kind;
    uint32_t owner;     /* a kernel's rule */
    uint32_t rule;      /* the bit that it narrows: that rule's, or one of its own */
    uint32_t sees_all;  /* that bit depends on no condition, rather than on all that are sure */
    uint32_t source_at; /* these four are offsets in the program's text */
    uint32_t path_at;   /* a kernel's file, beside which its includes lie */
    uint32_t origin_at; /* what a message about a kernel starts with */
    uint32_t function_at;
    uint32_t serial; /* it judges one block at a time, in order */
    uint32_t buffer_count;
    uint64_t buffer_bytes[MAX_BUFFERS];
    /* Only for a kernel that has been probed. */
    uint32_t effects;
    uint32_t misses_splits; /* its rule would find them, if it could have a bit of its own */
    uint64_t fingerprint;   /* of its rule's name, its source and its includes */
};

/* One allocation with no pointer in it, so that it is sent to a worker as it is. */
struct program {
    uint64_t size_bytes;
    struct results_shape shape;
    struct tunnel_ports tunnel_ports;
    /* These two follow from the settings. A change takes effect in program_extend. */
    uint32_t flow_key;
    uint32_t wants;     /* of a flow request, whatever the rules */
    uint32_t debugging; /* an enum debugging */
    uint32_t probed; /* an enum backend, to learn its kernels' effects there; or 0, to run them */
    uint32_t pass_count; /* kernel n is pass n + 1 */
    struct pass passes[MAX_PASSES];
    char text[];
};

static inline const char *pass_source(const struct program *program, const struct pass *pass)
{
    return program->text + pass->source_at;
}

static inline const char *pass_path(const struct program *program, const struct pass *pass)
{
    return program->text + pass->path_at;
}

static inline const char *pass_origin(const struct program *program, const struct pass *pass)
{
    return program->text + pass->origin_at;
}

static inline const char *pass_function(const struct program *program, const struct pass *pass)
{
    return program->text + pass->function_at;
}

static inline const struct pass *program_kernel(const struct program *program, unsigned kernel)
{
    return &program->passes[1 + kernel];
}

/* A bit for each kernel. */
static inline uint64_t program_kernels(const struct program *program)
{
    return bits_below(program->shape.kernel_count);
}

/* Among a verdict's rules: the bits of their own that kernels have. */
static inline uint64_t program_kernel_bits(const struct program *program)
{
    uint64_t bits = 0;
    for (unsigned kernel = 0; kernel < program->shape.kernel_count; kernel++) {
        const struct pass *pass = program_kernel(program, kernel);
        bits |= (uint64_t)(pass->rule != pass->owner) << pass->rule;
    }
    return bits;
}

static inline bool program_kernel_rewrites(const struct program *program, unsigned kernel)
{
    return program->shape.rewriting >> kernel & 1;
}

/* What a block needs for its struct gpucap_kit and its records, with any of the kernels. */
static inline size_t program_kit_bytes(const struct program *program)
{
    const uint32_t *before = program->shape.records_before;
    size_t most = 0;
    for (unsigned kernel = 0; kernel < program->shape.kernel_count; kernel++)
        most = MAX(most, before[kernel + 1] - before[kernel]);
    return sizeof(struct gpucap_kit) + BLOCK_PACKETS * most;
}
