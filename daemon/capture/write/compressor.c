#include "capture/write/compressor.h"

#include <stdlib.h>

#include <zstd.h>

#include "base/thread.h"
#include "capture/frame.h"
#include "capture/piece_check.h"

#define LEVEL 1
#define THREADS_MOST 8
#define TASKS_MOST (2 * THREADS_MOST)

struct task {
    uint8_t *input;
    uint8_t *output;
    size_t size_bytes; /* of the one, and once it is done, of the other */
    bool done;
};

struct compressor {
    unsigned task_count;
    struct task tasks[TASKS_MOST];
    struct hand {
        struct compressor *compressor;
        ZSTD_CCtx *context;
        struct thread thread;
    } hands[THREADS_MOST];
    uint64_t collected;

    pthread_mutex_t lock; /* for the rest, and for each task's `done` */
    pthread_cond_t has_work;
    pthread_cond_t has_result;
    uint64_t submitted;
    uint64_t started;
    bool ending;
};

size_t compressor_bound(size_t size_bytes)
{
    return ZSTD_COMPRESSBOUND(size_bytes) + FRAME_CHECK_BYTES + FRAME_SEPARATOR_BYTES;
}

static void compress(ZSTD_CCtx *context, struct task *task)
{
    ZSTD_inBuffer input = {task->input, task->size_bytes, 0};
    ZSTD_outBuffer output = {task->output, ZSTD_COMPRESSBOUND(task->size_bytes), 0};
    for (size_t left = input.size; left || input.pos < input.size;) {
        left = ZSTD_compressStream2(context, &output, &input, ZSTD_e_flush);
        /* With room for the worst case, only memory can be lacking. */
        must(ZSTD_isError(left) ? NULL : task);
    }
    piece_check_append(task->output, output.pos);
    output.pos += FRAME_CHECK_BYTES;
    frame_put_separator(task->output + output.pos, input.size);
    task->size_bytes = input.size ? output.pos + FRAME_SEPARATOR_BYTES : 0;
}

/* The sample invites references to an earlier copy, and to the offsets that a frame starts with. */
static bool pieces_stand_alone(ZSTD_CCtx *context, struct task *task)
{
    static const char sample[] = "................ a piece, a piece, a piece rests on no other";
    uint8_t frame[8 * sizeof sample];
    char unpacked[2][sizeof sample];
    for (int round = 0; round < 2; round++) {
        task->size_bytes = sizeof sample;
        memcpy(task->input, sample, sizeof sample);
        compress(context, task);
    }
    uint8_t *end = mempcpy(frame, frame_start, sizeof frame_start);
    end = mempcpy(mempcpy(end, task->output, task->size_bytes), task->output, task->size_bytes);
    end = mempcpy(end, frame_end, sizeof frame_end);
    return ZSTD_decompress(unpacked, sizeof unpacked, frame, (size_t)(end - frame)) ==
               sizeof unpacked &&
           memcmp(unpacked[0], sample, sizeof sample) == 0 &&
           memcmp(unpacked[1], sample, sizeof sample) == 0;
}

/* Only libzstd's multi-threaded mode makes blocks that can follow any others: with no overlap, each
 * flush after a frame's first is such a task. So each context has one worker, and its frame never
 * ends. */
static int make_context(struct hand *hand, size_t piece_bytes, struct task *spare,
                        struct error *error)
{
    ZSTD_CCtx *context = hand->context = must(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_windowLog, FRAME_WINDOW_LOG);
    ZSTD_CCtx_setParameter(context, ZSTD_c_nbWorkers, 1);
    ZSTD_CCtx_setParameter(context, ZSTD_c_overlapLog, 1);
    ZSTD_CCtx_setParameter(context, ZSTD_c_jobSize, (int)piece_bytes);
    return pieces_stand_alone(context, spare)
               ? 0
               : fail(error,
                      "cannot compress: libzstd %s lacks the multi-threading that gpucap needs",
                      ZSTD_versionString());
}

static void *run(void *argument)
{
    const struct hand *hand = argument;
    struct compressor *compressor = hand->compressor;
    pthread_mutex_lock(&compressor->lock);
    while (!compressor->ending) {
        if (compressor->started == compressor->submitted) {
            pthread_cond_wait(&compressor->has_work, &compressor->lock);
            continue;
        }
        struct task *task = &compressor->tasks[compressor->started++ % compressor->task_count];
        pthread_mutex_unlock(&compressor->lock);
        compress(hand->context, task);
        pthread_mutex_lock(&compressor->lock);
        task->done = true;
        pthread_cond_signal(&compressor->has_result);
    }
    pthread_mutex_unlock(&compressor->lock);
    return NULL;
}

struct compressor *compressor_new(size_t piece_bytes, struct error *error)
{
    struct compressor *compressor = allocate(sizeof *compressor);
    unsigned thread_count = MIN(MAX(thread_core_count() / 2, 2), THREADS_MOST);
    pthread_mutex_init(&compressor->lock, NULL);
    pthread_cond_init(&compressor->has_work, NULL);
    pthread_cond_init(&compressor->has_result, NULL);
    compressor->task_count = 2 * thread_count;
    for (unsigned i = 0; i < compressor->task_count; i++) {
        compressor->tasks[i].input = must(malloc(piece_bytes));
        compressor->tasks[i].output = must(malloc(compressor_bound(piece_bytes)));
    }
    for (unsigned i = 0; i < thread_count; i++) {
        struct hand *hand = &compressor->hands[i];
        hand->compressor = compressor;
        if (make_context(hand, piece_bytes, &compressor->tasks[0], error) ||
            thread_start(&hand->thread, "compress", run, hand, error)) {
            compressor_free(compressor);
            return NULL;
        }
    }
    return compressor;
}

void compressor_free(struct compressor *compressor)
{
    if (!compressor)
        return;
    pthread_mutex_lock(&compressor->lock);
    compressor->ending = true;
    pthread_cond_broadcast(&compressor->has_work);
    pthread_mutex_unlock(&compressor->lock);
    for (size_t i = 0; i < THREADS_MOST; i++) {
        thread_join(&compressor->hands[i].thread);
        ZSTD_freeCCtx(compressor->hands[i].context);
    }
    for (unsigned i = 0; i < compressor->task_count; i++) {
        free(compressor->tasks[i].input);
        free(compressor->tasks[i].output);
    }
    free(compressor);
}

uint8_t *compressor_input(struct compressor *compressor)
{
    bool is_full = compressor->submitted - compressor->collected == compressor->task_count;
    return is_full ? NULL : compressor->tasks[compressor->submitted % compressor->task_count].input;
}

void compressor_submit(struct compressor *compressor, size_t size_bytes)
{
    pthread_mutex_lock(&compressor->lock);
    struct task *task = &compressor->tasks[compressor->submitted++ % compressor->task_count];
    task->size_bytes = size_bytes;
    task->done = false;
    pthread_cond_signal(&compressor->has_work);
    pthread_mutex_unlock(&compressor->lock);
}

const uint8_t *compressor_collect(struct compressor *compressor, bool waits, size_t *size_bytes)
{
    const struct task *task = &compressor->tasks[compressor->collected % compressor->task_count];
    pthread_mutex_lock(&compressor->lock);
    while (waits && !task->done)
        pthread_cond_wait(&compressor->has_result, &compressor->lock);
    bool done = task->done;
    pthread_mutex_unlock(&compressor->lock);
    if (!done)
        return NULL;
    compressor->collected++;
    *size_bytes = task->size_bytes;
    return task->output;
}
