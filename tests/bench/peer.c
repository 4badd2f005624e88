#include "peer.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/signals.h"
#include "base/thread.h"
#include "patterns.h"

struct runner {
    struct thread thread;
    const hs_database_t *database;
    const struct frame_set *frame_set;
    const struct payload_view *payloads;
    const struct oracle *oracle;
    uint64_t duration_ns;
    size_t first;
    double gbps;
    bool agreed;
};

static void *scan_laps(void *argument)
{
    struct runner *runner = argument;
    hs_scratch_t *scratch = NULL;
    bool agreed = hs_alloc_scratch(runner->database, &scratch) == HS_SUCCESS;
    uint64_t start_ns = clock_now();
    uint64_t bytes = 0;
    for (size_t count = 0; agreed; count++) {
        if (count % 256 == 0 &&
            (clock_now() - start_ns > runner->duration_ns || signals_stop_requested()))
            break;
        size_t i = (runner->first + count) % runner->frame_set->count;
        agreed = patterns_scan(runner->database, scratch, runner->payloads[i]) ==
                 oracle_keeps(runner->oracle, i);
        bytes += runner->frame_set->frames[i].size;
    }
    runner->gbps = (double)bytes * 8 / (double)(clock_now() - start_ns);
    runner->agreed = agreed;
    hs_free_scratch(scratch);
    return NULL;
}

int peer_measure(const struct rule_settings *rule, const struct frame_set *frame_set,
                 const struct oracle *oracle, uint64_t duration_ns, double *gbps,
                 struct error *error)
{
    hs_database_t *database = patterns_compile(
        rule, rule->lists[LIST_STRINGS].count ? LIST_STRINGS : LIST_REGEXES, error);
    if (!database)
        return -1;
    unsigned count = thread_core_count();
    struct runner *runners = allocate(count * sizeof *runners);
    struct payload_view *payloads = allocate(frame_set->count * sizeof *payloads);
    for (size_t i = 0; i < frame_set->count; i++)
        payloads[i] = frame_payload(&frame_set->frames[i]);
    int result = 0;
    for (unsigned i = 0; i < count && result == 0; i++) {
        runners[i] = (struct runner){.database = database,
                                     frame_set,
                                     payloads,
                                     oracle,
                                     duration_ns,
                                     frame_set->count * i / count};
        result = thread_start(&runners[i].thread, "hyperscan", scan_laps, &runners[i], error);
    }
    for (unsigned i = 0; i < count; i++) {
        thread_join(&runners[i].thread);
        *gbps += runners[i].gbps;
        if (result == 0 && !runners[i].agreed)
            result = fail(error, "wrong result: Hyperscan and the oracle match different packets");
    }
    hs_free_database(database);
    free(runners);
    free(payloads);
    return result;
}
