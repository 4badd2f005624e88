#include "s3/client.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <nettle/base64.h>
#include <nettle/md5.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/credentials.h"
#include "s3/signature.h"
#include "s3/xml.h"

#define CONNECT_S 10L
#define STALL_S 30L
#define TRIES 3
#define FIRST_PAUSE_NS (200 * MS)
/* After so many, the rest fail at once, until the owner starts afresh. */
#define UNANSWERED_MOST 64
#define DOCUMENT_MOST_BYTES (16 * MIB)

struct s3_client {
    struct s3 *s3;
    CURL *curl;
    char *base_url;
    char complaint[CURL_ERROR_SIZE];
    struct bytes body; /* of the reply that is coming */
    size_t room;
    size_t body_most_bytes;
};

static const char *variable(const char *name, const char *other_name)
{
    const char *value = getenv(name);
    value = (value && *value) || !other_name ? value : getenv(other_name);
    return value && *value ? value : NULL;
}

static const char *endpoint(void)
{
    return variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
}

static const char *region(void)
{
    const char *name = variable("AWS_REGION", "AWS_DEFAULT_REGION");
    return name ? name : "us-east-1";
}

int s3_check(struct error *error)
{
    const char *url = endpoint();
    if (url && ((strncmp(url, "https://", 8) != 0 && strncmp(url, "http://", 7) != 0) ||
                strpbrk(url, "@?# ")))
        return fail_usage(error, "AWS_ENDPOINT_URL is not like https://s3.example.org:9000");
    if (region()[strspn(region(), BUCKET_PLAIN_BYTES)])
        return fail_usage(error, "AWS_REGION is not like eu-west-1");
    return credentials_check(error);
}

/* Amazon's certificate does not cover a bucket's name that has a dot. */
static char *base_url_of(const char *bucket)
{
    const char *url = endpoint();
    const char *domain = strncmp(region(), "cn-", 3) ? "amazonaws.com" : "amazonaws.com.cn";
    if (url)
        return text_format("%s%s%s", url, url[strlen(url) - 1] == '/' ? "" : "/", bucket);
    return strchr(bucket, '.') ? text_format("https://s3.%s.%s/%s", region(), domain, bucket)
                               : text_format("https://%s.s3.%s.%s", bucket, region(), domain);
}

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

struct s3_client *s3_client_new(struct s3 *s3)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    struct s3_client *client = allocate(sizeof *client);
    client->s3 = s3;
    client->curl = must(curl_easy_init());
    client->base_url = base_url_of(s3->place.name);
    return client;
}

void s3_client_free(struct s3_client *client)
{
    curl_easy_cleanup(client->curl);
    free(client->base_url);
    free(client);
}

struct s3 *s3_of(const struct s3_client *client)
{
    return client->s3;
}

char *s3_escape(const char *text)
{
    char *escaped = must(curl_easy_escape(NULL, text, 0));
    char *copy = text_copy(escaped);
    curl_free(escaped);
    return copy;
}

char *s3_escape_key(const struct s3 *s3, const char *key)
{
    char *whole = text_format("%s%s", s3->place.prefix, key);
    char *escaped = s3_escape(whole);
    free(whole);
    return escaped;
}

char *s3_url(const struct s3 *s3, const char *key)
{
    return text_format(BUCKET_SCHEME "%s/%s%s", s3->place.name, s3->place.prefix, key);
}

static char *url_of(const struct s3_client *client, const struct s3_request *request)
{
    char *path = request->key ? s3_escape_key(client->s3, request->key) : text_copy("");
    for (char *at = path; (at = strstr(at, "%2F"));) {
        *at++ = '/';
        memmove(at, at + 2, strlen(at + 2) + 1);
    }
    char *url = text_format("%s/%s%s%s", client->base_url, path, request->query ? "?" : "",
                            request->query ? request->query : "");
    free(path);
    return url;
}

static void add_header(struct curl_slist **headers, struct s3_header header)
{
    char *line = header.value ? text_format("%s: %s", header.name, header.value) : NULL;
    if (line)
        *headers = must(curl_slist_append(*headers, line));
    free(line);
}

