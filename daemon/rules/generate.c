#include "rules/generate.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <gpucap/headers.h>

#include "base/file.h"
#include "block/layout.h"
#include "block/link.h"
#include "rules/expression.h"
#include "rules/live_expression.h"
#include "rules/translate.h"

#define SYMBOL_BYTES 48

#define NOT_MET (-1)

/* What the expressions' source is made from. */
struct matching {
    const struct rule_settings *rules;
    unsigned rule_count;
    const struct program_input *inputs;
    unsigned input_count;
    const struct program *base; /* or NULL */
    /* For each rule and input, the input whose function serves it: ports of one type share one. */
    int8_t functions[MAX_RULES][MAX_PROGRAM_INPUTS];
};

static bool listens_to(const struct rule_settings *rule, const struct program_input *input)
{
    return input->file || rule_listens(rule, input->link_number);
}

static void name_expression(char name[SYMBOL_BYTES], unsigned rule, int input)
{
    snprintf(name, SYMBOL_BYTES, "rule_%u_link_%d", rule, input);
}

/* Frees the program. */
static int put_bpf(FILE *out, const char *name, struct bpf_program *bpf, struct error *error)
{
    int result = translate_bpf(out, name, bpf, error);
    pcap_freecode(bpf);
    return result;
}

static int put_file_bpf(FILE *out, const char *name, const char *text,
                        const struct program_input *input, struct error *error)
{
    struct bpf_program bpf;
    if (expression_compile_for_file(text, input->file, &bpf, error))
        return -1;
    return put_bpf(out, name, &bpf, error);
}

/* An expression that asks for the direction has a function for each, behind a macro. */
static int put_live_bpf(FILE *out, const char *name, const char *text,
                        const struct program_input *input, struct error *error)
{
    struct bpf_program bpf, incoming, outgoing;
    if (live_expression_compile(text, input->link.dlt, input->has_direction, &bpf, error))
        return -1;
    expression_assume_direction(&bpf, false, &incoming);
    bool asks = expression_assume_direction(&bpf, true, &outgoing);
    char *outgoing_name = text_format("%s_outgoing", name);
    bool failed = translate_bpf(out, name, &incoming, error) ||
                  (asks && translate_bpf(out, outgoing_name, &outgoing, error));
    if (asks)
        fprintf(out, "#define %s(p, s, w) (origin & %#xu ? %s(p, s, w) : %s(p, s, w))\n", name,
                ORIGIN_OUTGOING, outgoing_name, name);
    free(outgoing_name);
    pcap_freecode(&outgoing);
    pcap_freecode(&incoming);
    pcap_freecode(&bpf);
    return failed ? -1 : 0;
}

static void share_functions(struct matching *matching, unsigned number)
{
    const struct program_input *inputs = matching->inputs;
    int8_t *functions = matching->functions[number];
    for (int i = 0; i < (int)matching->input_count; i++) {
        functions[i] = (int8_t)(listens_to(&matching->rules[number], &inputs[i]) ? i : NOT_MET);
        for (int other = 0; other < i && functions[i] == i && !inputs[i].file; other++)
            if (functions[other] == other && inputs[other].link.dlt == inputs[i].link.dlt &&
                inputs[other].has_direction == inputs[i].has_direction)
                functions[i] = (int8_t)other;
    }
}

/* Among the link types of files, an expression need make sense for only one. */
static int put_expression(FILE *out, struct matching *matching, unsigned number,
                          struct error *error)
{
    int8_t *functions = matching->functions[number];
    char *complaints[MAX_PROGRAM_INPUTS] = {0};
    unsigned refused = 0;
    int result = 0;
    for (int i = 0; i < (int)matching->input_count && result == 0; i++) {
        const struct program_input *input = &matching->inputs[i];
        char name[SYMBOL_BYTES];
        name_expression(name, number, i);
        const char *text = matching->rules[number].match;
        if (functions[i] != i ||
            (input->file ? put_file_bpf : put_live_bpf)(out, name, text, input, error) == 0)
            continue;
        functions[i] = NOT_MET;
        complaints[i] = text_copy(error->text);
        result = !input->file || error->status != STATUS_USAGE || ++refused == matching->input_count
                     ? -1
                     : 0;
    }
    for (unsigned i = 0; i < matching->input_count; i++) {
        if (complaints[i] && result == 0 && !matching->inputs[i].is_known)
            expression_warn_of_link(&matching->inputs[i].link, complaints[i]);
        free(complaints[i]);
    }
    return result;
}

