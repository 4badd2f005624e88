#include "rules/expression.h"

#include <linux/if_packet.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/subprocess.h"
#include "config/settings.h"

/* Linux gives loads from here on a meaning of their own, such as a packet's direction. */
#define ANCILLARY_OFFSET 0xfffff000u
#define PACKET_TYPE_OFFSET (ANCILLARY_OFFSET + 4)

struct request {
    const char *const *texts;
    unsigned count;
    pcap_t *file;
    int dlt;
};

/* Writes a NUL, and then each program's length and instructions; or else libpcap's complaint. */
static void compile(FILE *out, const void *context)
{
    static struct bpf_insn reject = BPF_STMT(BPF_RET | BPF_K, 0);
    const struct request *request = context;
    /* On a live handle libpcap would test the kernel's VLAN field, which a block does not have. */
    pcap_t *handle =
        request->file ? request->file : must(pcap_open_dead(request->dlt, MAX_PACKET_BYTES));
    struct bpf_program *programs = allocate(request->count * sizeof *programs);
    for (unsigned i = 0, rejecting = 0; i < request->count; i++) {
        alarm(EXPRESSION_TIME_LIMIT_S);
        if (pcap_compile(handle, &programs[i], request->texts[i], 1, 0) == 0)
            continue;
        programs[i] = (struct bpf_program){1, &reject};
        if (strstr(pcap_geterr(handle), "rejects all packets") && ++rejecting < request->count)
            continue;
        fprintf(out, "bad expression: %s", pcap_geterr(handle));
        free(programs);
        return;
    }
    fputc('\0', out);
    for (unsigned i = 0; i < request->count; i++) {
        fwrite(&programs[i].bf_len, sizeof programs[i].bf_len, 1, out);
        fwrite(programs[i].bf_insns, sizeof reject, programs[i].bf_len, out);
    }
    free(programs);
}

static void read_programs(const char *at, struct bpf_program programs[], unsigned count)
{
    for (struct bpf_program *program = programs; program < programs + count; program++) {
        memcpy(&program->bf_len, at, sizeof program->bf_len);
        at += sizeof program->bf_len;
        size_t size = program->bf_len * sizeof *program->bf_insns;
        program->bf_insns = memcpy(allocate(size), at, size);
        at += size;
    }
}

static bool is_ancillary(const struct bpf_insn *step)
{
    return BPF_CLASS(step->code) == BPF_LD && BPF_MODE(step->code) == BPF_ABS &&
           step->k >= ANCILLARY_OFFSET;
}

static bool is_direction(const struct bpf_insn *step)
{
    return is_ancillary(step) && step->k == PACKET_TYPE_OFFSET;
}

static int check_ancillary(const struct bpf_program *program, bool has_direction,
                           struct error *error)
{
    for (u_int i = 0; i < program->bf_len; i++) {
        const struct bpf_insn *step = &program->bf_insns[i];
        if (!is_ancillary(step) || (has_direction && is_direction(step)))
            continue;
        return fail_usage(
            error, "%s",
            is_direction(step)
                ? "inbound and outbound are only for a rule's match on a kernel interface, "
                  "since no other packet has a direction"
                : "ifindex needs the link type of -i any, whose header has it");
    }
    return 0;
}

/* libpcap's optimiser can take minutes and cannot be interrupted, so it runs in a child. */
static int compile_in_child(const struct request *request, struct bpf_program programs[],
                            struct error *error)
{
    struct bytes output;
    uint64_t limit_ns = SECOND * EXPRESSION_TIME_LIMIT_S * request->count;
    switch (subprocess_run(compile, request, limit_ns, &output, error)) {
    case SUBPROCESS_DONE:
        break;
    case SUBPROCESS_FAILED:
        return -1;
    case SUBPROCESS_DIED:
        return fail_usage(error, "libpcap crashed on the expression");
    case SUBPROCESS_TOO_SLOW:
        return fail_usage(error,
                          "libpcap needs more than %d s to compile the expression; "
                          "put many hosts or networks in an addresses list, and to leave them out, "
                          "use except or --except-addresses",
                          EXPRESSION_TIME_LIMIT_S);
    }
    int result = output.data[0] ? fail_usage(error, "%s", output.data) : 0;
    if (result == 0)
        read_programs(output.data + 1, programs, request->count);
    free(output.data);
    return result;
}

