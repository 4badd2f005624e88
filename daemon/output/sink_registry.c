#include "output/sink_registry.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "capture/store/place.h"
#include "config/pattern.h"

/* Totals are kept for this many names that are no longer in use, in case they come back. */
#define UNUSED_ACCOUNTS 128

/* The latest used comes first. */
static struct account *use_account(struct sink_registry *registry, const char *name, bool is_rule)
{
    struct account **link = &registry->accounts;
    while (*link && ((*link)->is_rule != is_rule || strcmp((*link)->name, name) != 0))
        link = &(*link)->next;
    struct account *account = *link;
    if (account) {
        *link = account->next;
    } else {
        account = allocate(sizeof *account);
        account->name = text_copy(name);
        account->is_rule = is_rule;
    }
    account->next = registry->accounts;
    account->users++;
    return registry->accounts = account;
}

struct account *sink_registry_rule(struct sink_registry *registry, const char *name)
{
    return use_account(registry, name, true);
}

struct account *sink_registry_group(struct sink_registry *registry, const char *name)
{
    return use_account(registry, name, false);
}

static struct sink_entry *add_sink_entry(struct sink_registry *registry, const char *name,
                                         struct sink *sink)
{
    struct sink_entry *entry = allocate(sizeof *entry);
    entry->account = use_account(registry, name, false);
    entry->sink = sink;
    entry->next = registry->entries;
    return registry->entries = entry;
}

struct sink_entry *sink_registry_port(struct sink_registry *registry, const char *name,
                                      struct sink *sink)
{
    struct sink_entry *entry = registry->entries;
    while (entry && entry->sink != sink)
        entry = entry->next;
    entry = entry ? entry : add_sink_entry(registry, name, sink);
    entry->users++;
    return entry;
}

static bool serves(const struct sink_entry *entry, const struct capture_settings *capture,
                   const struct supply *supply)
{
    if (!entry->users ||
        (entry->sink->link_type != supply->link.type && !entry->sink->takes_any_link))
        return false;
    if (entry->server)
        return capture_equals(pcap_server_settings(entry->server), capture);
    return entry->writer && capture_equals(writer_settings(entry->writer), capture) &&
           writer_is_sound(entry->writer);
}

/* NULL unless one listens there. */
static const struct pcap_server *find_server(const struct sink_registry *registry, const char *path)
{
    const struct sink_entry *entry = registry->entries;
    while (entry &&
           !(entry->server && strcmp(pcap_server_settings(entry->server)->path, path) == 0))
        entry = entry->next;
    return entry ? entry->server : NULL;
}

static struct sink_entry *find_capture(const struct sink_registry *registry,
                                       const struct capture_settings *capture,
                                       const struct supply *supply)
{
    struct sink_entry *entry = registry->entries;
    while (entry && !serves(entry, capture, supply))
        entry = entry->next;
    return entry;
}

/* A file keeps its lock until it is closed, even if it has failed or its writer has let go of it. A
 * failed stream has lost its reader. */
static bool is_writing(const struct sink_entry *entry, const char *path)
{
    struct stat status;
    if (!entry->writer)
        return false;
    if (stat(path, &status) || !S_ISREG(status.st_mode))
        return writer_is_at(entry->writer, path) && !entry->sink->failed;
    return writer_is_at(entry->writer, path) ||
           (!entry->users && strcmp(writer_settings(entry->writer)->path, path) == 0);
}

/* A rotation may come between a look at the folder and one at the writer. */
static bool is_rotating_there(const struct sink_entry *entry, const char *path)
{
    return entry->writer && capture_rotates(writer_settings(entry->writer)) &&
           pattern_claims(writer_settings(entry->writer), path);
}

static enum opening probe(const struct sink_registry *registry,
                          const struct capture_settings *capture, const struct supply *supply,
                          struct error *error)
{
    if (find_capture(registry, capture, supply) || capture_address(capture->path))
        return OPENING_KEEPS;
    if (!capture->preserving)
        return OPENING_CREATES;
    if (place_check_folders(capture, error))
        return OPENING_FAILS;
    char *path = place_present(capture);
    bool is_ours = false;
    for (const struct sink_entry *entry = registry->entries; entry && path; entry = entry->next)
        is_ours |= is_writing(entry, path) || is_rotating_there(entry, path);
    int in_the_way = path ? place_probe(path, is_ours, error) : 0;
    free(path);

    return in_the_way < 0 ? OPENING_FAILS : in_the_way ? OPENING_DISPLACES : OPENING_CREATES;
}

static void begin_waiting(struct sink_registry *registry)
{
    registry->is_waiting = true;
    pthread_mutex_unlock(registry->lock);
}

static void end_waiting(struct sink_registry *registry)
{
    pthread_mutex_lock(registry->lock);
    registry->is_waiting = false;
}

enum opening sink_registry_probe(struct sink_registry *registry,
                                 const struct capture_settings *capture,
                                 const struct supply *supply, struct error *error)
{
    begin_waiting(registry);
    enum opening opening = probe(registry, capture, supply, error);
    end_waiting(registry);
    return opening;
}

