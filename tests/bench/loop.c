/* The best that we know how to do with no GPU: run to completion, and never copy. */
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>

#include <rte_ethdev.h>

#include <gpucap/parse.h>

#include "base/clock.h"
#include "base/thread.h"
#include "capture/magic.h"
#include "contenders.h"
#include "native_filter.h"
#include "null_port.h"
#include "patterns.h"
#include "port/dpdk/eal.h"
#include "port/port.h"

#define BURST 64
#define PREFETCHED_BYTES 512
#define WARM_UP_NS (200 * MS)

struct loop {
    bool forwards;
    uint16_t receive_port;
    uint16_t transmit_port;
    native_filter *filter; /* NULL if the rule has no expression */
    unsigned database_count;
    hs_database_t *databases[2];
    atomic_bool stopping;
    struct spinner {
        struct fake_port fake_port;
        const struct loop *loop;
        uint16_t queue;
        unsigned core;
        hs_scratch_t *scratch;
        FILE *file;
        uint64_t kept;
        struct thread thread;
        char buffer[MIB];
    } spinners[];
};

static bool payload_matches(const struct spinner *spinner, const uint8_t *frame, uint32_t size)
{
    const struct loop *loop = spinner->loop;
    struct gpucap_layers layers;
    gpucap_parse(frame, size, LINK_TYPE_ETHERNET, &layers);
    struct payload_view payload = {(uint8_t *)frame + layers.payload, layers.payload_size};
    bool matches = payload.size;
    for (unsigned i = 0; matches && i < loop->database_count; i++)
        matches = patterns_scan(loop->databases[i], spinner->scratch, payload);
    return matches;
}

/* Returns a bit for each packet that the rule keeps. Each pass asks for the memory that the next
 * one reads, so that the cache misses of a whole burst overlap. */
static uint64_t judge(const struct spinner *spinner, struct rte_mbuf *mbufs[], unsigned count)
{
    const struct loop *loop = spinner->loop;
    const uint8_t *frames[BURST];
    uint32_t sizes[BURST];
    for (unsigned i = 0; i < count; i++)
        rte_prefetch0(mbufs[i]);
    for (unsigned i = 0; i < count; i++) {
        frames[i] = rte_pktmbuf_mtod(mbufs[i], uint8_t *);
        sizes[i] = mbufs[i]->data_len;
        rte_prefetch0(frames[i]);
    }
    uint64_t kept = loop->filter ? loop->filter(frames, sizes, count) : bits_below(count);
    for (uint64_t left = loop->database_count ? kept : 0; left;) {
        unsigned i = take_lowest_bit(&left);
        unsigned next = left ? (unsigned)__builtin_ctzll(left) : i;
        /* The hardware follows a payload once the search is under way. */
        for (uint32_t at = CACHE_LINE; at < MIN(sizes[next], PREFETCHED_BYTES); at += CACHE_LINE)
            rte_prefetch0(frames[next] + at);
        kept ^= (uint64_t)!payload_matches(spinner, frames[i], sizes[i]) << i;
    }
    return kept;
}

static void record(struct spinner *spinner, struct rte_mbuf *mbufs[], unsigned count)
{
    uint64_t now_ns = count ? clock_read(CLOCK_REALTIME) : 0;
    for (unsigned i = 0; i < count; i++) {
        uint32_t size = mbufs[i]->data_len;
        struct pcap_record_header header = {(uint32_t)(now_ns / SECOND),
                                            (uint32_t)(now_ns % SECOND), size, size};
        fwrite_unlocked(&header, sizeof header, 1, spinner->file);
        spinner->kept +=
            fwrite_unlocked(rte_pktmbuf_mtod(mbufs[i], void *), size, 1, spinner->file);
    }
}

static void *spin(void *argument)
{
    struct spinner *spinner = argument;
    const struct loop *loop = spinner->loop;
    thread_pin(spinner->core, &(struct error){0});
    eal_enter_thread();
    while (!loop->stopping) {
        struct rte_mbuf *mbufs[BURST];
        struct rte_mbuf *wanted[BURST];
        uint16_t count = rte_eth_rx_burst(loop->receive_port, spinner->queue, mbufs, BURST);
        uint16_t wanted_count = 0;
        for (uint64_t kept = judge(spinner, mbufs, count); kept;)
            wanted[wanted_count++] = mbufs[take_lowest_bit(&kept)];
        /* The fake port needs its mbufs back in order, so the null port may free only all or none.
         */
        bool sends_all = loop->forwards && wanted_count == count;
        for (unsigned i = 0; loop->forwards && !sends_all && i < wanted_count; i++)
            rte_mbuf_refcnt_update(wanted[i], 1);
        if (loop->forwards)
            spinner->kept +=
                rte_eth_tx_burst(loop->transmit_port, spinner->queue, wanted, wanted_count);
        else
            record(spinner, wanted, wanted_count);
        if (!sends_all)
            rte_pktmbuf_free_bulk(mbufs, count);
    }
    return NULL;
}

