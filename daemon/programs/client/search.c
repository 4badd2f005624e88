#include "programs/client/search.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "rules/device/inner.h"
#include "rules/expression.h"

#define MISSING_NAMED_MOST 5
#define GROWTH 4096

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
    return search->count + search->fragments.count > SEARCH_CONVERSATIONS_MOST
               ? fail_usage(error, "there can be at most %d conversations",
                            SEARCH_CONVERSATIONS_MOST)
               : 0;
}

void search_add(struct search *search, struct community_id id)
{
    if (search->count % GROWTH == 0)
        search->conversations = must(reallocarray(search->conversations, search->count + GROWTH,
                                                  sizeof *search->conversations));
    search->conversations[search->count++] = (struct sought){id, false};
}

int search_check_size(struct search *search, struct error *error)
{
    if (search->count + search->fragments.count < 2 * (size_t)SEARCH_CONVERSATIONS_MOST)
        return 0;
    drop_repeats(search);
    return check_count(search, error);
}

static void make_keys(struct search *search)
{
    drop_repeats(search);
    free(search->keys);
    uint64_t *key = search->keys =
        must(calloc(search->count + search->fragments.count + 1, sizeof *search->keys));
    for (size_t i = 0; i < search->count; i++)
        *key++ = flow_key_of_id(&search->conversations[i].id);
    for (size_t i = 0; i < search->fragments.count; i++)
        *key++ = flow_key_of_datagram(&search->fragments.items[i].stamp.name);
}

int search_prepare(struct search *search, struct error *error)
{
    event_fragments_sort(&search->fragments);
    make_keys(search);
    if (search->inner) {
        if (expression_compile_for_link(search->inner, DLT_RAW, false, &search->program, error))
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
    wish->flow_count = search->count + search->fragments.count;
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

static bool is_sought(const struct search *search, const struct conversation *conversation)
{
    struct community_id id = community_id_of(conversation);
    struct sought *sought =
        bsearch(&id, search->conversations, search->count, sizeof *search->conversations, compare);
    if (sought)
        sought->is_found = true;
    return sought;
}

bool search_accepts(struct search *search, const struct packet *packet, uint32_t link_type)
{
    struct gpucap_layers layers;
    gpucap_parse(packet->data, packet->size, link_type, &layers);
    if (!layers.ip_count)
        return false;
    struct conversation conversation;
    bool is_by_conversation = search_is_by_conversation(search);
    bool is_known = is_by_conversation && conversation_of(packet->data, &layers, &conversation);
    bool is_wanted =
        (!is_by_conversation || (is_known && search->count && is_sought(search, &conversation))) &&
        (!search->inner || suits_inner(search, packet, link_type));
    struct ip_fragment fragments[GPUCAP_MAX_HEADERS];
    unsigned count = ip_fragments_in(packet, link_type, &layers, fragments);
    if (search_is_placing(search))
        event_fragments_take(&search->fragments, fragments, count, packet->time_ns,
                             is_known ? &conversation : NULL);
    for (unsigned i = 0; i < count && !search_is_placing(search); i++)
        is_wanted |= event_fragments_want(&search->fragments, &fragments[i], packet->time_ns) &&
                     (!search->inner || suits_inner(search, packet, link_type));
    if (count && fragments[count - 1].offset)
        is_wanted |= datagrams_want(&search->datagrams, &fragments[--count], packet->time_ns);
    /* An expression alone judges each of the innermost packet's own fragments, as in a rule. */
    for (unsigned i = 0; i < count; i++)
        datagrams_take_first(
            &search->datagrams, &fragments[i], packet->time_ns,
            is_wanted && (is_by_conversation || fragments[i].ip != layers.ip[layers.ip_count - 1]));
    return is_wanted;
}

static void take_conversation(void *search, struct community_id id)
{
    search_add(search, id);
}

static void place_fragments(struct search *search)
{
    bool goes_on = event_fragments_place(&search->fragments, take_conversation, search) &&
                   ++search->placing_passes < GPUCAP_MAX_IP_LAYERS;
    search->has_placed_fragments = !goes_on;
    if (!goes_on && search->fragments.count)
        log_warning("%zu of the events are of datagrams whose first fragment was not found; "
                    "they give any other fragments that are stored, and no conversation",
                    search->fragments.count);
    make_keys(search);
}

bool search_end_pass(struct search *search)
{
    bool is_placing = search_is_placing(search);
    if (is_placing)
        place_fragments(search);
    return datagrams_end_pass(&search->datagrams) || is_placing;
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
    event_fragments_clear(&search->fragments);
    free(search->keys);
    pcap_freecode(&search->program);
    free(search->query.clauses);
    datagrams_clear(&search->datagrams);
}
