#include "rules/live_expression.h"

#include <ctype.h>
#include <linux/if_ether.h>
#include <stdlib.h>
#include <string.h>

#include <pcap/sll.h>

#include "rules/expression.h"

#define SPACES " \t\r\n"
#define TAG_BYTES 4
#define OLD_QINQ_TYPE 0x9100
/* No packet is this long, so a load from here can mark a place in a program. */
#define MARK_OFFSET 0x7ffffff0u

/* Linux takes off tags of types 0x8100 and 0x88a8, and no others. */
enum part {
    PART_UNTAGGED, /* empty, unless the expression has `vlan` */
    PART_AS_IN_FILE,
    PART_PAST_TAG,
    PARTS,
};

/* The length of the keyword, name or number at `at`, as libpcap reads it, or else 1. */
static size_t word_length(const char *at)
{
    if (*at == '\\')
        return strcspn(at, " !()\n\t");
    size_t length = 1;
    while (isalnum((unsigned char)*at) &&
           (isalnum((unsigned char)at[length]) || (at[length] && strchr("-_.", at[length]))))
        length++;
    return length;
}

static bool starts_with_word(const char *at, const char *word)
{
    return word_length(at) == strlen(word) && !strncmp(at, word, strlen(word));
}

/* The first `vlan`, unless it is for a tag inside a tunnel. */
static const char *find_outer_vlan(const char *at)
{
    for (; *at && !starts_with_word(at, "geneve") && !starts_with_word(at, "vxlan");
         at += word_length(at))
        if (starts_with_word(at, "vlan"))
            return at;
    return NULL;
}

/* Puts a test of the tag at `offset` in place of `vlan`, which would also shift what follows. */
static char *replace_vlan(const char *text, const char *vlan, unsigned offset)
{
    const char *rest = vlan + strlen("vlan");
    const char *next = rest + strspn(rest, SPACES);
    bool has_id = *next && !strchr(")&|", *next) && !starts_with_word(next, "and") &&
                  !starts_with_word(next, "or");
    return text_format("%.*s link[%u:2] %s %s", (int)(vlan - text), text, offset,
                       has_id ? "& 0xfff =" : "<= 0xffff", rest);
}

static void append_steps(struct bpf_program *to, const struct bpf_insn steps[], u_int count)
{
    to->bf_insns = must(reallocarray(to->bf_insns, to->bf_len + count, sizeof *steps));
    for (u_int i = 0; i < count; i++)
        to->bf_insns[to->bf_len++] = steps[i];
}

/* Makes one program, which begins by choosing a part. */
static struct bpf_program join(const struct bpf_program parts[PARTS], u_int type_at)
{
    u_int untagged = parts[PART_UNTAGGED].bf_len;
    const struct bpf_insn choice[] = {
        BPF_STMT(BPF_LD | BPF_LEN, 0),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, type_at + ETH_TLEN + TAG_BYTES, 0, 6),
        BPF_STMT(BPF_LD | BPF_H | BPF_ABS, type_at),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETH_P_8021Q, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETH_P_8021AD, 0, 1),
        BPF_STMT(BPF_JMP | BPF_JA, 2 + untagged + parts[PART_AS_IN_FILE].bf_len),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OLD_QINQ_TYPE, 0, 1),
        BPF_STMT(BPF_JMP | BPF_JA, untagged),
    };
    struct bpf_program whole = {0};
    append_steps(&whole, choice, COUNT_OF(choice));
    for (enum part part = 0; part < PARTS; part++)
        append_steps(&whole, parts[part].bf_insns, parts[part].bf_len);
    return whole;
}

/* Live, `vlan` shifts what follows only if it is reached, so `(tcp and vlan) or udp` finds untagged
 * UDP. A frame that does reach it starts again in the next part. Where libpcap does not optimise,
 * the mark is a constant and not an offset. */
static void leave_at_mark(struct bpf_program *part)
{
    for (u_int i = 0; i < part->bf_len; i++)
        if (BPF_CLASS(part->bf_insns[i].code) == BPF_LD && part->bf_insns[i].k == MARK_OFFSET)
            part->bf_insns[i] = (struct bpf_insn)BPF_STMT(BPF_JMP | BPF_JA, part->bf_len - (i + 1));
}

/* For a tagged frame, all of the expression goes past the tag, which its `vlan` then only tests. */
static int compile_ethernet_parts(const char *text, bool has_direction,
                                  struct bpf_program parts[PARTS], struct error *error)
{
    const char *vlan = find_outer_vlan(text);
    char *marked = vlan ? replace_vlan(text, vlan, MARK_OFFSET) : NULL;
    char *testing = vlan ? replace_vlan(text, vlan, ETH_HLEN) : NULL;
    char *shifted = text_format("vlan and (%s)", vlan ? testing : text);
    const char *texts[PARTS] = {
        [PART_UNTAGGED] = marked, [PART_AS_IN_FILE] = text, [PART_PAST_TAG] = shifted};
    enum part first = vlan ? PART_UNTAGGED : PART_AS_IN_FILE;
    int result = expression_compile_variants(&texts[first], PARTS - first, DLT_EN10MB,
                                             has_direction, &parts[first], error);
    leave_at_mark(&parts[PART_UNTAGGED]);
    free(shifted);
    free(testing);
    free(marked);
    return result;
}

/* libpcap puts a tag back into the first version of the cooked header, but has no `vlan` for it. */
static int compile_cooked_parts(const char *text, bool has_direction,
                                struct bpf_program parts[PARTS], struct error *error)
{
    struct bpf_program *plain = &parts[PART_AS_IN_FILE];
    if (expression_compile_for_link(text, DLT_LINUX_SLL, has_direction, plain, error))
        return -1;
    for (u_int i = 0; i < plain->bf_len; i++) {
        struct bpf_insn step = plain->bf_insns[i];
        bool loads = BPF_CLASS(step.code) == BPF_LD || BPF_CLASS(step.code) == BPF_LDX;
        unsigned mode = BPF_MODE(step.code);
        bool is_past_type = step.k >= offsetof(struct sll_header, sll_protocol);
        if (loads && (mode == BPF_IND || ((mode == BPF_ABS || mode == BPF_MSH) && is_past_type)) &&
            step.k < MARK_OFFSET)
            step.k += TAG_BYTES;
        append_steps(&parts[PART_PAST_TAG], &step, 1);
    }
    return 0;
}

int live_expression_compile(const char *text, int dlt, bool has_direction,
                            struct bpf_program *program, struct error *error)
{
    if ((dlt != DLT_EN10MB && dlt != DLT_LINUX_SLL) || !text[strspn(text, SPACES)])
        return expression_compile_for_link(text, dlt, has_direction, program, error);
    bool is_cooked = dlt == DLT_LINUX_SLL;
    struct bpf_program parts[PARTS] = {0};
    int result = is_cooked ? compile_cooked_parts(text, has_direction, parts, error)
                           : compile_ethernet_parts(text, has_direction, parts, error);
    if (result == 0)
        *program = join(parts, is_cooked ? offsetof(struct sll_header, sll_protocol)
                                         : offsetof(struct ethhdr, h_proto));
    for (enum part part = 0; part < PARTS; part++)
        pcap_freecode(&parts[part]);
    return result;
}
