#include "programs/client/tail.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/signals.h"
#include "block/packet_filter.h"
#include "programs/client/client.h"
#include "rules/live_expression.h"

/* A longer one is not worth compiling twice, only to find it too long for the daemon. */
#define SHARED_EXPRESSION_BYTES 1024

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

/* Lets the daemon leave out what the expression does not want, if that is simple enough. The
 * program stays empty otherwise. */
static json_t *make_request(const char *expression, struct bpf_program *shared)
{
    json_t *request = client_request("tail", NULL);
    struct error ignored;
    if (!expression || strlen(expression) > SHARED_EXPRESSION_BYTES ||
        live_expression_compile(expression, DLT_EN10MB, false, shared, &ignored))
        return request;
    if (packet_filter_set(&(struct packet_filter){0}, shared->bf_insns, shared->bf_len, &ignored)) {
        pcap_freecode(shared);
        return request;
    }
    json_t *list = must(json_array());
    for (const struct bpf_insn *step = shared->bf_insns; step < shared->bf_insns + shared->bf_len;
         step++)
        json_array_append_new(
            list, json_pack("[iiiI]", step->code, step->jt, step->jf, (json_int_t)step->k));
    json_object_set_new(request, "bpf", list);
    return request;
}

/* A host's name might give other addresses the second time. */
static void use_shared(struct copier *copier, struct bpf_program *shared)
{
    for (unsigned i = 0; i < copier->compiled && shared->bf_len; i++) {
        if (copier->catalog->kinds[i].link.type != LINK_TYPE_ETHERNET)
            continue;
        pcap_freecode(&copier->programs[i]);
        copier->programs[i] = *shared;
        *shared = (struct bpf_program){0};
    }
}

static int follow(int fd, const struct selection *selection, struct bpf_program *shared,
                  struct error *error)
{
    struct tail tail = {0};
    struct input_file input_file = {"gpucapd's answer", .fd = fd};
    struct vigil vigil = {keeps_waiting, .context = &tail};
    struct catalog *catalog = catalog_new();
    struct savefile *savefile = tail.savefile = savefile_open(&input_file, catalog, &vigil, error);
    int result = -1;
    if (savefile && !interfaces_count(catalog->interfaces)) {
        fail(error, "gpucapd has described no port");
    } else if (savefile && copier_open(&tail.copier, selection, catalog, error) == 0) {
        use_shared(&tail.copier, shared);
        result = copy(&tail, savefile, error);
    }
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
    struct bpf_program shared = {0};
    json_t *answer = NULL;
    json_t *request = make_request(selection->expression, &shared);
    signals_catch();
    int result = client_open(&client, socket, request, timeout_ns, error);
    client.reads_no_further = true;
    if (result == 0)
        result = client_wait(&client, timeout_ns, &answer, error);
    json_decref(answer);
    if (result == 0)
        result = follow(client.fd, selection, &shared, error);
    client_close(&client);
    pcap_freecode(&shared);
    return result;
}