int expression_compile_for_file(const char *text, pcap_t *file, struct bpf_program *program,
                                struct error *error)
{
    return compile_in_child(&(struct request){&text, 1, .file = file}, program, error);
}

int expression_compile_for_link(const char *text, int dlt, bool has_direction,
                                struct bpf_program *program, struct error *error)
{
    return expression_compile_variants(&text, 1, dlt, has_direction, program, error);
}

int expression_compile_variants(const char *const texts[], unsigned count, int dlt,
                                bool has_direction, struct bpf_program programs[],
                                struct error *error)
{
    if (compile_in_child(&(struct request){texts, count, .dlt = dlt}, programs, error))
        return -1;
    int result = 0;
    for (unsigned i = 0; i < count && result == 0; i++)
        result = check_ancillary(&programs[i], has_direction, error);
    for (unsigned i = 0; i < count && result; i++)
        pcap_freecode(&programs[i]);
    return result;
}

bool expression_assume_direction(const struct bpf_program *program, bool is_outgoing,
                                 struct bpf_program *assumed)
{
    bool asks = false;
    *assumed = (struct bpf_program){program->bf_len,
                                    allocate(program->bf_len * sizeof *program->bf_insns)};
    const struct bpf_insn answer =
        BPF_STMT(BPF_LD | BPF_IMM, is_outgoing ? PACKET_OUTGOING : PACKET_HOST);
    for (u_int i = 0; i < program->bf_len; i++) {
        const struct bpf_insn *step = &program->bf_insns[i];
        assumed->bf_insns[i] = is_direction(step) ? answer : *step;
        asks |= is_direction(step);
    }
    return asks;
}

static bool jumps_back(struct bpf_insn step)
{
    return step.code == (BPF_JMP | BPF_JA) && (int32_t)step.k < 0;
}

/* Each jump back goes by way of a countdown, which is kept in scratch words that are free. */
void expression_bound_loops(struct bpf_program *program)
{
    enum {
        START = 2,
        DETOUR = 8
    };
    uint64_t unused = bits_below(BPF_MEMWORDS);
    u_int loops = 0;
    for (const struct bpf_insn *step = program->bf_insns;
         step < program->bf_insns + program->bf_len; step++) {
        loops += jumps_back(*step);
        if (BPF_CLASS(step->code) == BPF_ST || BPF_CLASS(step->code) == BPF_STX)
            unused &= ~(UINT64_C(1) << step->k % BPF_MEMWORDS);
    }
    if (!loops || __builtin_popcountll(unused) < 2)
        return;
    u_int left = take_lowest_bit(&unused);
    u_int saved = take_lowest_bit(&unused);
    u_int end = START + program->bf_len;
    struct bpf_insn *steps = allocate((end + loops * DETOUR) * sizeof *steps);
    steps[0] = (struct bpf_insn)BPF_STMT(BPF_LD | BPF_IMM, 8 * MAX_PACKET_BYTES);
    steps[1] = (struct bpf_insn)BPF_STMT(BPF_ST, left);
    memcpy(steps + START, program->bf_insns, program->bf_len * sizeof *steps);
    for (u_int at = START; at < START + program->bf_len; at++) {
        if (!jumps_back(steps[at]))
            continue;
        const struct bpf_insn detour[DETOUR] = {
            BPF_STMT(BPF_ST, saved),
            BPF_STMT(BPF_LD | BPF_MEM, left),
            BPF_STMT(BPF_ALU | BPF_SUB | BPF_K, 1),
            BPF_STMT(BPF_ST, left),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, 0),
            BPF_STMT(BPF_LD | BPF_MEM, saved),
            BPF_STMT(BPF_JMP | BPF_JA, at + 1 + steps[at].k - (end + DETOUR)),
        };
        memcpy(steps + end, detour, sizeof detour);
        steps[at].k = end - (at + 1);
        end += DETOUR;
    }
    pcap_freecode(program);
    *program = (struct bpf_program){end, steps};
}

void expression_warn_of_link(const struct link *link, const char *complaint)
{
    log_warning("no packet of link type %s is matched: %s", link_name(link), complaint);
}

int expression_read(const char *path, char **text, struct error *error)
{
    if (file_read_text(path, MAX_EXPRESSION_BYTES, text, error))
        return -1;
    for (char *comment = strchr(*text, '#'); comment; comment = strchr(comment, '#'))
        memset(comment, ' ', strcspn(comment, "\r\n"));
    return 0;
}
