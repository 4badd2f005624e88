/* Where an extraction finds stored packets: a capture's files, or sensors' uploads. */
#pragma once

#include "capture/index/plan.h"
#include "capture/store/losses.h"

struct archive {
    const struct archive_ops *ops;
    /* From the latest plan. Those with no ranges are not needed. */
    struct input_file *files;
    size_t file_count;
    uint64_t total_bytes;
    size_t unreadable;   /* files and folders, each of which has been reported */
    bool is_handed_over; /* a merger has taken the files' descriptors */
    uint64_t latest_ns;  /* of any packet that is known of */
};

/* `sensor` is NULL for this host. */
typedef void loss_listener(void *context, const char *sensor, const struct losses *losses);

struct archive_ops {
    /* Replaces any earlier plan. */
    int (*plan)(struct archive *archive, const struct wish *wish, struct error *error);
    void (*tell_losses)(struct archive *archive, loss_listener *listener, void *context);
    /* The files are about to be read: all, or those that may have first fragments. May be NULL. */
    void (*begin)(struct archive *archive, bool only_firsts);
    /* Logs the totals. Fails if some of the packets may not have been stored yet. */
    int (*conclude)(struct archive *archive, uint64_t bytes_read, uint64_t written,
                    struct error *error);
    void (*free)(struct archive *archive);
};
