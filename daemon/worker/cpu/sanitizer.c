#include "worker/cpu/sanitizer.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "worker/cpu/compile.h"
#include "worker/tools.h"

#define FRAMES_MOST 24
#define REPORTS_MOST 100

static struct {
    struct inspection block;
    counter count;
    struct access {
        size_t size;
        int writes;
        uint32_t thread;
    } latest;
    struct paths sites; /* the call chains that have been reported */
    struct paths lines; /* and where those are */
} sanitizer;

void sanitizer_begin(const struct inspection *block)
{
    sanitizer.block = *block;
}

void sanitizer_allow_cooperation(void)
{
    sanitizer.block.cooperates = true;
}

uint64_t sanitizer_count(void)
{
    return counter_get(&sanitizer.count);
}

/* Makes the command that turns the calls within the kernel's library into lines. Returns whether
 * they are new. */
static bool trace(struct paths *command)
{
    void *frames[FRAMES_MOST];
    char site[FRAMES_MOST * 20] = "";
    int count = backtrace(frames, FRAMES_MOST);
    for (int i = 0; i < count; i++) {
        Dl_info library;
        if (!dladdr(frames[i], &library) || strncmp(library.dli_fname, "/proc/", 6) != 0)
            continue;
        if (!command->count) {
            paths_append(command, "addr2line");
            paths_append(command, "-ie");
            paths_append(command, library.dli_fname);
        }
        char *offset = strchr(site, '\0') + (*site != '\0');
        snprintf(strchr(site, '\0'), 20, "%s%tx", *site ? " " : "",
                 (char *)frames[i] - 1 - (char *)library.dli_fbase);
        paths_append(command, offset);
    }
    return sanitizer.sites.count < REPORTS_MOST && paths_add(&sanitizer.sites, site);
}

/* The innermost line that is the user's own. The caller frees it. */
static char *find_line(const struct paths *command)
{
    char output[FRAMES_MOST * PATH_MAX / 8];
    struct error error;
    if (command->count &&
        tool_run((const char *const *)command->items, output, sizeof output, &error) == 0)
        for (char *rest = output, *line; (line = strsep(&rest, "\n")) && *line;) {
            char *remark = strstr(line, " (discriminator");
            if (strncmp(line, CPU_HEADER_FOLDER "/", sizeof CPU_HEADER_FOLDER) != 0)
                return must(strndup(line, remark ? (size_t)(remark - line) : strlen(line)));
        }
    return text_copy("an unknown line (addr2line, from binutils, would tell)");
}

PRINTF_LIKE(4) static void report(uint32_t thread, size_t size, int writes, const char *format, ...)
{
    struct paths command = {0};
    counter_add(&sanitizer.count, 1);
    char *line = trace(&command) ? find_line(&command) : NULL;
    char fault[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault, sizeof fault, format, arguments);
    va_end(arguments);
    char *kind = line ? text_format("%s %s", line, format) : NULL;
    if (line && paths_add(&sanitizer.lines, kind)) {
        bool has_packet = thread < sanitizer.block.original->packet_count;
        log_error("%s: %s %" PRIu64 ": a %s of %zu byte%s %s", line,
                  has_packet ? "packet" : "spare thread",
                  has_packet ? sanitizer.block.packets_before + thread + 1 : thread,
                  writes ? "write" : "read", size, size == 1 ? "" : "s", fault);
    }
    free(kind);
    free(line);
    paths_clear(&command);
}

static bool lies_within(ptrdiff_t at, size_t size, size_t start, size_t length)
{
    return at >= (ptrdiff_t)start && (size_t)at + size <= start + length;
}

static void check_block(ptrdiff_t at, size_t size, size_t alignment, int writes, uint32_t thread)
{
    const struct inspection *block = &sanitizer.block;
    const struct gpucap_info *infos = block_infos(block->original);
    struct gpucap_info own =
        thread < block->original->packet_count ? infos[thread] : (struct gpucap_info){0};
    bool is_table = lies_within(at, size, 0, sizeof *block->original) ||
                    lies_within(at, size, SCRATCH_INFOS, block->scratch_bytes - SCRATCH_INFOS);
    bool is_allowed = is_table || lies_within(at, size, own.offset, own.size);
    for (uint32_t i = 0; !is_allowed && block->cooperates && i < block->original->packet_count; i++)
        is_allowed = lies_within(at, size, infos[i].offset, infos[i].size);
    if (is_allowed && writes && !is_table && !block->rewrites)
        report(thread, size, writes, "at offset %td is lost, because of --readonly",
               at - own.offset);
    if (!is_allowed)
        report(thread, size, writes, "at offset %td is outside the packet, which has %" PRIu32,
               at - own.offset, own.size);
    if (at % (ptrdiff_t)alignment)
        report(thread, size, writes, "at offset %td is misaligned, and would fault on a GPU",
               at - own.offset);
}

static bool is_near(ptrdiff_t at, size_t length)
{
    return at >= -(ptrdiff_t)GUARD_BYTES && at < (ptrdiff_t)(length + GUARD_BYTES);
}

/* The kernel's own access raises the signal, so nothing that this calls can have been interrupted.
 */
static void report_crash(int number)
{
    (void)number;
    report(sanitizer.latest.thread, sanitizer.latest.size, sanitizer.latest.writes,
           "is far outside the packet, so the run ends here");
    _exit(STATUS_FAILURE);
}

void sanitizer_check(const void *place, size_t size, size_t alignment, int writes, uint32_t thread)
{
    if (!sanitizer.latest.size)
        sigaction(SIGSEGV,
                  &(struct sigaction){.sa_handler = report_crash, .sa_flags = SA_RESETHAND}, NULL);
    sanitizer.latest = (struct access){size, writes, thread};
    const struct inspection *block = &sanitizer.block;
    ptrdiff_t at = (ptrdiff_t)((uintptr_t)place - (uintptr_t)block->scratch);
    if (is_near(at, block->scratch_bytes))
        check_block(at, size, alignment, writes, thread);
    for (uint32_t i = 0; i < block->pass->buffer_count; i++) {
        size_t length = block->pass->buffer_bytes[i];
        at = (ptrdiff_t)((uintptr_t)place - (uintptr_t)block->buffers[i]);
        if (is_near(at, length) && !lies_within(at, size, 0, length))
            report(thread, size, writes,
                   "at offset %td is outside buffer %" PRIu32 ", which has %zu", at, i + 1, length);
        else if (is_near(at, length) && at % (ptrdiff_t)alignment)
            report(thread, size, writes, "at offset %td of buffer %" PRIu32 " is misaligned", at,
                   i + 1);
    }
}
