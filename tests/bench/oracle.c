#include "oracle.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "pipeline/pipeline.h"
#include "rules/expression.h"

bool is_only_an_expression(const struct rule_settings *rule)
{
    bool more = rule->kernel || rule->inner;
    for (int kind = 0; kind < LIST_KINDS; kind++)
        more |= rule->lists[kind] != NULL;
    return !more;
}

char *temporary_file(struct error *error)
{
    char *path = text_format("%s/gpucap-bench-XXXXXX", file_temporary_folder());
    int fd = mkstemp(path);
    if (fd >= 0 && close(fd) == 0)
        return path;
    fail_errno(error, "cannot create %s", path);
    free(path);
    return NULL;
}

void temporary_remove(char *path)
{
    if (path)
        unlink(path);
    free(path);
}

/* A frame's time in seconds is its number. */
static struct pcap_pkthdr header_of(const struct frame_set *frame_set, size_t i)
{
    return (struct pcap_pkthdr){
        {(time_t)i, 0}, frame_set->frames[i].size, frame_set->frames[i].size};
}

static int ask_libpcap(uint64_t kept[], const struct frame_set *frame_set, const char *expression,
                       struct error *error)
{
    struct bpf_program program;
    if (expression_compile(expression ? expression : "", NULL, DLT_EN10MB, &program, error))
        return -1;
    for (size_t i = 0; i < frame_set->count; i++) {
        struct pcap_pkthdr header = header_of(frame_set, i);
        kept[i] |= pcap_offline_filter(&program, &header, frame_set->frames[i].data) != 0;
    }
    pcap_freecode(&program);
    return 0;
}

static int write_frame_set(const struct frame_set *frame_set, const char *path, struct error *error)
{
    pcap_t *handle = must(pcap_open_dead(DLT_EN10MB, MAX_PACKET_BYTES));
    pcap_dumper_t *dumper = pcap_dump_open(handle, path);
    for (size_t i = 0; dumper && i < frame_set->count; i++) {
        struct pcap_pkthdr header = header_of(frame_set, i);
        pcap_dump((u_char *)dumper, &header, frame_set->frames[i].data);
    }
    int result =
        !dumper || pcap_dump_flush(dumper) ? fail_errno(error, "cannot write %s", path) : 0;
    if (dumper)
        pcap_dump_close(dumper);
    pcap_close(handle);
    return result;
}

static int filter_file(const struct rule_settings *rule, const char *input, const char *output,
                       struct error *error)
{
    struct settings *settings = settings_new();
    settings->backend = BACKEND_CPU;
    settings_add_input(settings, input);
    settings_add_capture(settings, "oracle", output, error);
    settings->rules[settings->rule_count++] = *rule;
    settings->rules[0].to[0] = (struct sink_ref){false, 0};
    settings->rules[0].flow = false;
    settings->rules[0].history_ns = settings->rules[0].cutoff_bytes = 0;
    struct pipeline *pipeline = pipeline_open(settings, NULL, error);
    int result = pipeline ? pipeline_start(pipeline, error) : -1;
    while (result == 0 && pipeline_watch(pipeline))
        continue;
    if (result == 0 && pipeline_finish(pipeline) != STATUS_OK)
        result = fail(error, "the rule failed on the CPU back end");
    pipeline_free(pipeline);
    settings->rule_count = 0; /* it was only borrowed */
    settings_free(settings);
    return result;
}

static int read_kept(uint64_t kept[], const char *path, struct error *error)
{
    char cause[PCAP_ERRBUF_SIZE];
    pcap_t *file = pcap_open_offline(path, cause);
    if (!file)
        return fail(error, "%s", cause);
    for (struct pcap_pkthdr header; pcap_next(file, &header);)
        kept[header.ts.tv_sec] = 1;
    pcap_close(file);
    return 0;
}

static int ask_cpu(uint64_t kept[], const struct frame_set *frame_set,
                   const struct rule_settings *rule, struct error *error)
{
    char *paths[] = {temporary_file(error), temporary_file(error)};
    bool failed = !paths[0] || !paths[1] || write_frame_set(frame_set, paths[0], error) ||
                  filter_file(rule, paths[0], paths[1], error) || read_kept(kept, paths[1], error);
    temporary_remove(paths[0]);
    temporary_remove(paths[1]);
    return failed ? -1 : 0;
}

/* Returns the oracle's name, or NULL on failure. */
static const char *ask(uint64_t kept[], const struct frame_set *frame_set,
                       const struct rule_settings *rule, const struct workload *workload,
                       struct error *error)
{
    if (is_only_an_expression(rule))
        return ask_libpcap(kept, frame_set, rule->match, error) ? NULL : "libpcap";
    if (workload->kind && rule->lists[LIST_STRINGS]) {
        workload_find_strings(workload, frame_set, kept);
        return "a plain search";
    }
    if (!workload->kind || !frame_set->made_up || rule->lists[LIST_REGEXES])
        return ask_cpu(kept, frame_set, rule, error) ? NULL : "one lap on the CPU";
    for (size_t i = 0; i < frame_set->count; i++)
        kept[i] = frame_set->frames[i].chosen;
    return "how the packets were made";
}

int oracle_make(struct oracle *oracle, const struct frame_set *frame_set,
                const struct rule_settings *rule, unsigned rule_count,
                const struct workload *workload, struct error *error)
{
    uint64_t *sums = allocate((frame_set->count + 1) * sizeof *sums);
    *oracle =
        (struct oracle){ask(sums + 1, frame_set, rule, workload, error), frame_set->count, sums};
    if (!oracle->name)
        return -1;
    for (unsigned i = 1; i < rule_count; i++)
        if (ask_libpcap(sums + 1, frame_set, rule[i].match, error))
            return -1;
    for (size_t i = 0; i < frame_set->count; i++)
        sums[i + 1] += sums[i];
    return 0;
}

void oracle_free(struct oracle *oracle)
{
    free(oracle->kept_before);
}
