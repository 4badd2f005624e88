/* Matches that the daemon has found itself, because they began in an earlier packet or had to be
 * decoded. */
#pragma once

#include "lists/device/names.h"
#include "lists/set.h"

struct find {
    const struct list *list;
    uint32_t entry;
    bool is_plain; /* the packet holds it by itself */
    struct find *next;
    const struct packet *joined; /* what the packet completes as an IP fragment, or NULL */
    struct name name;            /* empty unless the name finder has read it */
};

/* Does nothing for an entry of 0. `name` may be NULL. */
void finds_add(struct find **finds, const struct list *list, uint32_t entry,
               const struct name *name);
void finds_free(struct find *finds);

/* 0 if none is of that list. */
uint32_t finds_entry(const struct find *finds, const struct list *list);

/* The rules that name any of their lists. */
uint64_t finds_rules(const struct find *finds, const struct list_set *set);

/* Returns those of `rules` that a packet meets thanks to these finds. Their other lists must hold
 * the packet itself, and no back end has said whether they do; so it searches those, and adds to
 * the finds. */
uint64_t finds_confirm(const struct list_set *set, const struct block_view *view, uint32_t index,
                       uint64_t rules, struct find **finds);

/* Likewise for the packet that it completes as an IP fragment, of which `expressed` is known. */
uint64_t finds_confirm_joined(const struct list_set *set, const struct packet *joined,
                              const struct gpucap_layers *layers, uint64_t expressed,
                              uint64_t rules, struct find **finds);

/* The packet whose headers go with a match: the one that it completes, or else itself. */
static inline const struct packet *finds_whole_packet(const struct block_view *view, uint32_t index,
                                                      const struct packet *packet)
{
    const struct find *find = view->finds ? view->finds[index - view->first] : NULL;
    return find && find->joined ? find->joined : packet;
}

/* Fills in which entry of each of the rule's lists a packet has that meets the rule, and the name
 * that it has. `finds` are those beside the view's own, and may be NULL. */
void finds_explain(const struct list_set *set, unsigned rule, const struct block_view *view,
                   uint32_t index, const struct find *finds, struct event *event);
