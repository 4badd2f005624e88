#include "stages.h"

#include <stdio.h>

static const struct {
    const char *name;
    const char *until;
} stage_texts[STAGE_COUNT] = {
    [STAGE_FILL] = {"fill", "the first block is sealed"},
    [STAGE_WAIT] = {"wait", "it is sent to the worker"},
    [STAGE_QUEUE] = {"queue", "a thread there takes it"},
    [STAGE_START] = {"start", "that thread has done its part"},
    [STAGE_DEVICE] = {"device", "the worker finds it finished"},
    [STAGE_COLLECT] = {"collect", "the datapath does"},
    [STAGE_MERGE] = {"merge", "its kept packets have been passed on"},
};

static void see(struct observer *observer, const struct journey *journey, uint32_t packet_count)
{
    struct stages *stages = CONTAINER_OF(observer, struct stages, observer);
    if (!*stages->is_running)
        return;
    stages->batches++;
    uint64_t began_ns = journey->arrived_ns;
    for (unsigned stage = 0; stage < STAGE_COUNT; stage++) {
        uint64_t ended_ns = MAX(journey->ended_ns[stage], began_ns);
        stages->total_ns[stage] += ended_ns - began_ns;
        histogram_add(&stages->times[stage], ended_ns - began_ns, packet_count);
        began_ns = ended_ns;
    }
}

struct stages *stages_new(const _Atomic bool *is_running)
{
    struct stages *stages = allocate(sizeof *stages);
    stages->observer.see = see;
    stages->is_running = is_running;
    return stages;
}

struct profile stages_read(const struct stages *stages, uint64_t elapsed_ns)
{
    struct profile profile = {.batches = stages->batches};
    for (unsigned stage = 0; stage < STAGE_COUNT; stage++) {
        profile.times[stage] = histogram_read(&stages->times[stage], 1);
        profile.held[stage] = (double)stages->total_ns[stage] / (double)elapsed_ns;
    }
    return profile;
}

json_t *profile_json(const struct profile *profile)
{
    json_t *json = must(json_pack("{so so}", "batches", json_count(profile->batches), "packets",
                                  json_count(profile->times->packets)));
    for (unsigned stage = 0; profile->batches && stage < STAGE_COUNT; stage++)
        json_put(json, stage_texts[stage].name,
                 json_pack("{so sf}", "us", latency_json(&profile->times[stage]), "batches_held",
                           profile->held[stage]));
    return json;
}

void profile_print(const struct profile *profile)
{
    if (!profile->batches) {
        printf("stages    not known, since no batch went through\n");
        return;
    }
    printf("batches   %.0f packets on average; the times are those of each one's oldest\n\n",
           (double)profile->times->packets / (double)profile->batches);
    printf("stage    median us   p99 us  most us  batches held  lasts until\n");
    for (unsigned stage = 0; stage < STAGE_COUNT; stage++) {
        const struct latency *times = &profile->times[stage];
        printf("%-9s%9u%9u%9u%14.2f  %s\n", stage_texts[stage].name, times->median_us,
               times->p99_us, times->most_us, profile->held[stage], stage_texts[stage].until);
    }
}
