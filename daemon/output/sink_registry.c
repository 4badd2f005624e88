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
static struct account *use_account(struct sink_registry *sink_registry, const char *name,
                                   bool is_rule)
{
    struct account **link = &sink_registry->accounts;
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
    account->next = sink_registry->accounts;
    account->users++;
    return sink_registry->accounts = account;
}

struct account *sink_registry_rule(struct sink_registry *sink_registry, const char *name)
{
    return use_account(sink_registry, name, true);
}

static struct outlet *add_outlet(struct sink_registry *sink_registry, const char *name,
                                 struct destination *destination)
{
    struct outlet *outlet = allocate(sizeof *outlet);
    outlet->account = use_account(sink_registry, name, false);
    outlet->destination = destination;
    outlet->serial = ++sink_registry->outlets_opened;
    outlet->next = sink_registry->outlets;
    return sink_registry->outlets = outlet;
}

struct outlet *sink_registry_port(struct sink_registry *sink_registry, const char *name,
                                  struct destination *destination)
{
    struct outlet *outlet = sink_registry->outlets;
    while (outlet && outlet->destination != destination)
        outlet = outlet->next;
    outlet = outlet ? outlet : add_outlet(sink_registry, name, destination);
    outlet->users++;
    return outlet;
}

/* A new writer would do no better on a full disk. */
static bool is_sound(const struct outlet *outlet)
{
    if (!writer_awaits_room(outlet->writer))
        return !outlet->destination->failed && writer_is_at(outlet->writer, NULL);
    char *path = writer_path(outlet->writer);
    bool has_file = path != NULL;
    free(path);
    return !has_file || writer_is_at(outlet->writer, NULL);
}

static bool serves(const struct outlet *outlet, const struct capture_settings *capture,
                   const struct supply *supply)
{
    return outlet->writer && outlet->users &&
           (outlet->link_type == supply->link.type || capture->format != FORMAT_PCAP) &&
           capture_equals(writer_settings(outlet->writer), capture) && is_sound(outlet);
}

static struct outlet *find_capture(const struct sink_registry *sink_registry,
                                   const struct capture_settings *capture,
                                   const struct supply *supply)
{
    struct outlet *outlet = sink_registry->outlets;
    while (outlet && !serves(outlet, capture, supply))
        outlet = outlet->next;
    return outlet;
}

/* A failed file keeps its lock until it is closed. A failed stream has lost its reader. */
static bool is_writing(const struct outlet *outlet, const char *path)
{
    struct stat status;
    return outlet->writer && writer_is_at(outlet->writer, path) &&
           (!outlet->destination->failed || (stat(path, &status) == 0 && S_ISREG(status.st_mode)));
}

/* A rotation may come between a look at the folder and one at the writer. */
static bool is_rotating_there(const struct outlet *outlet, const char *path)
{
    return outlet->writer && capture_rotates(writer_settings(outlet->writer)) &&
           pattern_claims(writer_settings(outlet->writer), path);
}

static enum opening probe(const struct sink_registry *sink_registry,
                          const struct capture_settings *capture, const struct supply *supply,
                          struct error *error)
{
    if (find_capture(sink_registry, capture, supply))
        return OPENING_KEEPS;
    if (!capture->preserving)
        return OPENING_CREATES;
    if (place_check_folders(capture, error))
        return OPENING_FAILS;
    char *path = place_present(capture);
    bool is_ours = false;
    for (const struct outlet *outlet = sink_registry->outlets; outlet && path;
         outlet = outlet->next)
        is_ours |= is_writing(outlet, path) || is_rotating_there(outlet, path);
    int in_the_way = path ? place_probe(path, is_ours, error) : 0;
    free(path);

    return in_the_way < 0 ? OPENING_FAILS : in_the_way ? OPENING_DISPLACES : OPENING_CREATES;
}

static void begin_waiting(struct sink_registry *sink_registry)
{
    sink_registry->is_waiting = true;
    pthread_mutex_unlock(sink_registry->lock);
}

static void end_waiting(struct sink_registry *sink_registry)
{
    pthread_mutex_lock(sink_registry->lock);
    sink_registry->is_waiting = false;
}

