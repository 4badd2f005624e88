#include "ruleset/compiler.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

#include "rules/includes.h"

/* Room for the largest program, and for the one before it to have had a few other passes. */
#define CACHE_ENTRIES (MAX_PASSES + 31)
#define CACHE_ENTRY_MAX_BYTES (4 * MIB)

/* Whole keys are compared, so no collision can load the wrong filter. The latest used is first. */
static struct entry {
    struct bytes key;
    struct bytes image;
} cache[CACHE_ENTRIES];
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;

struct session {
    const struct program *program;
    struct machine machine;
    struct paths *includes;
    struct worker_process process;
    FILE *out;
};

static bool equal(struct bytes one, struct bytes other)
{
    return one.data && other.data && one.size == other.size &&
           memcmp(one.data, other.data, one.size) == 0;
}

/* Everything that the image depends on; its data is NULL if that cannot be known. */
static struct bytes make_key(const struct session *session, const struct pass *pass)
{
    struct bytes key;
    FILE *out = must(open_memstream(&key.data, &key.size));
    const char *source = pass_source(session->program, pass);
    fprintf(out, "%u %u %u %u %s%c", session->machine.backend, session->machine.architecture,
            session->program->probed, pass->kind, source, 0);
    bool complete = pass->kind != PASS_KERNEL || includes_follow(pass_path(session->program, pass),
                                                                 source, session->includes, out);
    fclose(out);
    if (!complete) {
        free(key.data);
        key.data = NULL;
    }
    return key;
}

static void move_to_front(size_t index)
{
    struct entry entry = cache[index];
    memmove(cache + 1, cache, index * sizeof *cache);
    cache[0] = entry;
}

static bool write_cached(struct bytes key, FILE *out)
{
    pthread_mutex_lock(&cache_lock);
    size_t index = 0;
    while (index < CACHE_ENTRIES && !equal(cache[index].key, key))
        index++;
    if (index < CACHE_ENTRIES) {
        move_to_front(index);
        fwrite(cache[0].image.data, 1, cache[0].image.size, out);
    }
    pthread_mutex_unlock(&cache_lock);
    return index < CACHE_ENTRIES;
}

/* Returns the entry that it displaces. */
static struct entry remember(struct entry entry)
{
    pthread_mutex_lock(&cache_lock);
    move_to_front(CACHE_ENTRIES - 1);
    struct entry oldest = cache[0];
    cache[0] = entry;
    pthread_mutex_unlock(&cache_lock);
    return oldest;
}

static int compile(struct session *session, unsigned pass, struct bytes *image, struct error *error)
{
    struct request request = {
        .kind = REQUEST_COMPILE, .pass = pass, .architecture = session->machine.architecture};
    if (!session->process.pid &&
        worker_process_start(&session->process, session->machine.backend, error))
        return -1;
    /* NVRTC needs no files. */
    if (session->machine.backend != BACKEND_CUDA &&
        worker_process_provide_folder(&session->process, &request, error))
        return -1;
    TEXT_SET(request.device, session->machine.device ? session->machine.device : "");
    struct bytes program = {(char *)session->program, session->program->size_bytes};
    return worker_process_ask(&session->process, &request, NULL, program, image, error);
}

static int write_image(struct session *session, unsigned number, struct error *error)
{
    const struct pass *pass = &session->program->passes[number];
    /* The CPU's worker has that code built in. */
    if (pass->kind == PASS_LISTS && session->machine.backend == BACKEND_CPU)
        return 0;
    struct entry entry = {.key = make_key(session, pass)};
    int result = 0;
    if (!write_cached(entry.key, session->out) &&
        (result = compile(session, number, &entry.image, error)) == 0) {
        fwrite(entry.image.data, 1, entry.image.size, session->out);
        /* An include may have been saved while the compiler ran. */
        struct bytes key_now = make_key(session, pass);
        if (equal(entry.key, key_now) && entry.key.size + entry.image.size <= CACHE_ENTRY_MAX_BYTES)
            entry = remember(entry);
        free(key_now.data);
    }
    free(entry.key.data);
    free(entry.image.data);
    return result ? fail_from(error, pass_origin(session->program, pass)) : 0;
}

int compiler_build(const struct program *program, struct machine machine, struct build *build,
                   struct paths *includes, struct error *error)
{
    struct build fresh = {.machine = machine};
    struct session session = {program, machine, includes,
                              .out = must(open_memstream(&fresh.bytes.data, &fresh.bytes.size))};
    fwrite(program, 1, program->size_bytes, session.out);
    int result = 0;
    for (unsigned pass = 0; pass < program->pass_count && result == 0; pass++) {
        long start = ftell(session.out);
        result = write_image(&session, pass, error);
        fresh.image_bytes[pass] = (uint64_t)(ftell(session.out) - start);
    }
    fclose(session.out);
    worker_process_kill(&session.process);

    free(result ? fresh.bytes.data : build->bytes.data);
    if (result == 0)
        *build = fresh;
    return result;
}

int compiler_probe(struct program *program, unsigned kernel, enum backend backend,
                   struct bytes *image, uint64_t *fingerprint, struct error *error)
{
    struct paths includes = {0};
    struct session session = {program,
                              {.backend = BACKEND_CPU},
                              &includes,
                              .out = must(open_memstream(&image->data, &image->size))};
    program->probed = backend;
    struct bytes key = make_key(&session, program_kernel(program, kernel));
    if (key.data)
        *fingerprint = XXH3_64bits(key.data, key.size);
    else
        arc4random_buf(fingerprint, sizeof *fingerprint);
    int result = write_image(&session, 1 + kernel, error);
    program->probed = 0;
    fclose(session.out);
    worker_process_kill(&session.process);
    paths_clear(&includes);
    free(key.data);
    return result;
}
