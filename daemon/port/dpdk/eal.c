#include "port/dpdk/eal.h"

#include <errno.h>
#include <getopt.h>
#include <glob.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_log.h>

#include "base/file.h"
#include "base/log.h"
#include "port/device.h"

#define MAX_ARGUMENTS 256
/* Only what is used becomes resident. */
#define BASE_MEMORY_MIB 64
#define QUEUE_MEMORY_MIB 64
#define UNKNOWN_QUEUE_COUNT 16

static struct {
    bool started;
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

/* Whether the user's own arguments have an option that starts so. */
static bool user_chose(const struct settings *settings, const char *option)
{
    for (const char *at = settings->eal; at && (at = strstr(at, option)); at++)
        if (at == settings->eal || at[-1] == ' ')
            return true;
    return false;
}

static bool huge_pages_are_free(void)
{
    glob_t pools;
    bool found = false;
    if (glob("/sys/kernel/mm/hugepages/*/free_hugepages", 0, NULL, &pools))
        return false;
    for (size_t i = 0; i < pools.gl_pathc; i++) {
        struct bytes count = {0};
        struct error ignored;
        found |= file_read(pools.gl_pathv[i], KIB, &count, &ignored) == 0 && count.data[0] != '0';
        free(count.data);
    }
    globfree(&pools);
    return found;
}

static void add_devices_and_memory(const struct settings *settings)
{
    bool pci = user_chose(settings, "-a") || user_chose(settings, "--allow");
    unsigned memory_mib = BASE_MEMORY_MIB;
    for (unsigned i = 0; i < settings->port_count; i++) {
        const struct port_settings *port = &settings->ports[i];
        enum device_kind kind = device_kind(port->device);
        if (kind == DEVICE_KERNEL)
            continue;
        unsigned queues = kind == DEVICE_VIRTUAL ? 1 : UNKNOWN_QUEUE_COUNT;
        memory_mib +=
            (port->transmit_queues + (port->queues ? port->queues : queues)) * QUEUE_MEMORY_MIB;
        if (kind == DEVICE_PCI) {
            pci = true;
            add_words("-a");
            add(text_copy(port->device));
        }
    }
    if (!pci)
        add_words("--no-pci");

    if (user_chose(settings, "--huge") || user_chose(settings, "--socket-mem") ||
        user_chose(settings, "--in-memory"))
        return;
    if (pci && !user_chose(settings, "--no-huge") && huge_pages_are_free()) {
        add_words("--in-memory");
        return;
    }
    if (pci)
        log_warning("no huge pages are in use; a NIC then needs an IOMMU, and is slower");
    add_words("--no-huge --no-shconf -m");
    add(text_format("%u", memory_mib));
}

static ssize_t log_line(void *cookie, const char *text, size_t size)
{
    (void)cookie;
    size_t length = size && text[size - 1] == '\n' ? size - 1 : size;
    if (length)
        log_info("DPDK: %.*s", (int)length, text);
    return (ssize_t)size;
}

int eal_start(const struct settings *settings, struct error *error)
{
    if (eal.started)
        return 0;
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores))
        return fail_errno(error, "cannot learn which cores it may use");
    add_words("gpucap --no-telemetry --log-level=*:error");
    /* One lcore, or EAL would start an idle thread for each core. */
    if (!user_chose(settings, "-l") && !user_chose(settings, "-c") &&
        !user_chose(settings, "--lcores"))
        add(text_format("--lcores=0@%d", sched_getcpu()));
    add_devices_and_memory(settings);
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

void eal_enter_thread(void)
{
    static __thread bool entered;
    if (!entered)
        rte_thread_register();
    entered = true;
}