static int put_inner(FILE *out, const struct rule_settings *rule, unsigned number,
                     struct error *error)
{
    char name[SYMBOL_BYTES];
    snprintf(name, sizeof name, "rule_%u_inner", number);
    fputs("#include <rules/device/inner.h>\n", out);
    struct bpf_program bpf;
    if (expression_compile_for_link(rule->inner, DLT_RAW, false, &bpf, error) ||
        put_bpf(out, name, &bpf, error))
        return fail_within(error, "inner");
    return 0;
}

/* Such a rule could never match on a port, or in any of the files, which its user should hear of.
 */
static int check_layers(const struct matching *matching, const struct rule_settings *rule,
                        struct error *error)
{
    enum list_kind kind = rule->lists[LIST_ADDRESSES].count ? LIST_ADDRESSES
                          : rule->lists[LIST_DOMAINS].count ? LIST_DOMAINS
                                                            : LIST_INDICATORS;
    unsigned refused = 0;
    for (unsigned i = 0; i < matching->input_count && (rule->inner || rule->lists[kind].count);
         i++) {
        const struct program_input *input = &matching->inputs[i];
        if (!listens_to(rule, input) || gpucap_kind_of_link(input->link.type) ||
            (input->file && ++refused < matching->input_count))
            continue;
        fail_usage(error, "%s cannot be used with the link type %s, in which gpucap finds no IP",
                   rule->inner ? "inner" : list_names[kind], link_name(&input->link));
        return fail_from(error, rule->inner ? rule->inner_origin : rule->list_origins[kind]);
    }
    return 0;
}

/* For the kernels that have bits of their own. */
static void put_kernel_bits(FILE *out, const struct matching *matching,
                            const struct program_input *input)
{
    for (unsigned i = 0; matching->base && i < matching->base->shape.kernel_count; i++) {
        const struct pass *pass = program_kernel(matching->base, i);
        if (pass->rule != pass->owner && listens_to(&matching->rules[pass->owner], input))
            fprintf(out, "        rules |= ((rules >> %u | %u) & 1) << %u;\n", pass->owner,
                    pass->sees_all, pass->rule);
    }
}

static void put_dispatch(FILE *out, const struct matching *matching)
{
    const struct rule_settings *rules = matching->rules;
    bool has_inner = false;
    for (unsigned number = 0; number < matching->rule_count; number++)
        has_inner |= rules[number].inner != NULL;
    fputs("BPF_MATCH\n{\n    uint64_t rules = 0;\n", out);
    if (has_inner)
        fputs("    struct inner inner = inner_of(packet, size, link_type);\n", out);
    for (unsigned i = 0; i < matching->input_count; i++) {
        fprintf(out, "    if (link_number == %u) {\n", matching->inputs[i].link_number);
        for (unsigned number = 0; number < matching->rule_count; number++) {
            if (matching->functions[number][i] == NOT_MET)
                continue;
            char name[SYMBOL_BYTES];
            name_expression(name, number, matching->functions[number][i]);
            fputs("        rules |= (uint64_t)(1", out);
            if (rules[number].match)
                fprintf(out, " && %s(packet, size, wire_length)", name);
            if (rules[number].inner)
                fprintf(out, " && INNER_MEETS(rule_%u_inner)", number);
            fprintf(out, ") << %u;\n", number);
        }
        put_kernel_bits(out, matching, &matching->inputs[i]);
        fputs("    }\n", out);
    }
    fputs("    return rules;\n}\n", out);
}

static int put_match(FILE *out, struct matching *matching, struct error *error)
{
    for (unsigned i = 0; i < matching->rule_count; i++) {
        const struct rule_settings *rule = &matching->rules[i];
        share_functions(matching, i);
        if (check_layers(matching, rule, error))
            return -1;
        if (rule->match && put_expression(out, matching, i, error))
            return fail_from(error, rule->match_origin);
        if (rule->inner && put_inner(out, rule, i, error))
            return fail_from(error, rule->inner_origin);
    }
    put_dispatch(out, matching);
    return 0;
}

/* Makes the compiler name the user's file and line in its messages. */
static void put_line_directive(FILE *out, const char *path)
{
    fputs("#line 1 \"", out);
    for (const char *at = path; *at; at++) {
        if (*at == '"' || *at == '\\')
            fputc('\\', out);
        fputc((unsigned char)*at < ' ' ? '_' : *at, out);
    }
    fputs("\"\n", out);
}

