/* A bounded ring of records with a thread that drains it, for sinks whose system calls may
 * block. The ring is mapped twice in a row, so every record and every backlog is contiguous. */
#pragma once

#include "base/counter.h"
#include "base/doorbell.h"
#include "base/thread.h"
#include "block/sink.h"

struct spool_settings {
    const char *thread_name;
    size_t size_bytes;  /* a power of two, and a page or more */
    size_t batch_bytes; /* a smaller backlog waits for more, for SPOOL_DELAY_MS at most */
    /* The spool's thread. Deals with some whole records and returns their size. It must come back
     * soon after `closing` is set; a signal interrupts its system calls then. */
    size_t (*drain)(void *context, const uint8_t *records, size_t size_bytes);
    void *context;
    /* The spool's thread; may be NULL. Called whenever the records that could wait no longer have
     * been drained, traffic or not, and last of all once `closing` is set. `idle` says that no
     * batch is waiting. */
    void (*tend)(void *context, bool idle);
};

#define SPOOL_DELAY_MS 100

struct spool {
    struct spool_settings settings;
    uint8_t *ring;
    struct thread thread;
    atomic_bool closing;
    uint64_t closing_ns; /* since when */
    atomic_bool nudged;

    uint64_t reserved CACHE_ALIGNED; /* whoever may commit has this and the next */
    uint64_t room_end;
    counter published CACHE_ALIGNED;
    counter due; /* what lies before this waits no longer */
    struct doorbell doorbell;
    counter drained CACHE_ALIGNED;
};

int spool_open(struct spool *spool, const struct spool_settings *settings, struct error *error);

/* One thread at a time. Whether so many more bytes can be reserved. */
static inline bool spool_has_room(struct spool *spool, size_t size_bytes)
{
    if (spool->reserved + size_bytes > spool->room_end)
        spool->room_end = counter_get(&spool->drained) + spool->settings.size_bytes;
    return spool->reserved + size_bytes <= spool->room_end;
}

/* Likewise. A commit, for a batch whose `ends` are set: takes as many packets as there is room for,
 * and sets `place` to where the first goes. */
void spool_commit(struct spool *spool, struct sink_batch *batch);

static inline uint8_t *spool_at(const struct spool *spool, uint64_t place)
{
    return spool->ring + (place & (spool->settings.size_bytes - 1));
}

/* Any thread. Hands the records in a reserved place to the spool's thread, once those before them
 * have been. */
void spool_publish(struct spool *spool, uint64_t place, size_t size_bytes);

/* One thread at a time. What is published no longer waits for a batch. */
void spool_flush(struct spool *spool);

/* Any thread. Has what is published drained now, and then `tend` called. */
void spool_nudge(struct spool *spool);

/* Begins what spool_close does, so that several spools can be closed in the time of one. */
void spool_begin_close(struct spool *spool);

/* Ends the thread, leaving any backlog. Returns false if the thread is stuck in the kernel; the
 * spool and its context must then never be freed. */
bool spool_close(struct spool *spool);
