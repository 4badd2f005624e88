#include "oracle.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "address_search.h"
#include "base/file.h"
#include "base/log.h"
#include "pipeline/pipeline.h"
#include "plain_search.h"
#include "rules/live_expression.h"

bool is_only_an_expression(const struct rule_settings *rule)
{
    bool more = rule->kernel || rule->inner;
    for (int kind = 0; kind < LIST_KINDS; kind++)
        more |= rule->lists[kind].count != 0;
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

/* A frame's time in seconds is its number, which goes on counting in a second lap. */
static struct pcap_pkthdr header_of(const struct frame_set *frame_set, size_t i)
{
    uint32_t size = frame_set->frames[i % frame_set->count].size;
    return (struct pcap_pkthdr){{(time_t)i, 0}, size, size};
}

static int ask_libpcap(bool kept[], const struct frame_set *frame_set, const char *expression,
                       struct error *error)
{
    struct bpf_program program;
    if (live_expression_compile(expression ? expression : "", DLT_EN10MB, false, &program, error))
        return -1;
    for (size_t i = 0; i < frame_set->count; i++) {
        struct pcap_pkthdr header = header_of(frame_set, i);
        kept[i] |= pcap_offline_filter(&program, &header, frame_set->frames[i].data) != 0;
    }
    pcap_freecode(&program);
    return 0;
}

static int write_frames(const struct frame_set *frame_set, const bool chosen[], size_t laps,
                        const char *path, struct error *error)
{
    pcap_t *handle = must(pcap_open_dead(DLT_EN10MB, MAX_PACKET_BYTES));
    pcap_dumper_t *dumper = pcap_dump_open(handle, path);
    for (size_t i = 0; dumper && i < laps * frame_set->count; i++) {
        struct pcap_pkthdr header = header_of(frame_set, i);
        if (chosen[i % frame_set->count])
            pcap_dump((u_char *)dumper, &header, frame_set->frames[i % frame_set->count].data);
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
    settings->rules[0].to[0] = (struct sink_ref){SINK_CAPTURE, 0};
    memset(settings->rules[0].reached, 0, sizeof rule->reached);
    settings->rules[0].reached[SINK_CAPTURE] = 1;
    settings->rules[0].flow = settings->rules[0].cutoff_encrypted = false;
    settings->rules[0].match = NULL;
    settings->rules[0].except = 0;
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

static int read_kept(bool kept[], const char *path, struct error *error)
{
    char cause[PCAP_ERRBUF_SIZE];
    pcap_t *file = pcap_open_offline(path, cause);
    if (!file)
        return fail(error, "%s", cause);
    for (struct pcap_pkthdr header; pcap_next(file, &header);)
        kept[header.ts.tv_sec] = true;
    pcap_close(file);
    return 0;
}

/* The expression comes first, since it would mean something else for a file's tagged frames. */
static int ask_cpu(struct oracle *oracle, bool kept[], const struct frame_set *frame_set,
                   const struct rule_settings *rule, struct error *error)
{
    size_t count = frame_set->count;
    size_t laps = rule_has_names(rule) ? 2 : 1;
    bool *all = allocate(laps * count * sizeof *all);
    char *paths[] = {temporary_file(error), temporary_file(error)};
    bool failed = !paths[0] || !paths[1] || ask_libpcap(kept, frame_set, rule->match, error) ||
                  write_frames(frame_set, kept, laps, paths[0], error) ||
                  filter_file(rule, paths[0], paths[1], error) || read_kept(all, paths[1], error);
    temporary_remove(paths[0]);
    temporary_remove(paths[1]);
    memcpy(kept, all, count * sizeof *all);
    oracle->differs_by_lap = !failed && memcmp(kept, all + (laps - 1) * count, count) != 0;
    if (oracle->differs_by_lap)
        log_warning("some names are found only on the first lap, so the number of packets kept is "
                    "not checked");
    free(all);
    return failed ? -1 : 0;
}

static int ask_hyperscan(bool kept[], const struct frame_set *frame_set,
                         const struct rule_settings *rule, struct error *error)
{
    hs_scratch_t *scratch = NULL;
    hs_database_t *database = patterns_compile(rule, LIST_REGEXES, error);
    if (!database)
        return -1;
    int result = hs_alloc_scratch(database, &scratch) == HS_SUCCESS
                     ? 0
                     : fail(error, "there is no memory for Hyperscan");
    for (size_t i = 0; result == 0 && i < frame_set->count; i++)
        kept[i] = kept[i] && patterns_scan(database, scratch, frame_payload(&frame_set->frames[i]));
    hs_free_scratch(scratch);
    hs_free_database(database);
    return result;
}

static int ask_plain_search(bool kept[], const struct frame_set *frame_set,
                            const struct rule_settings *rule, struct error *error)
{
    struct patterns strings;
    int result = patterns_read(&strings, rule, LIST_STRINGS, error)
                     ? -1
                     : plain_search(&strings, frame_set, kept, error);
    patterns_clear(&strings);
    return result;
}

static void credit(struct oracle *oracle, const char *judge)
{
    char *name = oracle->name ? text_format("%s and %s", oracle->name, judge) : text_copy(judge);
    free(oracle->name);
    oracle->name = name;
}

/* By all of the rule but its addresses, strings and regexes. */
static int judge_headers(struct oracle *oracle, bool kept[], const struct frame_set *frame_set,
                         const struct rule_settings *rule, const struct workload *workload,
                         struct error *error)
{
    struct rule_settings rest = *rule;
    rest.lists[LIST_ADDRESSES] = rest.lists[LIST_STRINGS] = rest.lists[LIST_REGEXES] =
        (struct paths){0};
    rest.nocase = rest.stream = false;
    if (is_only_an_expression(&rest)) {
        if (rule->match || is_only_an_expression(rule))
            credit(oracle, "libpcap");
        return ask_libpcap(kept, frame_set, rule->match, error);
    }
    if (!workload->kind || !frame_set->made_up) {
        credit(oracle, "one lap on the CPU");
        /* A kernel may rely on the conditions that come before it. */
        return ask_cpu(oracle, kept, frame_set, rule->kernel ? rule : &rest, error);
    }
    credit(oracle, "how the packets were made");
    for (size_t i = 0; i < frame_set->count; i++)
        kept[i] = frame_set->frames[i].chosen;
    return 0;
}

static int judge(struct oracle *oracle, bool kept[], const struct frame_set *frame_set,
                 const struct rule_settings *rule, const struct workload *workload,
                 struct error *error)
{
    if (judge_headers(oracle, kept, frame_set, rule, workload, error))
        return -1;
    if (rule->lists[LIST_ADDRESSES].count) {
        credit(oracle, "a binary search");
        if (address_search(&rule->lists[LIST_ADDRESSES], true, frame_set, kept, error))
            return -1;
    }
    /* The only rule that it can except is the next, which has only addresses. */
    if (rule->except &&
        address_search(&rule[1].lists[LIST_ADDRESSES], false, frame_set, kept, error))
        return -1;
    if (rule->lists[LIST_STRINGS].count) {
        credit(oracle, "a plain search");
        if (ask_plain_search(kept, frame_set, rule, error))
            return -1;
    }
    if (!rule->lists[LIST_REGEXES].count)
        return 0;
    credit(oracle, "Hyperscan");
    return ask_hyperscan(kept, frame_set, rule, error);
}

int oracle_make(struct oracle *oracle, const struct frame_set *frame_set,
                const struct rule_settings *rule, unsigned rule_count,
                const struct workload *workload, struct error *error)
{
    size_t count = frame_set->count;
    bool *kept = allocate(count * sizeof *kept);
    *oracle =
        (struct oracle){NULL, count, false, allocate((count + 1) * sizeof *oracle->kept_before),
                        allocate(count * sizeof *oracle->kept_frames)};
    int result = judge(oracle, kept, frame_set, rule, workload, error);
    for (unsigned i = 1; result == 0 && i < rule_count; i++)
        result = ask_libpcap(kept, frame_set, rule[i].match, error);
    for (size_t i = 0; i < count; i++) {
        oracle->kept_frames[oracle->kept_before[i]] = (uint32_t)i;
        oracle->kept_before[i + 1] = oracle->kept_before[i] + kept[i];
    }
    free(kept);
    return result;
}

void oracle_free(struct oracle *oracle)
{
    free(oracle->name);
    free(oracle->kept_before);
    free(oracle->kept_frames);
}