static const char *function_of(const struct rule_settings *rule)
{
    return rule->function ? rule->function : "Filter";
}

static void put_kit(FILE *out, const struct rule_settings *rule)
{
    fputs("#define GPUCAP_ARGUMENTS ", out);
    for (unsigned i = 0; i < rule->buffer_count; i++)
        fprintf(out, ", GPUCAP_BUFFER(%u)", i);
    fputc('\n', out);
    for (const struct buffer_settings *buffer = rule->buffers;
         buffer < rule->buffers + rule->buffer_count; buffer++)
        if (text_is_identifier(buffer->name))
            fprintf(out, "#define GPUCAP_BUFFER_BYTES_%s %" PRIu64 "ul\n", buffer->name,
                    buffer->size_bytes);
    if (rule->readonly)
        fputs("#define GPUCAP_READONLY 1\n", out);
    if (rule->record_bytes)
        fprintf(out, "#define GPUCAP_RECORD_BYTES %u\n#define GPUCAP_MAX_RECORDS %u\n",
                rule->record_bytes, rule_max_records(rule));
}

static void describe_kernel(struct program *program, struct pass *pass,
                            const struct rule_settings *rule)
{
    struct results_shape *shape = &program->shape;
    unsigned kernel = shape->kernel_count++;
    pass->serial = rule->buffer_count && !rule->parallel;
    for (; pass->buffer_count < rule->buffer_count; pass->buffer_count++)
        pass->buffer_bytes[pass->buffer_count] = rule->buffers[pass->buffer_count].size_bytes;
    shape->rewriting |= (uint64_t)!rule->readonly << kernel;
    shape->records[kernel] = (struct record_shape){rule->record_bytes, rule_max_records(rule)};
    shape->records_before[kernel + 1] =
        shape->records_before[kernel] + rule->record_bytes * rule_max_records(rule);
}

static int put_kernel(FILE *out, const struct rule_settings *rule, struct error *error)
{
    char *source;
    if (file_read_text(rule->kernel, MAX_KERNEL_BYTES, &source, error))
        return -1;
    put_line_directive(out, "<defines>");
    for (unsigned i = 0; i < rule->define_count; i++)
        fprintf(out, "#undef %s\n#define %s %s\n", rule->defines[i].name, rule->defines[i].name,
                rule->defines[i].value);
    put_kit(out, rule);
    fputs("#ifndef ADAPTER_INDEX\n#define ADAPTER_INDEX 0\n#endif\n", out);
    put_line_directive(out, rule->kernel);
    /* The entry point counts as the file's end, where a missing brace or function is noticed. */
    fprintf(out, "%s\n\nGPUCAP_ENTRY(%s)\n", source, function_of(rule));
    free(source);
    return 0;
}

/* Ends the string before, and returns where the next one starts. */
static uint32_t next_string(FILE *out)
{
    fputc('\0', out);
    return (uint32_t)ftell(out);
}

/* A kernel with no bit of its own has judged only the packets that held a whole match, so its rule
 * cannot do with less. */
static struct flow_request plan_flow_request(const struct program *program,
                                             const struct rule_settings *rules, unsigned rule_count)
{
    uint64_t narrowed = 0;
    for (unsigned i = 0; i < program->shape.kernel_count; i++) {
        const struct pass *pass = program_kernel(program, i);
        narrowed |= (uint64_t)(pass->rule == pass->owner) << pass->owner;
    }
    struct flow_request flow_request = {0};
    for (unsigned i = 0; i < rule_count; i++) {
        uint64_t bit = UINT64_C(1) << i;
        flow_request.rules |= rule_has_flows(&rules[i]) || rules[i].reached[SINK_GROUP] ? bit : 0;
        flow_request.wants |= (rule_has_flows(&rules[i]) ? FLOW_REQUEST_KEYS : 0) |
                              (rules[i].cutoff_encrypted ? FLOW_REQUEST_CIPHERS : 0) |
                              (rules[i].reached[SINK_GROUP] ? FLOW_REQUEST_BALANCE : 0);
        flow_request.split_rules |= rule_splits_strings(&rules[i]) ? bit & ~narrowed : 0;
        flow_request.name_rules |= rule_has_names(&rules[i]) ? bit & ~narrowed : 0;
    }
    flow_request.wants |=
        program->wants |
        (flow_request.split_rules ? FLOW_REQUEST_KEYS | FLOW_REQUEST_SPLIT_STRINGS : 0) |
        (flow_request.name_rules ? FLOW_REQUEST_NAMES : 0);
    if (flow_request.wants)
        flow_request.wants |=
            (program->flow_key >> FLOW_KEY_VLAN & 1 ? FLOW_REQUEST_BY_VLAN : 0) |
            (program->flow_key >> FLOW_KEY_TUNNEL & 1 ? FLOW_REQUEST_BY_TUNNEL : 0);
    return flow_request;
}

