#include "port/dpdk/eal.h"

#include <errno.h>
#include <getopt.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <rte_version.h>

#include "base/log.h"
#include "port/device.h"
#include "port/port.h"

#define MAX_ARGUMENTS 256
#if RTE_VERSION >= RTE_VERSION_NUM(25, 11, 0, 0)
#define NODE_OPTION "--numa"
#else
#define NODE_OPTION "--socket"
#endif

static struct {
    bool started;
    unsigned default_queues;
    int count;
    char *arguments[MAX_ARGUMENTS + 1]; /* EAL may keep pointers to them */
} eal;

static void add(char *argument)
{
    if (eal.count < MAX_ARGUMENTS)
        eal.arguments[eal.count++] = argument;
    else
        free(argument);
}

static void add_words(const char *words)
{
    while (*(words += strspn(words, " \t"))) {
        size_t length = strcspn(words, " \t");
        add(must(strndup(words, length)));
        words += length;
    }
}

static void add_devices(const struct settings *settings)
{
    bool pci = memory_user_chose(settings, "-a") || memory_user_chose(settings, "--allow");
    for (unsigned i = 0; i < settings->port_count; i++) {
        if (port_is_used(settings, i) && device_kind(settings->ports[i].device) == DEVICE_PCI) {
            pci = true;
            add_words("-a");
            add(text_copy(settings->ports[i].device));
        }
    }
    if (!pci)
        add_words("--no-pci");
}

static void add_by_node(const char *option, const struct memory_plan *plan, size_t least_mib)
{
    char *text;
    FILE *out = must(open_memstream(&text, &(size_t){0}));
    fputs(option, out);
    for (int i = 0; i < RTE_MAX_NUMA_NODES; i++)
        fprintf(out, "%c%zu", i ? ',' : '=', MAX(plan->nodes[i].taken_bytes / MIB, least_mib));
    fclose(out);
    add(must(text));
}

static void add_memory(const struct settings *settings, const struct memory_plan *plan)
{
    if (plan->is_users)
        return;
    if (!plan->is_huge) {
        add_words("--no-huge --no-shconf -m");
        add(text_format("%zu", plan->taken_bytes / MIB));
        return;
    }
    add_words("--in-memory");
    if (!memory_user_chose(settings, "-m"))
        add_by_node(NODE_OPTION "-mem", plan, 0);
    /* If DPDK cannot lock pages that it adds later, it only logs that, and gives them to the NIC. A
     * limit of 0 would be none. */
    if (plan->lockable_bytes != SIZE_MAX)
        add_by_node(NODE_OPTION "-limit", plan, 1);
}

static void allow_most_locking(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0)
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static ssize_t log_line(void *cookie, const char *text, size_t size)
{
    (void)cookie;
    size_t length = size && text[size - 1] == '\n' ? size - 1 : size;
    if (length)
        log_info("DPDK: %.*s", (int)length, text);
    return (ssize_t)size;
}

int eal_start(const struct settings *settings, const struct memory_plan *plan, struct error *error)
{
    if (eal.started)
        return 0;
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores))
        return fail_errno(error, "cannot learn which cores it may use");
    add_words("gpucap --no-telemetry --log-level=*:error");
    /* One lcore, or EAL would start an idle thread for each core. */
    if (!memory_user_chose(settings, "-l") && !memory_user_chose(settings, "-c") &&
        !memory_user_chose(settings, "--lcores"))
        add(text_format("--lcores=0@%d", sched_getcpu()));
    add_devices(settings);
    add_memory(settings, plan);
    eal.default_queues = plan->queues;
    if (plan->is_pinned)
        allow_most_locking();
    add_words(settings->eal ? settings->eal : "");
    if (eal.count == MAX_ARGUMENTS)
        return fail_usage(error, "there are too many EAL arguments");

    FILE *log = must(fopencookie(NULL, "w", (cookie_io_functions_t){.write = log_line}));
    setvbuf(log, NULL, _IOLBF, 0);
    rte_openlog_stream(log);
    char *arguments[MAX_ARGUMENTS + 1]; /* EAL reorders them */
    memcpy(arguments, eal.arguments, sizeof arguments);
    optind = 0;
    int parsed = rte_eal_init(eal.count, arguments);
    sched_setaffinity(0, sizeof cores, &cores);
    if (parsed < 0 && rte_errno == EINVAL && settings->eal)
        return fail_usage(error, "DPDK refuses the EAL arguments \"%s\"", settings->eal);
    if (parsed < 0)
        return fail(error, "DPDK cannot start: %s", rte_strerror(rte_errno));
    eal.started = true;
    if (parsed != eal.count - 1)
        return fail_usage(error, "\"%s\" is not an EAL option", arguments[parsed + 1]);
    return 0;
}

unsigned eal_default_queues(void)
{
    return eal.default_queues;
}

void eal_enter_thread(void)
{
    static __thread bool entered;
    if (!entered)
        rte_thread_register();
    entered = true;
}
