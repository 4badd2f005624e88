#include "programs/remote/fetcher.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "capture/index/index.h"
#include "programs/remote/progress.h"
#include "s3/parallel.h"

#define CHUNK_MOST_BYTES (2 * MIB)
#define AHEAD_MOST_BYTES (128 * MIB)

/* Whole blocks, fetched by one request. */
struct chunk_of_file {
    struct remote_file *file;
    struct range range;
    uint64_t due_ns; /* about when its packets' turn comes */
    enum {
        CHUNK_WANTED,
        CHUNK_FETCHING,
        CHUNK_READY,
        CHUNK_USED,
    } state;
    char *data;
    char *failure;
};

struct fetcher {
    struct s3 *s3;
    struct s3_client *client; /* the reader's, for a chunk that is needed before its turn */
    struct thread threads[S3_THREADS_MOST];
    size_t count;
    struct chunk_of_file *chunks;
    struct chunk_of_file **queue;
    uint64_t total_bytes;
    uint64_t used_bytes;

    pthread_mutex_t lock; /* over the rest, and the chunks' states */
    pthread_cond_t changed;
    size_t next;
    size_t held_bytes;
    bool is_ending;
};

static size_t size_of(const struct chunk_of_file *chunk)
{
    return chunk->range.end - chunk->range.start;
}

static int verify(const struct chunk_of_file *chunk, struct error *error)
{
    const struct remote_file *file = chunk->file;
    for (size_t at = 0; at < size_of(chunk); at += MANIFEST_BLOCK_BYTES) {
        uint64_t *check = &file->manifest.checks[(chunk->range.start + at) / MANIFEST_BLOCK_BYTES];
        uint64_t found = index_fingerprint((const uint8_t *)chunk->data + at,
                                           MIN(MANIFEST_BLOCK_BYTES, size_of(chunk) - at));
        if (!file->has_checks)
            *check = found;
        else if (found != *check)
            return fail(error, "it is damaged, in the %zu KiB from byte %" PRIu64,
                        MANIFEST_BLOCK_BYTES / KIB, chunk->range.start + at);
    }
    return 0;
}

/* Under the lock, which it lets go of meanwhile. */
static void fetch(struct fetcher *fetcher, struct s3_client *client, struct chunk_of_file *chunk)
{
    chunk->state = CHUNK_FETCHING;
    fetcher->held_bytes += size_of(chunk);
    pthread_mutex_unlock(&fetcher->lock);
    struct s3_reply reply;
    struct error error;
    int result =
        s3_ask(client,
               &(struct s3_request){"GET", chunk->file->object->key, .offset = chunk->range.start,
                                    .size_bytes = size_of(chunk)},
               &reply, &error);
    chunk->data = reply.body.data;
    if (result || verify(chunk, &error))
        chunk->failure = text_copy(error.text);
    pthread_mutex_lock(&fetcher->lock);
    chunk->state = CHUNK_READY;
    pthread_cond_broadcast(&fetcher->changed);
}

static void *run(void *argument)
{
    struct fetcher *fetcher = argument;
    struct s3_client *client = s3_client_new(fetcher->s3);
    pthread_mutex_lock(&fetcher->lock);
    while (!fetcher->is_ending && fetcher->next < fetcher->count) {
        if (fetcher->held_bytes >= AHEAD_MOST_BYTES)
            pthread_cond_wait(&fetcher->changed, &fetcher->lock);
        else if (fetcher->queue[fetcher->next++]->state == CHUNK_WANTED)
            fetch(fetcher, client, fetcher->queue[fetcher->next - 1]);
    }
    pthread_mutex_unlock(&fetcher->lock);
    s3_client_free(client);
    return NULL;
}

/* These two are under the lock. */
static void await(struct fetcher *fetcher, const struct chunk_of_file *chunk)
{
    while (chunk->state == CHUNK_FETCHING)
        pthread_cond_wait(&fetcher->changed, &fetcher->lock);
}

static void release(struct fetcher *fetcher, struct chunk_of_file *chunk)
{
    await(fetcher, chunk);
    fetcher->held_bytes -= chunk->state == CHUNK_READY ? size_of(chunk) : 0;
    fetcher->used_bytes += chunk->state == CHUNK_USED ? 0 : size_of(chunk);
    free(chunk->data);
    free(chunk->failure);
    chunk->data = chunk->failure = NULL;
    chunk->state = CHUNK_USED;
    pthread_cond_broadcast(&fetcher->changed);
}

