#include "s3/client.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <nettle/base16.h>
#include <nettle/base64.h>
#include <nettle/md5.h>
#include <nettle/sha2.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/credentials.h"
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
    char *signing;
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
    client->signing = text_format("aws:amz:%s:s3", region());
    return client;
}

void s3_client_free(struct s3_client *client)
{
    curl_easy_cleanup(client->curl);
    free(client->base_url);
    free(client->signing);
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

static void add_header(struct curl_slist **headers, const char *name, const char *value)
{
    char *line = value ? text_format("%s: %s", name, value) : NULL;
    if (line)
        *headers = must(curl_slist_append(*headers, line));
    free(line);
}

/* The signature covers the SHA-256, but some stores verify only the MD5. */
static struct curl_slist *headers_of(const struct s3_request *request)
{
    struct curl_slist *headers = NULL;
    const uint8_t *body = request->body ? request->body : "";
    uint8_t digest[SHA256_DIGEST_SIZE];
    char text[BASE16_ENCODE_LENGTH(sizeof digest) + 1] = "";
    struct sha256_ctx sha256;
    sha256_init(&sha256);
    sha256_update(&sha256, request->body_bytes, body);
    sha256_digest(&sha256, sizeof digest, digest);
    base16_encode_update(text, sizeof digest, digest);
    add_header(&headers, "x-amz-content-sha256", text);
    if (request->body) {
        struct md5_ctx md5;
        md5_init(&md5);
        md5_update(&md5, request->body_bytes, body);
        md5_digest(&md5, MD5_DIGEST_SIZE, digest);
        base64_encode_raw(text, MD5_DIGEST_SIZE, digest);
        text[BASE64_ENCODE_RAW_LENGTH(MD5_DIGEST_SIZE)] = '\0';
        add_header(&headers, "Content-MD5", text);
        add_header(&headers, "Content-Type", "application/octet-stream");
    }
    add_header(&headers, "x-amz-security-token", credential(CREDENTIAL_TOKEN));
    add_header(&headers, S3_ID_HEADER, request->id);
    add_header(&headers, "If-None-Match", request->is_exclusive ? "*" : NULL);
    return headers;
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

static void prepare(struct s3_client *client, const struct s3_request *request)
{
    CURL *curl = client->curl;
    char *url = url_of(client, request);
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    free(url);
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, client->signing);
    curl_easy_setopt(curl, CURLOPT_USERNAME, credential(CREDENTIAL_KEY_ID));
    curl_easy_setopt(curl, CURLOPT_PASSWORD, credential(CREDENTIAL_SECRET));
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
    CURLcode code = curl_easy_perform(client->curl);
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
    struct curl_slist *headers = headers_of(request);
    prepare(client, request);
    curl_easy_setopt(client->curl, CURLOPT_HTTPHEADER, headers);
    int result = try_once(client, request, reply, error);
    for (unsigned tries = 1;
         result && tries < TRIES && may_pass(reply->status) && !s3->is_cancelled(s3->context);
         tries++) {
        clock_sleep(FIRST_PAUSE_NS << (tries - 1));
        result = try_once(client, request, reply, error);
    }
    curl_slist_free_all(headers);
    return result;
}