enum opening sink_registry_probe(struct sink_registry *sink_registry,
                                 const struct capture_settings *capture,
                                 const struct supply *supply, struct error *error)
{
    begin_waiting(sink_registry);
    enum opening opening = probe(sink_registry, capture, supply, error);
    end_waiting(sink_registry);
    return opening;
}

struct outlet *sink_registry_capture(struct sink_registry *sink_registry,
                                     const struct capture_settings *capture,
                                     const struct supply *supply, struct error *error)
{
    begin_waiting(sink_registry);
    struct outlet *outlet = find_capture(sink_registry, capture, supply);
    struct writer *writer =
        outlet ? NULL : writer_open(capture, supply, sink_registry->inputs, error);
    end_waiting(sink_registry);
    if (!outlet) {
        if (!writer)
            return NULL;
        outlet = add_outlet(sink_registry, capture->name, writer_destination(writer));
        outlet->writer = writer;
        outlet->link_type = supply->link.type;
    }
    outlet->users++;
    return outlet;
}

struct destination_counts sink_registry_count(const struct sink_registry *sink_registry,
                                              const struct account *account)
{
    struct destination_counts counts = account->closed;
    for (const struct outlet *outlet = sink_registry->outlets; outlet; outlet = outlet->next)
        if (outlet->account == account)
            destination_counts_add(&counts, destination_count(outlet->destination));
    return counts;
}

bool outlet_finish(struct outlet *outlet)
{
    struct destination *destination = outlet->destination;
    destination->ops->finish(destination);
    destination_lose(destination, LOSS_SHUTDOWN, destination_count(destination).queued);
    uint64_t abandoned = destination_count(destination).lost[LOSS_SHUTDOWN];
    if (counter_get(&destination->failures) > outlet->failures_told) {
        struct error error = destination_error(destination);
        error_report(&error);
    }
    if (abandoned)
        log_error("%s: gave up waiting for it to take the last %" PRIu64 " packets",
                  destination->place, abandoned);
    return !destination->failed && !abandoned;
}

static void remove_outlet(struct outlet **link)
{
    struct outlet *outlet = *link;
    *link = outlet->next;
    destination_counts_add(&outlet->account->closed, destination_count(outlet->destination));
    outlet->account->users--;
    writer_free(outlet->writer);
    free(outlet);
}

/* The datapath has let go of it, so this thread may push. */
static bool has_emptied(struct outlet *outlet, uint64_t now_ns, uint64_t patience_ns)
{
    outlet->destination->ops->push(outlet->destination, true);
    struct destination_counts counts = destination_count(outlet->destination);
    if (!outlet->moved_ns || counts.sent != outlet->moved_count)
        outlet->moved_ns = now_ns;
    outlet->moved_count = counts.sent;
    if (!counts.queued)
        return writer_wind_down(outlet->writer) || !patience_ns;
    return writer_has_files(outlet->writer) ? !patience_ns
                                            : now_ns - outlet->moved_ns > patience_ns;
}

static void forget_accounts(struct sink_registry *sink_registry, unsigned spared)
{
    unsigned unused = 0;
    for (struct account **link = &sink_registry->accounts; *link;) {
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

static void hand_on_losses(const struct sink_registry *sink_registry, const struct outlet *closed)
{
    const struct outlet *heir = sink_registry->outlets;
    while (heir && !(heir->account == closed->account && heir->users && heir->writer))
        heir = heir->next;
    if (heir)
        writer_inherit(heir->writer, closed->writer);
}

void sink_registry_tidy(struct sink_registry *sink_registry, uint64_t now_ns, uint64_t patience_ns)
{
    for (struct outlet **link = &sink_registry->outlets; *link && !sink_registry->is_waiting;) {
        if ((*link)->users || !(*link)->writer || !has_emptied(*link, now_ns, patience_ns)) {
            link = &(*link)->next;
            continue;
        }
        outlet_finish(*link);
        hand_on_losses(sink_registry, *link);
        remove_outlet(link);
    }
    forget_accounts(sink_registry, UNUSED_ACCOUNTS);
}

void sink_registry_clear(struct sink_registry *sink_registry)
{
    while (sink_registry->outlets)
        remove_outlet(&sink_registry->outlets);
    forget_accounts(sink_registry, 0);
}
