#include "peer.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/signals.h"
#include "base/thread.h"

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

static int stop(unsigned id, unsigned long long from, unsigned long long to, unsigned flags,
                void *context)
{
    (void)id, (void)from, (void)to, (void)flags, (void)context;
    return 1;
}

hs_error_t peer_scan(const hs_database_t *database, hs_scratch_t *scratch, const uint8_t *text,
                     size_t size)
{
    return hs_scan(database, (const char *)text, (unsigned)size, 0, scratch, stop, NULL);
}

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
        struct payload_view payload = runner->payloads[i];
        hs_error_t status = peer_scan(runner->database, scratch, payload.data, payload.size);
        agreed = status == (oracle_keeps(runner->oracle, i) ? HS_SCAN_TERMINATED : HS_SUCCESS);
        bytes += runner->frame_set->frames[i].size;
    }
    runner->gbps = (double)bytes * 8 / (double)(clock_now() - start_ns);
    runner->agreed = agreed;
    hs_free_scratch(scratch);
    return NULL;
}

hs_database_t *peer_compile(const struct workload *workload, struct error *error)
{
    unsigned count = (unsigned)workload->entries;
    char **patterns = allocate(count * sizeof *patterns);
    unsigned *numbers = allocate(count * sizeof *numbers);
    for (unsigned i = 0; i < count; i++) {
        struct entry entry;
        workload_entry(workload, numbers[i] = i, &entry);
        bool is_text = workload->kind != WORKLOAD_REGEXES && !strchr(entry.line, '\\');
        patterns[i] = text_format(is_text ? "\\Q%s\\E" : "%s", entry.line);
    }
    hs_database_t *database = NULL;
    hs_compile_error_t *refusal = NULL;
    if (hs_compile_multi((const char *const *)patterns, NULL, numbers, count, HS_MODE_BLOCK, NULL,
                         &database, &refusal) != HS_SUCCESS)
        fail(error, "Hyperscan cannot compile the list: %s", refusal->message);
    hs_free_compile_error(refusal);
    for (unsigned i = 0; i < count; i++)
        free(patterns[i]);
    free(patterns);
    free(numbers);
    return database;
}

int peer_measure(const struct workload *workload, const struct frame_set *frame_set,
                 const struct oracle *oracle, uint64_t duration_ns, double *gbps,
                 struct error *error)
{
    hs_database_t *database = peer_compile(workload, error);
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