/* Empty if there is no such part. A malformed URL is left for the transfer to report. */
static char *part_of(CURLU *url, CURLUPart kind)
{
    char *part = NULL;
    curl_url_get(url, kind, &part, CURLU_NO_DEFAULT_PORT | CURLU_PUNYCODE);
    char *copy = text_copy(part ? part : "");
    curl_free(part);
    return copy;
}

static char *host_header_of(CURLU *url)
{
    char *name = part_of(url, CURLUPART_HOST);
    char *port = part_of(url, CURLUPART_PORT);
    char *host = text_format("%s%s%s", name, *port ? ":" : "", port);
    free(name);
    free(port);
    return host;
}

static char *md5_base64(const void *data, size_t size)
{
    uint8_t digest[MD5_DIGEST_SIZE];
    char text[BASE64_ENCODE_RAW_LENGTH(sizeof digest) + 1] = "";
    struct md5_ctx md5;
    md5_init(&md5);
    md5_update(&md5, size, data);
    md5_digest(&md5, sizeof digest, digest);
    base64_encode_raw(text, sizeof digest, digest);
    return text_copy(text);
}

static struct curl_slist *signed_headers_of(const char *url_text, const struct s3_request *request)
{
    CURLU *url = must(curl_url());
    curl_url_set(url, CURLUPART_URL, url_text, 0);
    char *host = host_header_of(url);
    char *path = part_of(url, CURLUPART_PATH);
    curl_url_cleanup(url);
    /* The signature covers the SHA-256, but some stores verify only the MD5. */
    char *md5 = request->body ? md5_base64(request->body, request->body_bytes) : NULL;
    char *sha256 = s3_sha256_hex(request->body ? request->body : "", request->body_bytes);
    char now[32];
    strftime(now, sizeof now, SIGNATURE_TIME_FORMAT,
             gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));

    const struct s3_header headers[] = {
        {"content-md5", md5},
        {"content-type", request->body ? "application/octet-stream" : NULL},
        {"host", host},
        {"if-none-match", request->is_exclusive ? "*" : NULL},
        {"x-amz-content-sha256", sha256},
        {"x-amz-date", now},
        {S3_ID_HEADER, request->id},
        {"x-amz-security-token", credential(CREDENTIAL_TOKEN)},
    };
    struct s3_message message = {
        .method = request->method,
        .path = path,
        .query = request->query ? request->query : "",
        .headers = headers,
        .header_count = COUNT_OF(headers),
        .body_sha256 = sha256,
        .time = now,
        .region = region(),
    };
    char *authorization =
        s3_authorization(&message, credential(CREDENTIAL_KEY_ID), credential(CREDENTIAL_SECRET));
    struct curl_slist *list = NULL;
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        add_header(&list, headers[i]);
    add_header(&list, (struct s3_header){"authorization", authorization});
    free(host);
    free(path);
    free(md5);
    free(sha256);
    free(authorization);
    return list;
}

static size_t receive(char *data, size_t one, size_t size, void *context)
{
    struct s3_client *client = context;
    struct bytes *body = &client->body;
    if (body->size + (size *= one) > client->body_most_bytes)
        return 0;
    if (body->size + size >= client->room)
        body->data = must(realloc(body->data, client->room = 2 * body->size + size + 1));
    memcpy(body->data + body->size, data, size);
    body->data[body->size += size] = '\0';
    return size;
}

static int watch(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    const struct s3 *s3 = context;
    (void)a, (void)b, (void)c, (void)d;
    return s3->is_cancelled(s3->context);
}

/* The caller frees the headers after the transfer. */
static struct curl_slist *prepare(struct s3_client *client, const struct s3_request *request)
{
    CURL *curl = client->curl;
    char *url = url_of(client, request);
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    struct curl_slist *headers = signed_headers_of(url, request);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    free(url);
    if (variable("AWS_CA_BUNDLE", NULL))
        curl_easy_setopt(curl, CURLOPT_CAINFO, variable("AWS_CA_BUNDLE", NULL));
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "gpucap/" GPUCAP_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_S);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, client->complaint);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, client);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, watch);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, client->s3);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)(strcmp(request->method, "HEAD") == 0));
    if (request->body) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_bytes);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body);
    }
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    if (!request->key)
        curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "gzip");
    if (request->size_bytes) {
        char *range = text_format("%" PRIu64 "-%" PRIu64, request->offset,
                                  request->offset + request->size_bytes - 1);
        curl_easy_setopt(curl, CURLOPT_RANGE, range);
        free(range);
    }
    client->body_most_bytes = MAX(request->size_bytes, DOCUMENT_MOST_BYTES);
    return headers;
}

