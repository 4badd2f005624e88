#include "lists/regex/nfa.h"

#include <assert.h>
#include <string.h>

#define BORDER_GROUPS 6
/* Parts that take no byte make no state, so the work has a limit of its own. */
#define VISITS_MOST (16 * NFA_STATES_MOST)

static_assert(NFA_STATES_MOST == 2048, "as the message says");
#define TOO_MANY_STATES "it needs more than 2,048 states once its repeats are written out"

/* The states with which a part can begin, or end, grouped by the assertions that lie between. */
struct border {
    unsigned count;
    struct border_group {
        uint32_t contexts;
        struct states states;
    } groups[BORDER_GROUPS];
};

struct part {
    struct border firsts;
    struct border lasts;
    uint32_t empty_contexts; /* in which it matches no bytes */
};

struct building {
    struct nfa *nfa;
    uint32_t turns_most; /* a longer repeat is loosened to this many turns or more */
    unsigned visits;
    const char *failure;
};

static void border_add(struct building *building, struct border *border, const struct border *more,
                       uint32_t contexts)
{
    for (const struct border_group *each = more->groups; each < more->groups + more->count;
         each++) {
        uint32_t both = each->contexts & contexts;
        struct border_group *group = border->groups;
        while (group < border->groups + border->count && group->contexts != both)
            group++;
        if (!both)
            continue;
        if (group == border->groups + BORDER_GROUPS) {
            building->failure = "too many different assertions meet in one place";
            return;
        }
        if (group == border->groups + border->count)
            border->groups[border->count++] = (struct border_group){.contexts = both};
        for (uint32_t word = 0; word < nfa_word_count(building->nfa); word++)
            group->states.words[word] |= each->states.words[word];
    }
}

static void part_clear(struct part *part, uint32_t empty_contexts)
{
    part->firsts.count = part->lasts.count = 0;
    part->empty_contexts = empty_contexts;
}

static void part_of_state(struct building *building, struct part *part,
                          const struct byte_class *set)
{
    struct nfa *nfa = building->nfa;
    part_clear(part, 0);
    if (nfa->state_count == NFA_STATES_MOST) {
        building->failure = TOO_MANY_STATES;
        return;
    }
    part->firsts.groups[0] = (struct border_group){.contexts = ALL_CONTEXTS};
    states_add(&part->firsts.groups[0].states, nfa->state_count);
    part->lasts.groups[0] = part->firsts.groups[0];
    part->firsts.count = part->lasts.count = 1;
    nfa->classes[nfa->state_count++] = set;
}

/* Takes a state out of one word of a set, and returns whether it was there. */
static bool take_state(uint64_t *bits, uint32_t word, uint32_t state)
{
    uint64_t bit = state / 64 == word ? *bits & UINT64_C(1) << state % 64 : 0;
    *bits &= ~bit;
    return bit;
}

/* Leaves to the masks what they can do, since a jump costs more. */
static void peel(struct nfa *nfa, struct nfa_jump *each)
{
    struct jump *jump = &each->jump;
    uint32_t from = 64 * each->from_word + (uint32_t)__builtin_ctzll(jump->from);
    uint32_t to = 64 * jump->to_word + (uint32_t)__builtin_ctzll(jump->to);
    if (__builtin_popcountll(jump->from) == 1) {
        if (take_state(&jump->to, jump->to_word, from + 1))
            states_add(&nfa->shifting, from);
        if (take_state(&jump->to, jump->to_word, from))
            states_add(&nfa->looping, from);
    } else if (__builtin_popcountll(jump->to) == 1) {
        if (take_state(&jump->from, each->from_word, to - 1))
            states_add(&nfa->shifting, to - 1);
        if (take_state(&jump->from, each->from_word, to))
            states_add(&nfa->looping, to);
    }
}

static void add_jump(struct building *building, struct nfa_jump fresh)
{
    struct nfa *nfa = building->nfa;
    if (fresh.jump.contexts == ALL_CONTEXTS)
        peel(nfa, &fresh);
    if (!fresh.jump.from || !fresh.jump.to || building->failure)
        return;
    for (struct nfa_jump *each = nfa->jumps + nfa->jump_count; each-- > nfa->jumps;) {
        if (each->from_word == fresh.from_word && each->jump.to_word == fresh.jump.to_word &&
            each->jump.contexts == fresh.jump.contexts &&
            (each->jump.from == fresh.jump.from || each->jump.to == fresh.jump.to)) {
            each->jump.from |= fresh.jump.from;
            each->jump.to |= fresh.jump.to;
            return;
        }
    }
    if (nfa->jump_count == NFA_JUMPS)
        building->failure = "it branches in more than " TEXT_OF(NFA_JUMPS) " places";
    else
        nfa->jumps[nfa->jump_count++] = fresh;
}

static void connect_groups(struct building *building, const struct border_group *last,
                           const struct border_group *first)
{
    uint32_t contexts = last->contexts & first->contexts;
    uint32_t word_count = contexts ? nfa_word_count(building->nfa) : 0;
    for (uint32_t from = 0; from < word_count; from++)
        for (uint32_t to = 0; last->states.words[from] && to < word_count; to++)
            if (first->states.words[to])
                add_jump(building, (struct nfa_jump){from,
                                                     {last->states.words[from],
                                                      first->states.words[to], contexts, to}});
}

