#include "ruleset/probe.h"

#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

#include "base/log.h"
#include "flow/plan.h"
#include "ruleset/compiler.h"

static const struct finding {
    const char *text;
    enum kernel_effect effect;
} findings[] = {
    {"gpucap finding: cuts", KERNEL_CUTS},
    {"gpucap finding: rewrites", KERNEL_REWRITES},
    {"gpucap finding: writes buffers", KERNEL_WRITES_BUFFERS},
    {"gpucap finding: raises events", KERNEL_RAISES_EVENTS},
    {"gpucap finding: reports", KERNEL_REPORTS},
};

/* Adds the effects that the kernel has with that back end's macros, or on failure `assumed`. */
static int probe_as(struct program *program, unsigned kernel, enum backend backend,
                    unsigned assumed, uint64_t *fingerprint, struct error *error)
{
    struct pass *pass = &program->passes[1 + kernel];
    struct bytes image;
    int result = compiler_probe(program, kernel, backend, &image, fingerprint, error);
    pass->effects |= result ? assumed : 0;
    for (const struct finding *each = findings; each < findings + COUNT_OF(findings); each++)
        if (memmem(image.data, image.size, each->text, strlen(each->text)))
            pass->effects |= each->effect;
    free(image.data);
    return result;
}

/* On failure, it is taken to cut packets. */
static int probe(struct program *program, unsigned kernel, const struct settings *settings,
                 struct error *error)
{
    struct pass *pass = &program->passes[1 + kernel];
    const struct rule_settings *rule = &settings->rules[pass->owner];
    uint64_t fingerprint;
    pass->effects = 0;
    int result = probe_as(program, kernel, BACKEND_CPU, KERNEL_CUTS | KERNEL_IS_UNKNOWN,
                          &fingerprint, error);
    pass->fingerprint = XXH3_64bits_withSeed(rule->name, strlen(rule->name), fingerprint) | 1;
    if (result == 0 && settings->backend != BACKEND_CPU)
        probe_as(program, kernel,
                 settings->backend == BACKEND_AUTO ? BACKEND_CUDA : settings->backend,
                 KERNEL_REWRITES, &fingerprint, &(struct error){0});
    if (rule->readonly)
        pass->effects &= ~KERNEL_REWRITES;
    return result;
}

/* Why a kernel must not see packets that fail its rule's other conditions, or NULL. */
static const char *objection_to(const struct pass *pass)
{
    return pass->effects & KERNEL_WRITES_BUFFERS  ? "writes to its buffers"
           : pass->effects & KERNEL_RAISES_EVENTS ? "sets lEvents"
                                                  : NULL;
}

static int show_all(struct pass *pass, const struct rule_settings *rule, unsigned bit,
                    struct error *error)
{
    const char *objection = objection_to(pass);
    if (objection)
        return fail_usage(
            error,
            "flow cannot be used here: %s may change packets, so it would have to see those that "
            "do not meet the rule's other conditions, and it also %s. Move the conditions into "
            "the kernel%s",
            rule->kernel, objection,
            pass->effects & KERNEL_CUTS ? "" : ", or if it only selects, declare it readonly");
    if (bit == MAX_RULES)
        return fail_usage(error,
                          "there can be at most %d rules, and one with flow, other conditions and "
                          "a kernel that changes packets counts as two",
                          MAX_RULES);
    pass->rule = bit;
    pass->sees_all = true;
    return 0;
}

/* Why a kernel has to stay with the packets that its rule's lists hold by themselves, or NULL. */
static const char *objection_to_unlisted(const struct pass *pass)
{
    return pass->effects & KERNEL_IS_UNKNOWN ? "does not compile for the CPU"
           : pass->effects & KERNEL_REPORTS  ? "uses printf or an assert"
                                             : objection_to(pass);
}

static const char *cause_of_narrowing(const struct pass *pass)
{
    return objection_to_unlisted(pass) ? objection_to_unlisted(pass)
                                       : "would count as one rule too many";
}

/* The daemon finds a split match after the kernels have run, so the kernel must judge each packet
 * that might complete one. */
static int show_unlisted(struct pass *pass, const struct rule_settings *rule, unsigned *next_bit,
                         struct error *error)
{
    if (!objection_to_unlisted(pass) && *next_bit < MAX_RULES)
        pass->rule = (*next_bit)++;
    pass->misses_splits = pass->rule == pass->owner;
    if (pass->misses_splits && rule->stream)
        return fail_usage(error,
                          "stream cannot be used here: %s would have to see packets that hold no "
                          "listed string, but it %s",
                          rule->kernel, cause_of_narrowing(pass));
    return 0;
}

void probe_warn(const struct program *program)
{
    for (unsigned kernel = 0; kernel < program->shape.kernel_count; kernel++) {
        const struct pass *pass = program_kernel(program, kernel);
        if (pass->misses_splits)
            log_warning("%s %s, so it sees only packets that plainly hold a whole string or name. "
                        "Its rule finds none that needs reassembly or decryption",
                        pass_path(program, pass), cause_of_narrowing(pass));
    }
}

static int plan_editing(struct pass *pass, const struct rule_settings *rule, unsigned *held_edits,
                        unsigned *next_bit, struct error *error)
{
    if (rule->history_ns && ++*held_edits > HELD_EDITS_MOST)
        return fail_usage(
            error, "at most %d rules can have both history and a kernel that changes packets",
            HELD_EDITS_MOST);
    return rule_has_conditions(rule) ? show_all(pass, rule, (*next_bit)++, error) : 0;
}

int probe_kernels(struct program *program, const struct settings *settings, struct error *error)
{
    unsigned next_bit = settings->rule_count;
    unsigned held_edits = 0;
    for (unsigned kernel = 0; kernel < program->shape.kernel_count; kernel++) {
        struct pass *pass = &program->passes[1 + kernel];
        const struct rule_settings *rule = &settings->rules[pass->owner];
        bool follows = rule->flow && rule->to_count;
        bool may_keep_unjudged =
            settings->service && rule->readonly && !rule->on_fault && rule->reached[SINK_CAPTURE];
        if (!follows && !may_keep_unjudged && !rule_reassembles(rule))
            continue;
        if (probe(program, kernel, settings, follows ? error : &(struct error){0}) && follows)
            return fail_within(error, "with flow, a kernel is also compiled for the CPU, to learn "
                                      "whether it changes packets");
        if (follows && (pass->effects & KERNEL_EDITS) &&
            plan_editing(pass, rule, &held_edits, &next_bit, error))
            return fail_from(error, rule->kernel_origin);
    }
    /* These can do without a bit, so they come last. */
    for (unsigned kernel = 0; kernel < program->shape.kernel_count; kernel++) {
        struct pass *pass = &program->passes[1 + kernel];
        const struct rule_settings *rule = &settings->rules[pass->owner];
        if (rule_reassembles(rule) && !pass->sees_all &&
            show_unlisted(pass, rule, &next_bit, error))
            return fail_from(error, rule->kernel_origin);
    }
    return (int)(next_bit - settings->rule_count);
}
