#include "programs/client/search.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "rules/device/inner.h"
#include "rules/expression.h"

#define MISSING_NAMED_MOST 5

static int compare(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(struct community_id));
}

static void drop_repeats(struct search *search)
{
    size_t count = 0;
    if (search->count)
        qsort(search->conversations, search->count, sizeof *search->conversations, compare);
    for (size_t i = 0; i < search->count; i++)
        if (!count || compare(&search->conversations[count - 1], &search->conversations[i]))
            search->conversations[count++] = search->conversations[i];
    search->count = count;
}

static int check_count(const struct search *search, struct error *error)
{
    return search->count > SEARCH_CONVERSATIONS_MOST
               ? fail_usage(error, "there can be at most %d conversations",
                            SEARCH_CONVERSATIONS_MOST)
               : 0;
}

int search_add(struct search *search, struct community_id id, struct error *error)
{
    const size_t room = 2 * (size_t)SEARCH_CONVERSATIONS_MOST;
    /* Pages that are never touched cost nothing. */
    if (!search->conversations)
        search->conversations = must(calloc(room, sizeof *search->conversations));
    search->conversations[search->count++] = (struct sought){id, false};
    if (search->count < room)
        return 0;
    drop_repeats(search);
    return check_count(search, error);
}

int search_prepare(struct search *search, struct error *error)
{
    drop_repeats(search);
    search->keys = must(calloc(search->count + 1, sizeof *search->keys));
    for (size_t i = 0; i < search->count; i++)
        search->keys[i] = flow_key_of_id(&search->conversations[i].id);
    if (search->inner) {
        if (expression_compile(search->inner, NULL, DLT_RAW, &search->program, error))
            return fail_within(error, "--inner");
        search->query = query_of(&search->program, FAMILY_RAW);
        expression_bound_loops(&search->program);
    }
    return check_count(search, error);
}

void search_narrow(const struct search *search, struct wish *wish)
{
    wish->inner = search->inner ? &search->query : NULL;
    wish->flows = search->keys;
    wish->flow_count = search->count;
    wish->datagrams = search->datagrams.keys;
    wish->datagram_count = search->datagrams.key_count;
}

static bool suits_inner(const struct search *search, const struct packet *packet,
                        uint32_t link_type)
{
    struct inner inner = inner_of(packet->data, packet->size, link_type);
    struct pcap_pkthdr header = {.caplen = inner.size, .len = inner.wire_length};
    return pcap_offline_filter(&search->program, &header, inner.packet);
}

static struct sought *find(const struct search *search, const struct packet *packet,
                           const struct gpucap_layers *layers)
{
    struct conversation conversation;
    if (!conversation_of(packet->data, layers, &conversation))
        return NULL;
    struct community_id id = community_id_of(&conversation);
    return bsearch(&id, search->conversations, search->count, sizeof *search->conversations,
                   compare);
}

bool search_accepts(struct search *search, const struct packet *packet, uint32_t link_type)
{
    struct gpucap_layers layers;
    gpucap_parse(packet->data, packet->size, link_type, &layers);
    if (!layers.ip_count)
        return false;
    struct sought *sought = search->count ? find(search, packet, &layers) : NULL;
    if (sought)
        sought->is_found = true;
    bool is_wanted =
        (sought || !search->count) && (!search->inner || suits_inner(search, packet, link_type));
    struct ip_fragment fragments[GPUCAP_MAX_HEADERS];
    unsigned count = layers.fragment != GPUCAP_WHOLE || layers.ip_count > 1
                         ? ip_fragments_of(packet, link_type, fragments, COUNT_OF(fragments))
                         : 0;
    if (count && fragments[count - 1].offset)
        is_wanted |= datagrams_want(&search->datagrams, &fragments[--count], packet->time_ns);
    /* An expression alone judges each of the innermost packet's own fragments, as in a rule. */
    for (unsigned i = 0; i < count; i++)
        datagrams_take_first(
            &search->datagrams, &fragments[i], packet->time_ns,
            is_wanted && (search->count || fragments[i].ip != layers.ip[layers.ip_count - 1]));
    return is_wanted;
}

void search_tell_missing(const struct search *search)
{
    size_t missing = 0;
    for (size_t i = 0; i < search->count; i++) {
        char text[COMMUNITY_ID_BYTES];
        community_id_spell(search->conversations[i].id, text);
        if (!search->conversations[i].is_found && missing++ < MISSING_NAMED_MOST)
            log_warning("found no packet of %s", text);
    }
    if (missing > MISSING_NAMED_MOST)
        log_warning("found no packet of %zu further conversations", missing - MISSING_NAMED_MOST);
}

void search_clear(struct search *search)
{
    free(search->conversations);
    free(search->keys);
    pcap_freecode(&search->program);
    free(search->query.clauses);
    datagrams_clear(&search->datagrams);
}
