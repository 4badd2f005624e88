#include "s3/put.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "s3/xml.h"

/* S3 takes up to 10,000 parts, each but the last of 5 MiB or more. */
#define PART_LEAST_BYTES (8 * MIB)
#define PARTS_MOST 10000

enum presence {
    PRESENCE_FAILED = -1,
    PRESENCE_OTHER,
    PRESENCE_SAME,
    PRESENCE_NONE,
    PRESENCE_HIDDEN,
};

struct put {
    struct s3_client *client;
    const char *key;
    const struct s3_content *content;
    uint64_t size_bytes;
    size_t part_bytes;
    uint8_t *part;
    struct s3_reply reply; /* the latest */
};

static int ask(struct put *put, struct s3_request request, struct error *error)
{
    free(put->reply.body.data);
    return s3_ask(put->client, &request, &put->reply, error);
}

/* A sensor may be allowed only to write. */
static enum presence look(struct put *put, struct error *error)
{
    if (ask(put, (struct s3_request){"HEAD", .key = put->key}, error) == 0)
        return strcmp(put->reply.id, put->content->id) ? PRESENCE_OTHER : PRESENCE_SAME;
    long status = put->reply.status;
    /* This answer has no body, so it is left to the next request to learn of any other cause. */
    return status == 404                   ? PRESENCE_NONE
           : status >= 300 && status < 500 ? PRESENCE_HIDDEN
                                           : PRESENCE_FAILED;
}

static int send_part(struct put *put, uint64_t offset, struct s3_request request,
                     struct error *error)
{
    const struct s3_content *content = put->content;
    size_t size = MIN(put->part_bytes, put->size_bytes - offset);
    size_t from_file = MIN(size, content->file_bytes - MIN(offset, content->file_bytes));
    errno = ENODATA;
    if (from_file && !fd_read_at(content->fd, put->part, from_file, offset))
        return fail_errno(error, "cannot read it");
    if (size > from_file)
        memcpy(put->part + from_file,
               content->rest.data + (offset + from_file - content->file_bytes), size - from_file);
    request.method = "PUT";
    request.key = put->key;
    request.body = put->part;
    request.body_bytes = size;
    return ask(put, request, error);
}

static void abandon(struct put *put, const char *upload_id)
{
    char *escaped = s3_escape(upload_id);
    char *query = text_format("uploadId=%s", escaped);
    struct s3_reply reply;
    s3_ask(put->client, &(struct s3_request){"DELETE", put->key, .query = query}, &reply,
           &(struct error){0});
    free(reply.body.data);
    free(query);
    free(escaped);
}

static void note_upload(void *context, const char *parent, const char *name, const char *text)
{
    if (strcmp(parent, "Upload") == 0 &&
        (strcmp(name, "Key") == 0 || strcmp(name, "UploadId") == 0))
        paths_append(context, text);
}

/* The parts that a killed daemon has left would be paid for for ever. */
static void abandon_earlier(struct put *put)
{
    const struct s3 *s3 = s3_of(put->client);
    char *escaped = s3_escape_key(s3, put->key);
    char *query = text_format("prefix=%s&uploads=", escaped);
    char *whole = text_format("%s%s", s3->place.prefix, put->key);
    struct paths pairs = {0};
    if (ask(put, (struct s3_request){"GET", .query = query}, &(struct error){0}) == 0)
        xml_read(put->reply.body, note_upload, &pairs);
    for (size_t i = 0; i < (pairs.count & ~(size_t)1); i++)
        if (strcmp(pairs.items[i], whole) == 0)
            abandon(put, pairs.items[i ^ 1]);
    paths_clear(&pairs);
    free(whole);
    free(query);
    free(escaped);
}

static int send_parts(struct put *put, const char *upload_id, struct error *error)
{
    char *escaped = s3_escape(upload_id);
    struct bytes list;
    FILE *out = must(open_memstream(&list.data, &list.size));
    fputs("<CompleteMultipartUpload>", out);
    int result = 0;
    for (uint64_t offset = 0; offset < put->size_bytes && result == 0; offset += put->part_bytes) {
        size_t number = offset / put->part_bytes + 1;
        char *query = text_format("partNumber=%zu&uploadId=%s", number, escaped);
        result = send_part(put, offset, (struct s3_request){.query = query}, error);
        if (result == 0 && (!*put->reply.etag || strpbrk(put->reply.etag, "<&")))
            result = fail(error, "the store gave a part no ETag that can be used");
        fprintf(out, "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>", number,
                put->reply.etag);
        free(query);
    }
    fputs("</CompleteMultipartUpload>", out);
    fclose(out);
    char *query = text_format("uploadId=%s", escaped);
    if (result == 0)
        result = ask(put,
                     (struct s3_request){"POST", put->key, query, .is_exclusive = true,
                                         .body = list.data, .body_bytes = list.size},
                     error);
    char *etag = result ? NULL : xml_find(put->reply.body, "CompleteMultipartUploadResult", "ETag");
    if (result == 0 && !etag)
        result = fail(error, "the store did not confirm that it has joined the parts");
    free(etag);
    free(query);
    free(list.data);
    free(escaped);
    return result;
}

static int send_in_parts(struct put *put, struct error *error)
{
    abandon_earlier(put);
    if (ask(put, (struct s3_request){"POST", put->key, "uploads=", put->content->id, .body = ""},
            error))
        return -1;
    char *upload_id = xml_find(put->reply.body, "InitiateMultipartUploadResult", "UploadId");
    int result = upload_id ? send_parts(put, upload_id, error)
                           : fail(error, "the store gave the upload no ID");
    if (result && upload_id && put->reply.status)
        abandon(put, upload_id);
    free(upload_id);
    return result;
}

static enum presence send(struct put *put, struct error *error)
{
    if ((put->size_bytes > put->part_bytes
             ? send_in_parts(put, error)
             : send_part(put, 0, (struct s3_request){.id = put->content->id, .is_exclusive = true},
                         error)) == 0)
        return PRESENCE_SAME;
    if (put->reply.status != 412)
        return PRESENCE_FAILED;
    /* Where it cannot be seen, it is an earlier try's: each key is made from its content. */
    enum presence presence = look(put, error);
    if (presence == PRESENCE_NONE)
        fail(error, "an object of that name came and went");
    return presence == PRESENCE_HIDDEN ? PRESENCE_SAME
           : presence == PRESENCE_NONE ? PRESENCE_FAILED
                                       : presence;
}

int s3_has(struct s3_client *client, const char *key, const struct s3_content *content,
           bool *is_hidden, struct error *error)
{
    struct put put = {client, key, .content = content};
    enum presence presence = look(&put, error);
    *is_hidden = presence == PRESENCE_HIDDEN;
    free(put.reply.body.data);
    return presence == PRESENCE_FAILED ? -1 : presence == PRESENCE_SAME;
}

int s3_put(struct s3_client *client, const char *key, const struct s3_content *content,
           struct error *error)
{
    struct put put = {client, key, content, .size_bytes = content->file_bytes + content->rest.size};
    put.part_bytes = MAX(PART_LEAST_BYTES, align_up(howmany(put.size_bytes, PARTS_MOST), MIB));
    put.part = must(malloc(MIN(put.part_bytes, put.size_bytes) + 1));
    /* Some stores pass over If-None-Match. */
    enum presence presence = look(&put, error);
    if (presence == PRESENCE_NONE || presence == PRESENCE_HIDDEN)
        presence = send(&put, error);
    free(put.reply.body.data);
    free(put.part);
    return presence;
}