static void put_lists(FILE *out, struct program *program, const struct rule_settings *rules,
                      unsigned rule_count)
{
    uint64_t kinds = 0;
    program->pass_count = 1 + program->shape.kernel_count;
    for (unsigned i = 0; i < rule_count * LIST_KINDS; i++)
        kinds |= (uint64_t)(rules[i / LIST_KINDS].lists[i % LIST_KINDS].count != 0)
                 << list_searched_as(i % LIST_KINDS);
    for (unsigned i = 0; i < rule_count; i++) {
        program->shape.regex_rules |= (uint64_t)(rules[i].lists[LIST_REGEXES].count != 0) << i;
        program->shape.ip_rules |= (uint64_t)rule_needs_ip(&rules[i]) << i;
    }
    program->shape.flow_request = plan_flow_request(program, rules, rule_count);
    if (kinds || program->shape.flow_request.wants)
        program->passes[program->pass_count++] =
            (struct pass){.kind = PASS_LISTS, .source_at = next_string(out)};
    if (program->shape.flow_request.wants)
        fprintf(out, "#define FLOW_REQUEST_WANTS %uu\n", program->shape.flow_request.wants);
    if (kinds || program->shape.flow_request.wants)
        fprintf(out, "#define KERNEL_BITS %#" PRIx64 "ul\n", program_kernel_bits(program));
    while (kinds)
        fprintf(out, "#define HAS_%s\n", list_names[take_lowest_bit(&kinds)]);
}

static int put_kernels(FILE *out, struct program *program, const struct rule_settings *rules,
                       unsigned rule_count, struct error *error)
{
    program->pass_count = 1;
    for (unsigned i = 0; i < rule_count; i++) {
        if (!rules[i].kernel)
            continue;
        struct pass *pass = &program->passes[program->pass_count++];
        *pass =
            (struct pass){.kind = PASS_KERNEL, .owner = i, .rule = i, .path_at = next_string(out)};
        fputs(rules[i].kernel, out);
        pass->origin_at = next_string(out);
        fputs(rules[i].kernel_origin ? rules[i].kernel_origin : "", out);
        pass->function_at = next_string(out);
        fputs(function_of(&rules[i]), out);
        pass->source_at = next_string(out);
        if (put_kernel(out, &rules[i], error))
            return fail_from(error, rules[i].kernel_origin);
        describe_kernel(program, pass, &rules[i]);
    }
    return 0;
}

struct program *program_generate(const struct rule_settings *rules, unsigned rule_count,
                                 const struct program_input *inputs, unsigned input_count,
                                 struct error *error)
{
    return program_extend(NULL, rules, rule_count, inputs, input_count, error);
}

struct program *program_extend(const struct program *base, const struct rule_settings *rules,
                               unsigned rule_count, const struct program_input *inputs,
                               unsigned input_count, struct error *error)
{
    struct program head;
    struct bytes text;
    memset(&head, 0, sizeof head);
    FILE *out = must(open_memstream(&text.data, &text.size));
    if (base) {
        head = *base;
        fwrite(base->text, 1, base->size_bytes - sizeof head, out);
    }
    head.passes[0] = (struct pass){.kind = PASS_MATCH, .source_at = next_string(out)};
    int result = put_match(
        out, &(struct matching){rules, rule_count, inputs, input_count, .base = base}, error);
    if (result == 0 && !base)
        result = put_kernels(out, &head, rules, rule_count, error);
    put_lists(out, &head, rules, rule_count);
    fclose(out);
    struct program *program = NULL;
    if (result == 0) {
        head.size_bytes = sizeof head + text.size + 1;
        program = allocate(head.size_bytes);
        *program = head;
        memcpy(program->text, text.data, text.size);
    }
    free(text.data);
    return program;
}
