/* match-many --backend NAME INPUT OUTDIR RULE...
 *
 * Runs the real pipeline once with several rules, each writing OUTDIR/<its number>.pcap. A rule is
 * an expression, "kernel:PATH" or "readonly:PATH". */
#include <stdlib.h>
#include <string.h>

#include "base/signals.h"
#include "config/units.h"
#include "pipeline/pipeline.h"

static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static int add_rule(struct settings *settings, const char *folder, const char *text,
                    struct error *error)
{
    unsigned number = settings->rule_count;
    char *name = text_format("%u", number);
    char *path = text_format("%s/%u.pcap", folder, number);
    struct capture_settings *capture = settings_add_capture(settings, name, path, error);
    struct rule_settings *rule = capture ? settings_add_rule(settings, name, error) : NULL;
    free(name);
    free(path);
    if (!rule)
        return -1;
    capture->nanoseconds = true;
    rule->readonly = after(text, "readonly:");
    const char *kernel = after(text, rule->readonly ? "readonly:" : "kernel:");
    settings_set_text(kernel ? &rule->kernel : &rule->match, kernel ? kernel : text);
    return rule_add_sink(settings, rule, (struct sink_ref){SINK_CAPTURE, number}, error);
}

static int parse(struct settings *settings, int count, char *arguments[], struct error *error)
{
    if (count < 6 || strcmp(arguments[1], "--backend") != 0)
        return fail_usage(error, "usage: match-many --backend NAME INPUT OUTDIR RULE...");
    if (parse_choice("--backend", arguments[2], backend_names, (int *)&settings->backend, error))
        return -1;
    settings_add_input(settings, arguments[3]);
    for (int i = 5; i < count; i++)
        if (add_rule(settings, arguments[4], arguments[i], error))
            return -1;
    return 0;
}

int main(int count, char *arguments[])
{
    struct settings *settings = settings_new();
    struct pipeline *pipeline = NULL;
    struct error error;
    enum status status;
    signals_catch();
    if (parse(settings, count, arguments, &error) ||
        !(pipeline = pipeline_open(settings, NULL, &error)) || pipeline_start(pipeline, &error)) {
        status = error_report(&error);
    } else {
        pipeline_announce(pipeline);
        while (pipeline_watch(pipeline))
            continue;
        status = pipeline_finish(pipeline);
    }
    pipeline_free(pipeline);
    settings_free(settings);
    return (int)status;
}
