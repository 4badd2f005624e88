#include "contest.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/thread.h"
#include "config/units.h"
#include "contenders.h"

#define MAX_ENTRANTS 32
#define EVERYONE "link,cuda,opencl,cpu,loop"

enum design {
    DESIGN_LINK,
    DESIGN_CUDA,
    DESIGN_OPENCL,
    DESIGN_CPU,
    DESIGN_LOOP
};
static const char *const design_names[] = {"link", "cuda", "opencl", "cpu", "loop", NULL};

struct entrant {
    int design;
    uint64_t queues; /* 0 if the list leaves it open */

    /* Its own process fills these in. */
    enum run_result result;
    struct error error;
    struct report report;
};

/* Returns their number. */
static int read_list(const char *typed, const char *list, struct entrant entrants[],
                     struct error *error)
{
    char *copy = text_copy(strcmp(list, "all") ? list : EVERYONE);
    int count = 0;
    for (char *rest = copy, *item; count >= 0 && (item = strsep(&rest, ","));) {
        const char *name = strsep(&item, ":");
        if (count == MAX_ENTRANTS)
            count = fail_usage(error, "%s takes at most %d names", typed, MAX_ENTRANTS);
        else if (parse_choice(typed, name, design_names, &entrants[count].design, error) ||
                 (item &&
                  parse_number(typed, item, 1, FAKE_PORT_QUEUES, &entrants[count].queues, error)))
            count = -1;
        else
            count++;
    }
    free(copy);
    return count;
}

int contest_check(const char *typed, const char *list, struct error *error)
{
    struct entrant *entrants = allocate(MAX_ENTRANTS * sizeof *entrants);
    int count = read_list(typed, list, entrants, error);
    free(entrants);
    return count < 0 ? -1 : 0;
}

static void compete(const struct scenario *scenario, struct entrant *entrant)
{
    struct settings *settings = scenario->bench->settings;
    settings->backend = entrant->design == DESIGN_OPENCL ? BACKEND_OPENCL
                        : entrant->design == DESIGN_CPU  ? BACKEND_CPU
                                                         : BACKEND_CUDA;
    if (entrant->design == DESIGN_LOOP)
        entrant->report.queues = MIN(thread_core_count(), FAKE_PORT_QUEUES);
    if (entrant->queues)
        entrant->report.queues = (unsigned)entrant->queues;
    contender *measure = entrant->design == DESIGN_LINK   ? measure_link
                         : entrant->design == DESIGN_LOOP ? measure_loop
                                                          : measure_gpucap;
    /* The others leave nothing behind, and Hyperscan's compiler cannot be interrupted. */
    if (measure != measure_gpucap) {
        signal(SIGINT, SIG_DFL);
        signal(SIGTERM, SIG_DFL);
    }
    entrant->result = measure(scenario, &entrant->report, &entrant->error);
}

static void run_in_own_process(const struct scenario *scenario, struct entrant *entrant)
{
    entrant->report = scenario_report(scenario);
    entrant->result = RUN_FAILED;
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        compete(scenario, entrant);
        _exit(0);
    }
    int status = -1;
    for (bool is_told = false; child > 0 && waitpid(child, &status, WNOHANG) == 0;
         clock_sleep(10 * MS))
        is_told = is_told || (signals_stop_requested() && kill(child, SIGTERM) == 0);
    if (status || signals_stop_requested()) {
        entrant->result = RUN_FAILED;
        fail(&entrant->error, "the run ended early, so there is no result");
    }
}

static json_t *entrant_json(const struct entrant *entrant)
{
    json_t *json = must(json_pack("{ss}", "name", design_names[entrant->design]));
    if (entrant->result == RUN_RIGHT)
        report_put_result(json, &entrant->report);
    else
        json_put(json, "not_measured", json_text(entrant->error.text));
    return json;
}

static void print_entrant(const struct entrant *entrant)
{
    const struct report *report = &entrant->report;
    printf("%-9s ", design_names[entrant->design]);
    if (entrant->result != RUN_RIGHT) {
        printf("not measured: %s\n", entrant->error.text);
        return;
    }
    struct spread mpps = measurement_mpps(&report->measured);
    printf("%8.2f %8.2f %8.2f %8.2f %6u %5.1f  %-10s  %s\n", mpps.median,
           report_gbps(report, mpps.median), report_gbps(report, mpps.least),
           report_gbps(report, mpps.most), report->queues, measurement_cores(&report->measured),
           report_method(report), report->device);
}

static void print_all(const struct scenario *scenario, const struct entrant entrants[], int count)
{
    struct report common = scenario_report(scenario);
    if (scenario->bench->as_json) {
        json_t *json = report_scenario_json(&common);
        json_t *list = must(json_array());
        for (int i = 0; i < count; i++)
            json_array_append_new(list, entrant_json(&entrants[i]));
        json_put(json, "contenders", list);
        report_print_json(json);
        return;
    }
    report_print_scenario(&common);
    printf("port      " PORT_NOTE "\n");
    printf("checked   by %s\n\n%18s %8s %8s %8s %6s %5s  method\n", common.oracle, "Mpps", "Gbit/s",
           "least", "most", "queues", "cores");
    for (int i = 0; i < count; i++)
        print_entrant(&entrants[i]);
}

enum status contest_run(const struct scenario *scenario)
{
    struct error error;
    const char *list = scenario->bench->contenders;
    struct entrant *entrants = mmap(NULL, MAX_ENTRANTS * sizeof *entrants, PROT_READ | PROT_WRITE,
                                    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    must(entrants == MAP_FAILED ? NULL : entrants);
    int count = read_list("", list, entrants, &error);
    enum status status = STATUS_OK;
    int done = 0;
    for (; done < count && !signals_stop_requested(); done++) {
        struct entrant *entrant = &entrants[done];
        run_in_own_process(scenario, entrant);
        if (entrant->result == RUN_RIGHT ||
            (entrant->result == RUN_IMPOSSIBLE && strcmp(list, "all") == 0))
            continue;
        log_error("%s: %s", design_names[entrant->design], entrant->error.text);
        status = STATUS_FAILURE;
    }
    print_all(scenario, entrants, done);
    munmap(entrants, MAX_ENTRANTS * sizeof *entrants);
    return done < count ? STATUS_FAILURE : status;
}