static ssize_t read_file(struct remote *remote, uint8_t *to, size_t size, uint64_t offset,
                         struct error *error)
{
    struct remote_file *file = CONTAINER_OF(remote, struct remote_file, remote);
    struct fetcher *fetcher = file->fetcher;
    pthread_mutex_lock(&fetcher->lock);
    while (file->chunks[file->next_chunk].range.end <= offset)
        release(fetcher, &file->chunks[file->next_chunk++]);
    struct chunk_of_file *chunk = &file->chunks[file->next_chunk];
    await(fetcher, chunk);
    if (chunk->state != CHUNK_READY)
        fetch(fetcher, fetcher->client, chunk);
    pthread_mutex_unlock(&fetcher->lock);
    progress_show("KiB fetched", fetcher->used_bytes / KIB, fetcher->total_bytes / KIB);
    if (chunk->failure)
        return fail(error, "%s", chunk->failure);
    if (!file->has_checks && chunk->range.end == file->manifest.size_bytes &&
        (uint32_t)manifest_id(&file->manifest) != file->object->name.id)
        return fail(error, "it is damaged, so packets already read from it may be altered");
    size = MIN(size, chunk->range.end - offset);
    memcpy(to, chunk->data + (offset - chunk->range.start), size);
    return (ssize_t)size;
}

static void rest(struct remote *remote)
{
    struct remote_file *file = CONTAINER_OF(remote, struct remote_file, remote);
    pthread_mutex_lock(&file->fetcher->lock);
    for (size_t i = file->chunk_count; i-- > file->next_chunk;)
        release(file->fetcher, &file->chunks[i]);
    file->next_chunk = 0;
    pthread_mutex_unlock(&file->fetcher->lock);
}

/* `chunks` may be NULL. Returns how many there are. */
static size_t lay_chunks(const struct input_file *input_file, struct chunk_of_file *chunks)
{
    struct remote_file *file = CONTAINER_OF(input_file->remote, struct remote_file, remote);
    const struct object_name *name = &file->object->name;
    uint64_t size_bytes = file->manifest.size_bytes;
    struct range last = {0};
    size_t count = 0;
    for (const struct range *range = input_file->ranges;
         range < input_file->ranges + input_file->range_count; range++) {
        uint64_t at = MAX(range->start & ~(uint64_t)(MANIFEST_BLOCK_BYTES - 1), last.end);
        for (; range->start < range->end && at < range->end; at += MANIFEST_BLOCK_BYTES) {
            if (!count || at > last.end || at - last.start == CHUNK_MOST_BYTES) {
                last.start = at;
                count++;
            }
            last.end = MIN(at + MANIFEST_BLOCK_BYTES, size_bytes);
            uint64_t lapse_ns = (name->last_ns - name->first_ns) /
                                manifest_block_count(size_bytes) *
                                (last.start / MANIFEST_BLOCK_BYTES);
            if (chunks)
                chunks[count - 1] =
                    (struct chunk_of_file){file, last, .due_ns = name->first_ns + lapse_ns};
        }
    }
    return count;
}

static int compare_turns(const void *first, const void *second)
{
    const struct chunk_of_file *one = *(struct chunk_of_file *const *)first;
    const struct chunk_of_file *other = *(struct chunk_of_file *const *)second;
    return one->due_ns != other->due_ns ? (one->due_ns < other->due_ns ? -1 : 1)
                                        : (one > other) - (one < other);
}

struct fetcher *fetcher_start(struct s3 *s3, const struct input_file *const files[], size_t count)
{
    struct fetcher *fetcher = allocate(sizeof *fetcher);
    *fetcher = (struct fetcher){s3, s3_client_new(s3), .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER};
    size_t room = 1;
    for (size_t i = 0; i < count; i++)
        room += lay_chunks(files[i], NULL);
    fetcher->chunks = must(calloc(room, sizeof *fetcher->chunks));
    fetcher->queue = must(calloc(room, sizeof(struct chunk_of_file *)));
    for (size_t i = 0; i < count; i++) {
        struct remote_file *file = CONTAINER_OF(files[i]->remote, struct remote_file, remote);
        file->remote.read = read_file;
        file->remote.rest = rest;
        file->fetcher = fetcher;
        file->chunks = fetcher->chunks + fetcher->count;
        file->next_chunk = 0;
        fetcher->count += file->chunk_count = lay_chunks(files[i], file->chunks);
    }
    for (size_t i = 0; i < fetcher->count; i++) {
        fetcher->queue[i] = &fetcher->chunks[i];
        fetcher->total_bytes += size_of(&fetcher->chunks[i]);
    }
    qsort(fetcher->queue, fetcher->count, sizeof(struct chunk_of_file *), compare_turns);
    /* Without them the reader fetches each chunk itself. */
    for (size_t i = 0; i < MIN(fetcher->count, S3_THREADS_MOST); i++)
        thread_start(&fetcher->threads[i], "fetcher", run, fetcher, &(struct error){0});
    return fetcher;
}

void fetcher_free(struct fetcher *fetcher)
{
    if (!fetcher)
        return;
    pthread_mutex_lock(&fetcher->lock);
    fetcher->is_ending = true;
    pthread_cond_broadcast(&fetcher->changed);
    pthread_mutex_unlock(&fetcher->lock);
    for (size_t i = 0; i < S3_THREADS_MOST; i++)
        thread_join(&fetcher->threads[i]);
    for (size_t i = 0; i < fetcher->count; i++)
        release(fetcher, &fetcher->chunks[i]);
    s3_client_free(fetcher->client);
    free(fetcher->chunks);
    free(fetcher->queue);
    free(fetcher);
}