static void connect(struct building *building, const struct border *lasts,
                    const struct border *firsts)
{
    for (unsigned last = 0; last < lasts->count; last++)
        for (unsigned first = 0; first < firsts->count; first++)
            connect_groups(building, &lasts->groups[last], &firsts->groups[first]);
}

/* It spoils `next`. */
static void part_then(struct building *building, struct part *part, struct part *next)
{
    connect(building, &part->lasts, &next->firsts);
    border_add(building, &part->firsts, &next->firsts, part->empty_contexts);
    border_add(building, &next->lasts, &part->lasts, next->empty_contexts);
    part->lasts.count = 0;
    border_add(building, &part->lasts, &next->lasts, ALL_CONTEXTS);
    part->empty_contexts &= next->empty_contexts;
}

static void build(struct building *building, const struct node *node, struct part *part);

/* Each optional turn follows only the one before it, and can be the last. */
static void build_repeat(struct building *building, const struct node *node, struct part *part)
{
    bool is_endless = node->most == UNBOUNDED || node->most > building->turns_most;
    uint32_t least = MIN(node->least, node->child->most_bytes ? building->turns_most : 1);
    uint32_t turns = is_endless                ? MAX(least, 1)
                     : node->child->most_bytes ? node->most
                                               : !!node->most;
    struct border exits;
    struct part turn;
    uint32_t empty_contexts = 0;
    exits.count = 0;
    part_clear(part, ALL_CONTEXTS);
    for (uint32_t done = 0; done < turns && !building->failure; done++) {
        if (done >= least) {
            border_add(building, &exits, &part->lasts, ALL_CONTEXTS);
            empty_contexts |= part->empty_contexts;
        }
        build(building, node->child, &turn);
        if (is_endless && done + 1 == turns)
            connect(building, &turn.lasts, &turn.firsts);
        part_then(building, part, &turn);
    }
    border_add(building, &part->lasts, &exits, ALL_CONTEXTS);
    part->empty_contexts |= empty_contexts;
}

static void build_children(struct building *building, const struct node *node, struct part *part)
{
    struct part next;
    part_clear(part, node->kind == NODE_SEQUENCE ? ALL_CONTEXTS : 0);
    for (const struct node *child = node->child; child && !building->failure; child = child->next) {
        build(building, child, &next);
        if (node->kind == NODE_SEQUENCE) {
            part_then(building, part, &next);
            continue;
        }
        border_add(building, &part->firsts, &next.firsts, ALL_CONTEXTS);
        border_add(building, &part->lasts, &next.lasts, ALL_CONTEXTS);
        part->empty_contexts |= next.empty_contexts;
    }
}

static void build(struct building *building, const struct node *node, struct part *part)
{
    if (++building->visits > VISITS_MOST)
        building->failure = TOO_MANY_STATES;
    if (node->kind == NODE_BYTE)
        part_of_state(building, part, &node->set);
    else if (node->kind == NODE_ASSERTION)
        part_clear(part, node->contexts);
    else if (node->kind == NODE_REPEAT)
        build_repeat(building, node, part);
    else
        build_children(building, node, part);
}

static const char *try_build(struct nfa *nfa, const struct node *root, uint32_t turns_most)
{
    struct building building = {nfa, .turns_most = turns_most};
    struct part whole;
    struct part next;
    nfa->state_count = nfa->jump_count = 0;
    nfa->shifting = nfa->looping = (struct states){0};
    part_of_state(&building, &whole, NULL);
    build(&building, root, &next);
    part_then(&building, &whole, &next);
    part_of_state(&building, &next, NULL);
    part_then(&building, &whole, &next);
    return building.failure;
}

void nfa_build_trivial(struct nfa *nfa)
{
    try_build(nfa, &(struct node){NODE_ASSERTION, .contexts = ALL_CONTEXTS}, UNBOUNDED);
}

const char *nfa_build(struct nfa *nfa, const struct node *root)
{
    static const uint32_t loosened[] = {512, 32, 1};
    const char *doubt = try_build(nfa, root, UNBOUNDED);
    bool has_failed = doubt;
    for (size_t i = 0; has_failed && i < COUNT_OF(loosened); i++)
        has_failed = try_build(nfa, root, loosened[i]);
    if (has_failed)
        nfa_build_trivial(nfa);
    return doubt;
}

struct states nfa_follow(const struct nfa *nfa, const struct states *states, uint32_t contexts)
{
    struct states next = {0};
    uint64_t carry = 0;
    for (uint32_t word = 0; word < nfa_word_count(nfa); word++) {
        uint64_t shifting = states->words[word] & nfa->shifting.words[word];
        next.words[word] = shifting << 1 | carry | (states->words[word] & nfa->looping.words[word]);
        carry = shifting >> 63;
    }
    for (const struct nfa_jump *each = nfa->jumps; each < nfa->jumps + nfa->jump_count; each++)
        if (states->words[each->from_word] & each->jump.from && each->jump.contexts & contexts)
            next.words[each->jump.to_word] |= each->jump.to;
    return next;
}
