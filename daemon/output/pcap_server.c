#include "output/pcap_server.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>

#include <pcap/pcap.h>

#include "base/log.h"
#include "block/spool.h"
#include "capture/write/format_pcap.h"
#include "config/endpoint.h"
#include "output/pcap_readers.h"

#define SPOOL_BYTES (64 * MIB)

struct pcap_server {
    struct sink sink;
    struct capture_settings capture;
    struct record_layout layout;

    bool has_finished;
    bool is_stuck;
    atomic_bool is_retired;
    struct pcap_readers readers; /* the spool's thread's */
    struct spool spool;
};

static struct pcap_server *server_of(struct sink *sink)
{
    return CONTAINER_OF(sink, struct pcap_server, sink);
}

static struct record record_of(const struct pcap_server *server, struct packet packet)
{
    packet.size = MIN(packet.size, server->layout.snaplen);
    return (struct record){.packet = packet};
}

static void stage(struct sink *sink, struct sink_batch *batch)
{
    for (uint32_t i = 0, end = 0; i < batch->given.count; i++) {
        struct record record = record_of(server_of(sink), batch->given.packets[i]);
        batch->ends[i] = end += (uint32_t)pcap_record_measure(&record);
    }
}

static void commit(struct sink *sink, struct sink_batch *batch)
{
    spool_commit(&server_of(sink)->spool, batch);
}

static void fill(struct sink *sink, struct sink_batch *batch)
{
    struct pcap_server *server = server_of(sink);
    uint8_t *records = spool_at(&server->spool, batch->place);
    size_t size_bytes = 0;
    for (uint32_t i = batch->filled; i < batch->committed; i++) {
        struct record record = record_of(server, batch->given.packets[i]);
        size_bytes += pcap_record_encode(&server->layout, &record, records + size_bytes);
    }
    spool_publish(&server->spool, batch->place, size_bytes);
}

static bool push(struct sink *sink, bool now)
{
    (void)sink, (void)now;
    return false;
}

static size_t drain(void *context, const uint8_t *records, size_t size_bytes)
{
    struct pcap_server *server = context;
    struct pcap_readers *readers = &server->readers;
    struct sink *sink = &server->sink;
    if (!server->is_retired)
        pcap_readers_accept(readers, size_bytes);
    if (!readers->is_live && !readers->count && !sink->failed) {
        poll(&(struct pollfd){readers->listener, .events = POLLIN}, 1,
             size_bytes ? SPOOL_DELAY_MS : 0);
        return 0;
    }
    struct pcap_progress progress = pcap_readers_serve(
        readers, records, size_bytes, readers->is_live ? SPOOL_BYTES / 4 : SIZE_MAX);
    counter_add(&sink->sent, progress.sent);
    sink_lose(sink, LOSS_QUEUE_FULL, progress.skipped);
    sink_lose(sink, LOSS_LINK_DOWN, progress.unread);
    if (readers->is_live) {
        sink->is_down = !readers->count;
    } else if (progress.unread) {
        struct error error;
        fail(&error, "cannot write %s: its reader has left", sink->place);
        sink_fail(sink, &error);
    }
    return progress.size_bytes;
}

/* With no packets, readers still come and go. At the close, there may be some that it cannot see.
 */
static void tend(void *context, bool idle)
{
    struct pcap_server *server = context;
    if (idle && !server->spool.closing)
        drain(server, spool_at(&server->spool, server->readers.tail), 0);
}

static void finish(struct sink *sink)
{
    struct pcap_server *server = server_of(sink);
    if (server->has_finished)
        return;
    server->has_finished = true;
    server->is_stuck = !spool_close(&server->spool);
    if (!server->is_stuck)
        pcap_readers_close(&server->readers);
}

static int listen_for(const struct capture_settings *capture, const struct pcap_server *earlier,
                      struct error *error)
{
    if (!earlier)
        return endpoint_listen(capture_address(capture->path), true, "PCAP-over-IP", error);
    int fd = fcntl(earlier->readers.listener, F_DUPFD_CLOEXEC, 3);
    return fd < 0 ? fail_errno(error, "cannot serve %s", capture->path) : fd;
}

struct pcap_server *pcap_server_open(const struct capture_settings *capture,
                                     const struct supply *supply, const struct pcap_server *earlier,
                                     struct error *error)
{
    static const struct sink_ops ops = {stage, commit, fill, NULL, push, finish, NULL};
    struct pcap_server *server = allocate(sizeof *server);
    server->capture = capture_copy(capture);
    server->readers.is_live = supply->interfaces->live;
    server->layout =
        (struct record_layout){.snaplen = capture_snaplen(capture, supply->link.snaplen),
                               .nanoseconds = capture->nanoseconds};
    server->sink.ops = &ops;
    server->sink.queue_count = 1;
    server->sink.link_type = supply->link.type;
    server->sink.strips = capture->strip;
    server->sink.is_down = server->readers.is_live;
    server->sink.place = server->readers.place = server->capture.path;
    struct bytes *header = &server->readers.header;
    header->data = allocate(sizeof(struct pcap_file_header));
    header->size = format_pcap.header(&(struct encoding){.supply = *supply, server->layout},
                                      (uint8_t *)header->data);
    struct spool_settings spool = {"server", SPOOL_BYTES, 1, drain, server, tend};
    if ((server->readers.listener = listen_for(capture, earlier, error)) < 0 ||
        spool_open(&server->spool, &spool, error)) {
        pcap_server_free(server);
        return NULL;
    }
    log_info("%s: %s", capture->path,
             server->readers.is_live ? "serving PCAP-over-IP"
                                     : "waiting for a reader of PCAP-over-IP");
    return server;
}

void pcap_server_free(struct pcap_server *server)
{
    if (!server)
        return;
    finish(&server->sink);
    if (server->is_stuck)
        return;
    capture_clear(&server->capture);
    free(server->readers.header.data);
    free(server);
}

struct sink *pcap_server_sink(struct pcap_server *server)
{
    return &server->sink;
}

const struct capture_settings *pcap_server_settings(const struct pcap_server *server)
{
    return &server->capture;
}

void pcap_server_set_in_force(struct pcap_server *server, bool in_force)
{
    server->is_retired = !in_force;
}
