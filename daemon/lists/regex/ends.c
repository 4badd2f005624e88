#include "lists/regex/ends.h"

#include "lists/regex/factors.h"

/* The states that these follow, in some context. */
static struct states precede(const struct nfa *nfa, const struct states *states)
{
    struct states before = {0};
    for (uint32_t state = 0; state + 1 < nfa->state_count; state++)
        if ((states_have(&nfa->shifting, state) && states_have(states, state + 1)) ||
            (states_have(&nfa->looping, state) && states_have(states, state)))
            states_add(&before, state);
    for (const struct nfa_jump *each = nfa->jumps; each < nfa->jumps + nfa->jump_count; each++)
        if (states->words[each->jump.to_word] & each->jump.to)
            before.words[each->from_word] |= each->jump.from;
    return before;
}

/* The contexts in which a match can begin, or end. */
static uint32_t contexts_at(const struct nfa *nfa, bool is_tail)
{
    uint32_t last = nfa->state_count - 1;
    uint32_t contexts = states_have(&nfa->shifting, is_tail ? last - 1 : 0) ? ALL_CONTEXTS : 0;
    for (const struct nfa_jump *each = nfa->jumps; each < nfa->jumps + nfa->jump_count; each++)
        if (is_tail ? each->jump.to_word == last / 64 && each->jump.to >> last % 64
                    : each->from_word == 0 && each->jump.from & 1)
            contexts |= each->jump.contexts;
    return contexts;
}

static struct end end_of(const struct nfa *nfa, bool is_tail)
{
    uint32_t last = nfa->state_count - 1;
    uint32_t anchored = is_tail ? CONTEXTS_AFTER(SIDE_EDGE) | CONTEXTS_AFTER(SIDE_LAST_NEWLINE)
                                : CONTEXTS_BEFORE(SIDE_EDGE);
    struct end end = {.is_anchored = !(contexts_at(nfa, is_tail) & ~anchored)};
    struct states states = {0};
    states_add(&states, is_tail ? last : 0);
    for (; end.is_anchored && end.size < END_BYTES; end.size++) {
        states = is_tail ? precede(nfa, &states) : nfa_follow(nfa, &states, ALL_CONTEXTS);
        if (states_have(&states, is_tail ? 0 : last))
            break;
        for (uint32_t state = 1; state < last; state++)
            if (states_have(&states, state))
                end.classes[end.size] = class_union(&end.classes[end.size], nfa->classes[state]);
    }
    return end;
}

struct ends ends_of(const struct nfa *nfa)
{
    return (struct ends){end_of(nfa, false), end_of(nfa, true)};
}

double ends_chance(const struct ends *ends)
{
    return classes_chance(ends->head.classes, ends->head.size) *
           classes_chance(ends->tail.classes, ends->tail.size);
}
