#include "programs/client/await.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/signals.h"
#include "config/moment.h"
#include "config/pattern.h"
#include "programs/client/client.h"

#define HISTORY_MOST_NS (60 * SECOND)
#define QUIET_NS (500 * MS)

/* See pipeline/backlog.h. */
struct answer {
    uint64_t now_ns;
    uint64_t written_to_ns;
    uint64_t delayed_from_ns;
    uint64_t delay_ns;
    bool has_the_files;
};

static uint64_t time_in(const json_t *backlog, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(backlog, key));
}

/* Other settings may name the same socket, and a capture of the same name. */
static bool has_the_files(const json_t *answer, const struct capture_settings *capture)
{
    const json_t *paths = json_object_get(json_object_get(answer, "capture"), "paths");
    bool has = false;
    for (size_t i = 0; !has && json_is_string(json_array_get(paths, i)); i++) {
        char *example = pattern_example(json_string_value(json_array_get(paths, i)), false);
        has = pattern_claims(capture, example);
        free(example);
    }
    return has;
}

static int ask(const struct awaiting *awaiting, const struct capture_settings *capture,
               struct answer *answer, struct error *error)
{
    if (!awaiting->socket)
        return fail(error, "the settings have no control socket");
    json_t *json = client_ask(awaiting->socket, client_request("capture", capture->name),
                              awaiting->timeout_ns, error);
    int result = json ? client_expect(awaiting->socket, json, "backlog", error) : -1;
    const json_t *backlog = json_object_get(json, "backlog");
    *answer = (struct answer){time_in(backlog, "now_ns"), time_in(backlog, "written_to_ns"),
                              time_in(backlog, "delayed_from_ns"), time_in(backlog, "delay_ns"),
                              has_the_files(json, capture)};
    json_decref(json);
    return result;
}

static enum awaited give_up(const struct answer *answer, bool is_delayed, struct error *reason)
{
    char *moment = moment_text(answer->written_to_ns);
    if (is_delayed)
        fail(reason,
             "history holds back those from %s on, for %g s; --timeout waits longer, and --to "
             "leaves them out",
             moment, (double)answer->delay_ns / SECOND);
    else
        fail(reason, "gpucapd still has those from %s on queued; --timeout waits longer", moment);
    free(moment);
    return AWAITED_IN_VAIN;
}

enum awaited await_backlog(const struct awaiting *awaiting, const struct capture_settings *capture,
                           uint64_t to_ns, struct error *reason)
{
    struct answer answer = {0};
    if (ask(awaiting, capture, &answer, reason))
        return AWAITED_NOBODY;
    if (!answer.has_the_files) {
        fail(reason, "the gpucapd on %s writes other files", awaiting->socket);
        return AWAITED_NOBODY;
    }
    to_ns = MIN(to_ns, answer.now_ns);
    uint64_t start_ns = clock_now();
    uint64_t limit_ns = awaiting->timeout_ns +
                        (awaiting->allows_for_history ? MIN(answer.delay_ns, HISTORY_MOST_NS) : 0);
    for (bool has_told = false; answer.written_to_ns < to_ns;) {
        uint64_t waited_ns = clock_now() - start_ns;
        bool is_delayed = answer.delayed_from_ns && answer.delayed_from_ns < to_ns;
        uint64_t due_ns = is_delayed ? answer.delayed_from_ns + answer.delay_ns : 0;
        uint64_t left_ns = due_ns - MIN(answer.now_ns, due_ns);
        if (waited_ns + left_ns > limit_ns || signals_stop_requested())
            return give_up(&answer, left_ns, reason);
        if (!has_told && waited_ns + left_ns > QUIET_NS && isatty(STDERR_FILENO)) {
            has_told = true;
            log_info("waiting up to %.0f s for packets that gpucapd has queued%s",
                     (double)limit_ns / SECOND, is_delayed ? " for history" : "");
        }
        clock_sleep(MS + clock_backoff(waited_ns, 100 * MS));
        if (ask(awaiting, capture, &answer, reason))
            return AWAITED_IN_VAIN;
    }
    return AWAITED_ALL;
}
