#include "programs/client/tail.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/signals.h"
#include "programs/client/client.h"

struct tail {
    struct copier copier;
    struct savefile *savefile;
    uint64_t lost; /* by the daemon's latest word, in a packet or in a notice */
    uint64_t lost_in_packets;
    uint64_t lost_before; /* the next packet that is written */
};

static void note_losses(struct tail *tail)
{
    uint64_t lost =
        MAX(tail->lost_in_packets, tail->savefile ? savefile_notice(tail->savefile).lost : 0);
    if (lost && !tail->lost)
        log_warning(
            "this reader is too slow, and is losing packets; the captures are not affected");
    tail->lost = lost;
}

static bool keeps_waiting(void *context)
{
    struct tail *tail = context;
    note_losses(tail);
    return copier_push(&tail->copier);
}

/* Returns as copier_write does. */
static int pass_on(struct tail *tail, struct reading *reading, struct error *error)
{
    tail->lost_in_packets += reading->lost_before;
    note_losses(tail);
    reading->lost_before = tail->lost_before += reading->lost_before;
    int accepted = copier_accepts(&tail->copier, reading, error);
    if (accepted <= 0)
        return accepted ? -1 : !signals_stop_requested();
    tail->lost_before = 0;
    return copier_write(&tail->copier, reading, error);
}

static int copy(struct tail *tail, struct savefile *savefile, struct error *error)
{
    struct reading reading;
    while (savefile_next(savefile, &reading, error) > 0) {
        int result = pass_on(tail, &reading, error);
        if (result <= 0)
            return result;
    }
    if (!copier_push(&tail->copier))
        return 0;
    if (!savefile_notice(savefile).is_last)
        return fail(error, "gpucapd has stopped before this reader had all its packets");
    log_info("gpucapd has stopped");
    return 0;
}

static int follow(int fd, const struct selection *selection, struct error *error)
{
    struct tail tail = {0};
    struct input_file input_file = {"gpucapd's answer", .fd = fd};
    struct vigil vigil = {keeps_waiting, .context = &tail};
    struct catalog *catalog = catalog_new();
    struct savefile *savefile = tail.savefile = savefile_open(&input_file, catalog, &vigil, error);
    int result = -1;
    if (savefile && !interfaces_count(catalog->interfaces))
        fail(error, "gpucapd has described no port");
    else if (savefile && copier_open(&tail.copier, selection, catalog, error) == 0)
        result = copy(&tail, savefile, error);
    struct error closing;
    /* A reader that has seen enough closes the pipe, and a signal need not wait for a stuck one. */
    if (copier_close(&tail.copier, &closing) && result == 0 && !signals_stop_requested() &&
        !strstr(closing.text, strerror(EPIPE))) {
        *error = closing;
        result = -1;
    }
    note_losses(&tail);
    if (tail.lost)
        log_warning("%" PRIu64 " kept packets were lost before this reader could look at them",
                    tail.lost);
    savefile_free(savefile);
    catalog_free(catalog);
    return result;
}

int tail_run(const char *socket, uint64_t timeout_ns, const struct selection *selection,
             struct error *error)
{
    struct client client;
    json_t *answer = NULL;
    signals_catch();
    if (client_open(&client, socket, client_request("tail", NULL), timeout_ns, error))
        return -1;
    client.reads_no_further = true;
    int result = client_wait(&client, timeout_ns, &answer, error);
    json_decref(answer);
    if (result == 0)
        result = follow(client.fd, selection, error);
    client_close(&client);
    return result;
}