static const char *header_of(const struct s3_client *client, const char *name)
{
    struct curl_header *header;
    return curl_easy_header(client->curl, name, 0, CURLH_HEADER, -1, &header) ? "" : header->value;
}

static int describe_refusal(const struct s3_client *client, const struct s3_reply *reply,
                            struct error *error)
{
    char *code = xml_find(reply->body, "Error", "Code");
    char *message = xml_find(reply->body, "Error", "Message");
    const char *home = header_of(client, "x-amz-bucket-region");
    bool is_elsewhere = *home && strcmp(home, region()) != 0;
    if (message)
        credentials_hide(message);
    fail(error, "the store answered %ld%s%.64s%s%.300s%s%.64s", reply->status, code ? " " : "",
         code ? code : "", message ? ": " : "", message ? message : "",
         is_elsewhere ? "; set AWS_REGION to " : "", is_elsewhere ? home : "");
    credentials_hide(error->text);
    free(code);
    free(message);
    return -1;
}

/* A failure after the status has been sent comes as the body. */
static bool has_late_error(const struct s3_request *request, const struct s3_reply *reply)
{
    char *code = strcmp(request->method, "POST") ? NULL : xml_find(reply->body, "Error", "Code");
    bool has = code != NULL;
    free(code);
    return has;
}

static int try_once(struct s3_client *client, const struct s3_request *request,
                    struct s3_reply *reply, struct error *error)
{
    free(reply->body.data);
    *reply = (struct s3_reply){0};
    client->body = (struct bytes){0};
    client->room = 0;
    *client->complaint = '\0';
    struct curl_slist *headers = prepare(client, request);
    CURLcode code = curl_easy_perform(client->curl);
    curl_slist_free_all(headers);
    reply->body = client->body;
    curl_off_t body_bytes = 0;
    long header_bytes = 0;
    curl_easy_getinfo(client->curl, CURLINFO_SIZE_DOWNLOAD_T, &body_bytes);
    curl_easy_getinfo(client->curl, CURLINFO_HEADER_SIZE, &header_bytes);
    client->s3->received_bytes += (uint64_t)(body_bytes + header_bytes);
    if (code) {
        client->s3->unanswered++;
        return fail(error, "%s", *client->complaint ? client->complaint : curl_easy_strerror(code));
    }
    client->s3->unanswered = 0;
    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &reply->status);
    if (reply->status / 100 == 2 && has_late_error(request, reply))
        reply->status = 500;
    if (reply->status / 100 != 2)
        return describe_refusal(client, reply, error);
    TEXT_SET(reply->etag, header_of(client, "ETag"));
    TEXT_SET(reply->id, header_of(client, S3_ID_HEADER));
    char date[64] = "";
    sscanf(header_of(client, "x-amz-expiration"), "expiry-date=\"%63[^\"]", date);
    reply->expiry = curl_getdate(date, NULL);
    reply->modified = curl_getdate(header_of(client, "Last-Modified"), NULL);
    if (request->size_bytes && reply->body.size != request->size_bytes)
        return fail(error, "the store sent %zu bytes for a range of %zu", reply->body.size,
                    request->size_bytes);
    return 0;
}

static bool may_pass(long status)
{
    return !status || status == 408 || status == 429 || (status >= 500 && status != 501);
}

int s3_ask(struct s3_client *client, const struct s3_request *request, struct s3_reply *reply,
           struct error *error)
{
    struct s3 *s3 = client->s3;
    *reply = (struct s3_reply){0};
    if (s3->is_cancelled(s3->context))
        return fail(error, "interrupted");
    if (s3->unanswered >= UNANSWERED_MOST)
        return fail(error, "the store has stopped answering");
    int result = try_once(client, request, reply, error);
    for (unsigned tries = 1;
         result && tries < TRIES && may_pass(reply->status) && !s3->is_cancelled(s3->context);
         tries++) {
        clock_sleep(FIRST_PAUSE_NS << (tries - 1));
        result = try_once(client, request, reply, error);
    }
    return result;
}
