/* The best that we know how to do with no GPU: run to completion, and never copy. */
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>

#include <pcap/pcap.h>
#include <rte_bpf.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>

#include <gpucap/parse.h>

#include "base/clock.h"
#include "base/thread.h"
#include "capture/magic.h"
#include "contenders.h"
#include "peer.h"
#include "port/dpdk/eal.h"
#include "port/port.h"
#include "rules/expression.h"

#define BURST 64
#define WARM_UP_NS (200 * MS)

struct loop {
    bool forwards;
    uint16_t fake_port_port;
    uint16_t null_port;
    struct rte_bpf_jit jit;
    hs_database_t *database;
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

static bool is_wanted(const struct spinner *spinner, struct rte_mbuf *mbuf)
{
    const struct loop *loop = spinner->loop;
    if (!loop->database)
        return loop->jit.func(mbuf);
    struct gpucap_layers layers;
    const uint8_t *frame = rte_pktmbuf_mtod(mbuf, uint8_t *);
    gpucap_parse(frame, mbuf->data_len, LINK_TYPE_ETHERNET, &layers);
    return peer_scan(loop->database, spinner->scratch, frame + layers.payload,
                     layers.payload_size) == HS_SCAN_TERMINATED;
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
        uint16_t count = rte_eth_rx_burst(loop->fake_port_port, spinner->queue, mbufs, BURST);
        uint16_t wanted_count = 0;
        for (unsigned i = 0; i < count; i++)
            rte_prefetch0(rte_pktmbuf_mtod(mbufs[i], void *));
        for (unsigned i = 0; i < count; i++) {
            wanted[wanted_count] = mbufs[i];
            wanted_count += is_wanted(spinner, mbufs[i]);
        }
        /* The fake port needs its buffers back in order, so the null port may free only a whole
         * burst.
         */
        bool sends_all = loop->forwards && wanted_count == count;
        for (unsigned i = 0; loop->forwards && !sends_all && i < wanted_count; i++)
            rte_mbuf_refcnt_update(wanted[i], 1);
        if (loop->forwards)
            spinner->kept +=
                rte_eth_tx_burst(loop->null_port, spinner->queue, wanted, wanted_count);
        else
            record(spinner, wanted, wanted_count);
        if (!sends_all)
            rte_pktmbuf_free_bulk(mbufs, count);
    }
    return NULL;
}

/* Several rules become one program, which libpcap optimises as a whole. */
static int compile_expression(struct loop *loop, const struct scenario *scenario,
                              struct error *error)
{
    struct bpf_program classic;
    char *expression = scenario_expression(scenario);
    int result = expression_compile(expression, NULL, DLT_EN10MB, &classic, error);
    free(expression);
    if (result)
        return -1;
    struct rte_bpf_prm *extended = rte_bpf_convert(&classic);
    struct rte_bpf *program = extended ? rte_bpf_load(extended) : NULL;
    rte_free(extended);
    pcap_freecode(&classic);
    if (!program || rte_bpf_get_jit(program, &loop->jit) || !loop->jit.func)
        return fail(error, "DPDK cannot compile the expression to machine code");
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
    rte_eth_dev_get_port_by_name(FAKE_PORT_DEVICE, &loop->fake_port_port);
    rte_eth_dev_get_port_by_name(NULL_DEVICE, &loop->null_port);
    return 0;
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
    return loop->database && hs_alloc_scratch(loop->database, &spinner->scratch) != HS_SUCCESS
               ? fail(error, "there is no memory for Hyperscan")
               : 0;
}

static int set_up(struct loop *loop, const struct scenario *scenario, struct report *report,
                  struct error *error)
{
    const struct bench *bench = scenario->bench;
    const struct rule_settings *rule = &bench->settings->rules[0];
    bool scans = bench->workload.kind && rule_reads_payloads(rule);
    if (rule_has_flows(rule) || !(scans || is_only_an_expression(rule)))
        return fail(error, "it has only expressions, and made-up strings and regexes");
    loop->forwards = bench->forwards;
    TEXT_SET(report->device, scans ? "Hyperscan" : "BPF JIT");
    if (open_ports(loop, scenario, report->queues, error) ||
        (scans ? !(loop->database = peer_compile(&bench->workload, error))
               : compile_expression(loop, scenario, error)))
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
    report_add_period(report, (double)packets, clock_now() - start_ns,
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
    while (report->period_count < scenario->bench->repeats)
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
