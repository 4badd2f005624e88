/* When a service's capture has lost packets, and why. They are kept in a file beside its others,
 * which takes its room at the start, since a full disk is one of the causes. docs/recording.md has
 * the format. */
#pragma once

#include "config/capture.h"

#define LOSSES_ENDING "losses" /* for place_hidden */
#define LOSS_PERIODS 100
#define LOSS_CAUSE_BYTES 16
/* These have no count. */
#define LOSS_RETENTION "retention" /* it has deleted packets from among those that are left */
#define LOSS_CRASH "crash"         /* some stripes may have been behind when the daemon died */
#define LOSS_NOT_UPLOADED "not_uploaded" /* retention has deleted files that S3 does not have */
#define LOSS_MOVED "moved"               /* the capture had a path that it no longer has */

struct loss_period {
    uint64_t first_ns; /* no lost packet was older */
    uint64_t last_ns;  /* or newer */
    uint64_t count;
    char cause[LOSS_CAUSE_BYTES];
};

void loss_period_join(struct loss_period *period, const struct loss_period *other);

/* It starts as zeros. */
struct losses {
    uint64_t since_ns; /* when the file was begun; or 0 */
    size_t count;
    struct loss_period periods[LOSS_PERIODS + 1];
};

/* Periods of one cause are joined if they are close, or else when there are too many. */
void losses_add(struct losses *losses, struct loss_period period);

/* Adds them to the file in that one of the capture's folders, which it makes if need be. Returns
 * false, with errno, if it cannot. */
bool losses_save(const struct losses *fresh, const struct capture_settings *capture, size_t folder);

/* Adds those that have been saved. A capture may have no such file. */
int losses_load(struct losses *losses, const struct capture_settings *capture, struct error *error);