struct sink_entry *sink_registry_capture(struct sink_registry *registry,
                                         const struct capture_settings *capture,
                                         const struct supply *supply, struct error *error)
{
    begin_waiting(registry);
    struct sink_entry *entry = find_capture(registry, capture, supply);
    struct writer *writer = NULL;
    struct pcap_server *server = NULL;
    if (!entry && capture_address(capture->path))
        server = pcap_server_open(capture, supply, find_server(registry, capture->path), error);
    else if (!entry)
        writer = writer_open(capture, supply, registry->inputs, error);
    end_waiting(registry);
    if (!entry) {
        if (!writer && !server)
            return NULL;
        entry = add_sink_entry(registry, capture->name,
                               writer ? writer_sink(writer) : pcap_server_sink(server));
        entry->writer = writer;
        entry->server = server;
        entry->sink->serial = ++registry->captures_opened;
        entry->sink->lineage = entry->account;
    }
    entry->users++;
    return entry;
}

struct sink_counts sink_registry_count(const struct sink_registry *registry,
                                       const struct account *account)
{
    struct sink_counts counts = account->closed;
    for (const struct sink_entry *entry = registry->entries; entry; entry = entry->next) {
        if (entry->account != account)
            continue;
        /* While a capture is being replaced, both may count the same waiting files. */
        struct sink_counts own = sink_count(entry->sink);
        own.uploads[UPLOAD_BACKLOG_FILES] -=
            MIN(own.uploads[UPLOAD_BACKLOG_FILES], counts.uploads[UPLOAD_BACKLOG_FILES]);
        own.uploads[UPLOAD_BACKLOG_BYTES] -=
            MIN(own.uploads[UPLOAD_BACKLOG_BYTES], counts.uploads[UPLOAD_BACKLOG_BYTES]);
        sink_counts_add(&counts, own);
    }
    return counts;
}

bool sink_entry_finish(struct sink_entry *entry)
{
    struct sink *sink = entry->sink;
    sink->ops->finish(sink);
    sink_lose(sink, LOSS_SHUTDOWN, sink_count(sink).queued);
    uint64_t abandoned = sink_count(sink).lost[LOSS_SHUTDOWN];
    if (counter_get(&sink->failures) > entry->failures_told) {
        struct error error = sink_error(sink);
        error_report(&error);
    }
    if (abandoned)
        log_error("%s: gave up waiting for it to take the last %" PRIu64 " packets", sink->place,
                  abandoned);
    return !sink->failed && !abandoned;
}

static void remove_sink_entry(struct sink_entry **link)
{
    struct sink_entry *entry = *link;
    *link = entry->next;
    struct sink_counts counts = sink_count(entry->sink);
    counts.uploads[UPLOAD_BACKLOG_FILES] = counts.uploads[UPLOAD_BACKLOG_BYTES] = 0;
    sink_counts_add(&entry->account->closed, counts);
    entry->account->users--;
    writer_free(entry->writer);
    pcap_server_free(entry->server);
    free(entry);
}

/* The datapath has let go of it, so this thread may push. */
static bool has_emptied(struct sink_entry *entry, uint64_t now_ns, uint64_t patience_ns)
{
    entry->sink->ops->push(entry->sink, true);
    struct sink_counts counts = sink_count(entry->sink);
    if (!entry->moved_ns || counts.sent != entry->moved_count)
        entry->moved_ns = now_ns;
    entry->moved_count = counts.sent;
    if (!counts.queued)
        return entry->server || writer_wind_down(entry->writer) || !patience_ns;
    return entry->writer && writer_has_files(entry->writer)
               ? !patience_ns
               : now_ns - entry->moved_ns > patience_ns;
}

static void forget_accounts(struct sink_registry *registry, unsigned spared)
{
    unsigned unused = 0;
    for (struct account **link = &registry->accounts; *link;) {
        struct account *account = *link;
        if (account->users || ++unused <= spared) {
            link = &account->next;
            continue;
        }
        *link = account->next;
        free(account->name);
        free(account);
    }
}

static void hand_over(const struct sink_registry *registry, const struct sink_entry *closed)
{
    const struct sink_entry *heir = registry->entries;
    while (heir && !(heir->account == closed->account && heir->users && heir->writer))
        heir = heir->next;
    if (heir && closed->writer)
        writer_inherit(heir->writer, closed->writer);
}

void sink_registry_tidy(struct sink_registry *registry, uint64_t now_ns, uint64_t patience_ns)
{
    for (struct sink_entry **link = &registry->entries; *link && !registry->is_waiting;) {
        if ((*link)->users || !(*link)->sink->serial || !has_emptied(*link, now_ns, patience_ns)) {
            link = &(*link)->next;
            continue;
        }
        sink_entry_finish(*link);
        hand_over(registry, *link);
        remove_sink_entry(link);
    }
    forget_accounts(registry, UNUSED_ACCOUNTS);
}

void sink_registry_clear(struct sink_registry *registry)
{
    while (registry->entries)
        remove_sink_entry(&registry->entries);
    forget_accounts(registry, 0);
}
