#include "output/pcap_readers.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/log.h"

/* Nothing tells of an acknowledgement. */
#define WAIT_MS 1
/* A host that has gone in silence is given up after about a minute. */
#define KEEPALIVE_IDLE_S 30
#define KEEPALIVE_INTERVAL_S 4
#define PATIENCE_MS 60000

#define FOR_EACH_READER(readers)                                                                   \
    for (struct pcap_reader *reader = (readers)->list;                                             \
         reader < (readers)->list + (readers)->count; reader++)

static void owe(struct pcap_reader *reader, const void *bytes, size_t size)
{
    reader->owed = must(realloc(reader->owed, reader->owed_size + size + 1));
    memcpy(reader->owed + reader->owed_size, bytes, size);
    reader->owed_size += size;
}

static void let_go(struct pcap_reader *reader)
{
    close(reader->fd);
    free(reader->owed);
}

static void dismiss(struct pcap_readers *readers, struct pcap_reader *reader)
{
    log_info("%s: %s has left", readers->place, reader->peer);
    let_go(reader);
    *reader = readers->list[--readers->count];
}

/* Until it is sent something, a reader that has closed looks like one that has no more to say. */
static void make_room(struct pcap_readers *readers)
{
    for (unsigned i = 0; i < readers->count && readers->count == PCAP_READERS_MOST; i++)
        if (poll(&(struct pollfd){readers->list[i].fd, .events = POLLRDHUP}, 1, 0) > 0)
            dismiss(readers, &readers->list[i]);
}

static void tune(int fd, bool is_live)
{
    if (is_live)
        setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){PATIENCE_MS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_IDLE_S}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_INTERVAL_S}, sizeof(int));
}

void pcap_readers_accept(struct pcap_readers *readers, size_t size_bytes)
{
    uint64_t start = readers->tail + (readers->is_live ? size_bytes : 0);
    for (unsigned tries = 0; tries < PCAP_READERS_MOST; tries++) {
        struct sockaddr_storage address;
        socklen_t size = sizeof address;
        struct pcap_reader reader = {accept4(readers->listener, (struct sockaddr *)&address, &size,
                                             SOCK_NONBLOCK | SOCK_CLOEXEC),
                                     .start = start, .written = start, .acknowledged = start};
        if (reader.fd < 0)
            return;
        getnameinfo((struct sockaddr *)&address, size, reader.peer, sizeof reader.peer, NULL, 0,
                    NI_NUMERICHOST);
        make_room(readers);
        if (readers->count == PCAP_READERS_MOST) {
            log_warning("%s: %s is refused, since there are %d readers already", readers->place,
                        reader.peer, PCAP_READERS_MOST);
            close(reader.fd);
            continue;
        }
        log_info("%s: %s is reading", readers->place, reader.peer);
        tune(reader.fd, readers->is_live);
        owe(&reader, readers->header.data, readers->header.size);
        readers->list[readers->count++] = reader;
    }
}

/* Returns how much was taken, or -1 if the reader has gone. */
static ssize_t send_some(const struct pcap_reader *reader, const uint8_t *bytes, size_t size)
{
    ssize_t sent = size ? send(reader->fd, bytes, size, MSG_NOSIGNAL) : 0;
    return sent < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : sent;
}

/* Returns whether the reader is still there. Whatever it sends means nothing. */
static bool serve(struct pcap_reader *reader, const uint8_t *records, uint64_t tail, uint64_t end)
{
    ssize_t paid = send_some(reader, reader->owed, reader->owed_size);
    if (paid > 0)
        memmove(reader->owed, reader->owed + paid, reader->owed_size -= (size_t)paid);
    ssize_t sent =
        paid < 0 || reader->owed_size || reader->written >= end
            ? MIN(paid, 0)
            : send_some(reader, records + (reader->written - tail), end - reader->written);
    reader->written += (uint64_t)MAX(sent, 0);
    int queued = 0;
    ioctl(reader->fd, SIOCOUTQ, &queued);
    uint64_t pending = (uint64_t)queued + reader->owed_size;
    reader->acknowledged =
        MAX(reader->acknowledged, reader->written - MIN(reader->written, pending));
    recv(reader->fd, NULL, MIB, MSG_TRUNC);
    return sent >= 0 && poll(&(struct pollfd){.fd = reader->fd}, 1, 0) <= 0;
}