/* Several rules become one program, which libpcap optimises as a whole. */
static int compile_rules(struct loop *loop, const struct scenario *scenario, struct error *error)
{
    const struct rule_settings *rule = &scenario->bench->settings->rules[0];
    if (rule->match) {
        char *expression = scenario_expression(scenario);
        loop->filter = native_filter_compile(expression, error);
        free(expression);
        if (!loop->filter)
            return -1;
    }
    for (enum list_kind kind = LIST_STRINGS; kind <= LIST_REGEXES; kind++)
        if (rule->lists[kind].count &&
            !(loop->databases[loop->database_count++] = patterns_compile(rule, kind, error)))
            return -1;
    return 0;
}

static int open_ports(struct loop *loop, const struct scenario *scenario, unsigned queues,
                      struct error *error)
{
    struct port *ports[MAX_PORTS] = {NULL};
    struct settings *settings = scenario->bench->settings;
    scenario_add_ports(scenario, queues, queues);
    if (ports_open(settings, ports, error))
        return -1;
    for (unsigned i = 0; i < settings->port_count; i++)
        if (ports[i]->ops->start(ports[i], error))
            return -1;
    rte_eth_dev_get_port_by_name(FAKE_PORT_DEVICE, &loop->receive_port);
    char *device = null_port_device(0);
    rte_eth_dev_get_port_by_name(device, &loop->transmit_port);
    free(device);
    return loop->forwards && !null_port_attach(1, queues, NULL, 0, error) ? -1 : 0;
}

static int equip(const struct loop *loop, struct spinner *spinner, struct error *error)
{
    char *path = temporary_file(error);
    if (!path)
        return -1;
    spinner->loop = loop;
    spinner->file = must(fopen(path, "we"));
    temporary_remove(path);
    setvbuf(spinner->file, spinner->buffer, _IOFBF, sizeof spinner->buffer);
    for (unsigned i = 0; i < loop->database_count; i++)
        if (hs_alloc_scratch(loop->databases[i], &spinner->scratch) != HS_SUCCESS)
            return fail(error, "there is no memory for Hyperscan");
    return 0;
}

static int set_up(struct loop *loop, const struct scenario *scenario, struct report *report,
                  struct error *error)
{
    const struct bench *bench = scenario->bench;
    const struct rule_settings *rule = &bench->settings->rules[0];
    if (rule_has_flows(rule) || bench->follow || rule->kernel || rule->inner ||
        rule->lists[LIST_ADDRESSES].count || rule_has_names(rule) || rule->except)
        return fail(error, "it has only expressions, strings and regexes");
    loop->forwards = bench->forwards;
    TEXT_SET(report->device, rule_reads_payloads(rule) ? "Hyperscan" : "native code");
    if (compile_rules(loop, scenario, error) || open_ports(loop, scenario, report->queues, error))
        return -1;
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    for (unsigned queue = 0, core = 0; queue < report->queues; queue++, core++) {
        struct spinner *spinner = &loop->spinners[queue];
        while (!CPU_ISSET(core % CPU_SETSIZE, &cores))
            core++;
        spinner->queue = (uint16_t)queue;
        spinner->core = core % CPU_SETSIZE;
        if (equip(loop, spinner, error) ||
            scenario_attach(scenario, &spinner->fake_port, queue, report, error))
            return -1;
        fake_port_set_load(&spinner->fake_port, (struct load){.mpps = UNPACED});
    }
    return 0;
}

static void measure_period(const struct loop *loop, struct report *report, uint64_t duration_ns)
{
    uint64_t packets = 0;
    uint64_t start_ns = clock_now();
    uint64_t cpu_ns = clock_read(CLOCK_PROCESS_CPUTIME_ID);
    for (unsigned i = 0; i < report->queues; i++)
        packets -= counter_get(&loop->spinners[i].fake_port.delivered);
    while (clock_now() - start_ns < duration_ns)
        clock_sleep(MIN(duration_ns / 10, 50 * MS));
    for (unsigned i = 0; i < report->queues; i++)
        packets += counter_get(&loop->spinners[i].fake_port.delivered);
    measurement_add_period(&report->measured, (double)packets, clock_now() - start_ns,
                           clock_read(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns);
}

/* Its process ends with it, so nothing is freed. */
enum run_result measure_loop(const struct scenario *scenario, struct report *report,
                             struct error *error)
{
    struct loop *loop = allocate(sizeof *loop + report->queues * sizeof *loop->spinners);
    struct spinner *end = loop->spinners + report->queues;
    if (set_up(loop, scenario, report, error))
        return RUN_IMPOSSIBLE;
    for (struct spinner *spinner = loop->spinners; spinner < end; spinner++)
        if (thread_start(&spinner->thread, "loop", spin, spinner, error))
            return RUN_FAILED;
    clock_sleep(WARM_UP_NS);
    while (report->measured.period_count < scenario->bench->repeats)
        measure_period(loop, report, scenario->bench->duration_ns);
    loop->stopping = true;
    for (struct spinner *spinner = loop->spinners; spinner < end; spinner++) {
        thread_join(&spinner->thread);
        report->stats.received += counter_get(&spinner->fake_port.delivered);
        report->stats.kept += spinner->kept;
        report->expected_kept += fake_port_expected_kept(&spinner->fake_port, 0);
    }
    fail(error, "wrong result: kept %" PRIu64 ", and should have kept %" PRIu64, report->stats.kept,
         report->expected_kept);
    return report->stats.kept == report->expected_kept ? RUN_RIGHT : RUN_WRONG;
}
