#include "port/findings.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"

void findings_add(struct findings *findings, enum effect effect, const char *format, ...)
{
    if (findings->count == FINDINGS_MOST)
        return;
    struct finding *finding = &findings->items[findings->count++];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding->text, sizeof finding->text, format, arguments);
    va_end(arguments);
    finding->effect = effect;
}

void findings_log(const struct findings *findings, const char *subject, bool is_check)
{
    static const char *const effects[] = {[EFFECT_STOPS] = "would not start: ",
                                          [EFFECT_SLOWS] = "would be slow: ",
                                          [EFFECT_HARMS] = "would lose or alter packets: "};
    for (const struct finding *each = findings->items; each < findings->items + findings->count;
         each++)
        log_warning("%s%s%s%s", subject ? subject : "", subject ? ": " : "",
                    is_check ? effects[each->effect] : "", each->text);
}

int findings_fail(const struct findings *findings, struct error *error)
{
    int result = 0;
    for (const struct finding *each = findings->items; each < findings->items + findings->count;
         each++) {
        if (each->effect != EFFECT_STOPS)
            continue;
        size_t used = result ? strlen(error->detail) : 0;
        if (result)
            snprintf(error->detail + used, sizeof error->detail - used, "also, %s\n", each->text);
        else
            result = fail(error, "%s", each->text);
    }
    return result;
}