/* Moves past the records that end by `until`, or with `passes` that start before it. Returns their
 * number. */
static uint64_t pass_records(const uint8_t *records, size_t *at, size_t until, bool passes)
{
    uint64_t count = 0;
    for (size_t end;
         *at < until && ((end = *at + format_pcap.record_size(records + *at)) <= until || passes);
         count++)
        *at = end;
    return count;
}

/* What the slowest have been given may yet reach them, so it counts as sent. They then get the rest
 * of the record that they are in, and go on from halfway to the fastest, or from where a reader
 * that is not so far behind is. */
static void skip(struct pcap_readers *readers, const uint8_t *records, uint64_t fastest,
                 size_t lag_bytes, struct pcap_progress *progress)
{
    uint64_t target = fastest - lag_bytes / 2 - readers->tail;
    FOR_EACH_READER(readers)
    {
        if (fastest - reader->acknowledged <= lag_bytes)
            target = MIN(target, reader->acknowledged - readers->tail);
    }
    size_t given = target;
    FOR_EACH_READER(readers)
    given = MIN(given, reader->written - readers->tail);
    size_t start = progress->size_bytes;
    progress->sent += pass_records(records, &progress->size_bytes, given, true);
    progress->skipped += pass_records(records, &progress->size_bytes, target, true);
    uint64_t place = readers->tail + progress->size_bytes;
    FOR_EACH_READER(readers)
    {
        reader->acknowledged = MAX(reader->acknowledged, place);
        if (reader->written >= place)
            continue;
        size_t written = reader->written - readers->tail;
        size_t end = start;
        pass_records(records, &end, written, true);
        owe(reader, records + written, end - written);
        reader->written = place;
        if (end == progress->size_bytes)
            continue;
        if (!reader->is_behind)
            log_warning("%s: %s reads too slowly, and loses packets", readers->place, reader->peer);
        reader->is_behind = true;
    }
}

static void wait_for_room(struct pcap_readers *readers, uint64_t end)
{
    struct pollfd fds[PCAP_READERS_MOST];
    FOR_EACH_READER(readers)
    fds[reader - readers->list] = (struct pollfd){
        reader->fd, .events = reader->written < end || reader->owed_size ? POLLOUT : 0};
    poll(fds, readers->count, WAIT_MS);
}

struct pcap_progress pcap_readers_serve(struct pcap_readers *readers, const uint8_t *records,
                                        size_t size_bytes, size_t lag_bytes)
{
    uint64_t end = readers->tail + size_bytes;
    uint64_t slowest = end;
    uint64_t fastest = readers->tail;
    uint64_t wanted = end;        /* no reader that is left wants what lies before this */
    uint64_t had = readers->tail; /* by those that leave */
    for (unsigned i = 0; i < readers->count;) {
        struct pcap_reader *reader = &readers->list[i];
        if (serve(reader, records, readers->tail, end)) {
            slowest = MIN(slowest, reader->acknowledged);
            fastest = MAX(fastest, reader->acknowledged);
            wanted = MIN(wanted, MAX(reader->start, readers->tail));
            i++;
        } else {
            had = reader->start <= readers->tail ? MAX(had, reader->acknowledged) : had;
            dismiss(readers, reader);
        }
    }
    struct pcap_progress progress = {0};
    size_t *at = &progress.size_bytes;
    progress.sent = pass_records(records, at, MIN(had, wanted) - readers->tail, false);
    progress.unread = pass_records(records, at, wanted - readers->tail, false);
    progress.sent += pass_records(records, at, slowest - readers->tail, false);
    if (fastest > slowest && fastest - slowest > lag_bytes)
        skip(readers, records, fastest, lag_bytes, &progress);
    if (size_bytes && !progress.size_bytes)
        wait_for_room(readers, end);
    readers->tail += progress.size_bytes;
    return progress;
}

/* A reader that connects again at once must not find the port open. */
void pcap_readers_close(struct pcap_readers *readers)
{
    if (readers->listener >= 0)
        close(readers->listener);
    readers->listener = -1;
    FOR_EACH_READER(readers)
    let_go(reader);
    readers->count = 0;
}
