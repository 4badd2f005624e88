#include "reloader.h"

#include <stdlib.h>

#include "base/clock.h"

static void *reload(void *argument)
{
    struct reloader *reloader = argument;
    const char *match = reloader->settings->rules[0].match;
    struct settings *settings = allocate(sizeof *settings);
    *settings = *reloader->settings;
    for (uint64_t due_ns = clock_now();
         (!reloader->stopping || !reloader->count) && !reloader->failed; clock_sleep(MS)) {
        if (clock_now() < due_ns)
            continue;
        due_ns = clock_now() + reloader->interval_ns;
        settings->rules[0].match = text_format(match ? "len != %u and (%s)" : "len != %u",
                                               MAX_PACKET_BYTES + ++reloader->count, match);
        reloader->failed = pipeline_reload(reloader->pipeline, settings, NULL, &reloader->error);
        free(settings->rules[0].match);
    }
    free(settings);
    return NULL;
}

int reloader_start(struct reloader *reloader, struct error *error)
{
    return thread_start(&reloader->thread, "reloader", reload, reloader, error);
}

int reloader_stop(struct reloader *reloader, struct error *error)
{
    reloader->stopping = true;
    thread_join(&reloader->thread);
    return reloader->failed ? fail(error, "a reload failed: %s", reloader->error.text) : 0;
}
