#include "capture/write/succession.h"

#include <pthread.h>
#include <string.h>

#include "base/clock.h"

#define PATIENCE_NS (200 * MS)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct succession *newest;

void succession_join(struct succession *succession, const char *path, struct spool *spool)
{
    pthread_mutex_lock(&lock);
    *succession = (struct succession){path, spool, .older = newest};
    newest = succession;
    pthread_mutex_unlock(&lock);
}

void succession_leave(struct succession *succession)
{
    pthread_mutex_lock(&lock);
    for (struct succession **link = &newest; *link; link = &(*link)->older) {
        if (*link == succession) {
            *link = succession->older;
            break;
        }
    }
    succession->path = NULL;
    pthread_mutex_unlock(&lock);
}

static uint64_t backlog_bytes(const struct spool *spool)
{
    uint64_t drained = counter_get(&spool->drained);
    return counter_get(&spool->published) - drained;
}

static bool must_wait(const struct succession *succession, bool is_blocking)
{
    bool must = false;
    for (struct succession *each = succession->older; each; each = each->older) {
        if (strcmp(each->path, succession->path) != 0)
            continue;
        must |= each->is_opening || (is_blocking && backlog_bytes(each->spool));
        spool_nudge(each->spool);
    }
    return must;
}

bool succession_begin(struct succession *succession)
{
    const struct spool *spool = succession->spool;
    if (!succession->path || succession->has_begun)
        return false;
    uint64_t deadline_ns = clock_now() + PATIENCE_NS;
    pthread_mutex_lock(&lock);
    while (!spool->closing &&
           must_wait(succession, clock_now() < deadline_ns &&
                                     backlog_bytes(spool) < spool->settings.size_bytes / 8)) {
        pthread_mutex_unlock(&lock);
        clock_sleep(MS);
        pthread_mutex_lock(&lock);
    }
    succession->has_begun = true;
    bool is_overtaken = succession->is_overtaken;
    pthread_mutex_unlock(&lock);
    return is_overtaken;
}

bool succession_may_rotate(struct succession *succession)
{
    bool may = true;
    pthread_mutex_lock(&lock);
    for (const struct succession *each = newest; succession->path && each != succession;
         each = each->older)
        may &= !each->has_begun || strcmp(each->path, succession->path) != 0;
    succession->is_opening = may;
    pthread_mutex_unlock(&lock);
    return may;
}

void succession_rotated(struct succession *succession)
{
    pthread_mutex_lock(&lock);
    for (struct succession *each = newest; succession->path && each != succession;
         each = each->older)
        each->is_overtaken |= strcmp(each->path, succession->path) == 0;
    succession->is_opening = false;
    pthread_mutex_unlock(&lock);
}
