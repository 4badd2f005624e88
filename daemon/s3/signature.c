#include "s3/signature.h"

#include <nettle/base16.h>
#include <nettle/hmac.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define DATE_BYTES 8

static char *hex_of(const uint8_t digest[SHA256_DIGEST_SIZE])
{
    char text[BASE16_ENCODE_LENGTH(SHA256_DIGEST_SIZE) + 1] = "";
    base16_encode_update(text, SHA256_DIGEST_SIZE, digest);
    return text_copy(text);
}

char *s3_sha256_hex(const void *data, size_t size)
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    struct sha256_ctx sha256;
    sha256_init(&sha256);
    sha256_update(&sha256, size, data);
    sha256_digest(&sha256, sizeof digest, digest);
    return hex_of(digest);
}

static char *header_names(const struct s3_message *message)
{
    char *names = NULL;
    size_t size = 0;
    FILE *out = must(open_memstream(&names, &size));
    const char *separator = "";
    for (size_t i = 0; i < message->header_count; i++)
        if (message->headers[i].value) {
            fprintf(out, "%s%s", separator, message->headers[i].name);
            separator = ";";
        }
    fclose(out);
    return must(names);
}

static char *canonical_request_sha256(const struct s3_message *message, const char *names)
{
    char *request = NULL;
    size_t size = 0;
    FILE *out = must(open_memstream(&request, &size));
    fprintf(out, "%s\n%s\n%s\n", message->method, message->path, message->query);
    for (size_t i = 0; i < message->header_count; i++)
        if (message->headers[i].value)
            fprintf(out, "%s:%s\n", message->headers[i].name, message->headers[i].value);
    fprintf(out, "\n%s\n%s", names, message->body_sha256);
    fclose(out);
    char *digest = s3_sha256_hex(must(request), size);
    free(request);
    return digest;
}

/* The HMAC of each step is the key of the next. */
static char *signature_of(const char *secret, const char *const *steps, size_t count)
{
    uint8_t digest[SHA256_DIGEST_SIZE] = {0};
    struct hmac_sha256_ctx hmac;
    char *key = text_format("AWS4%s", secret);
    hmac_sha256_set_key(&hmac, strlen(key), (const uint8_t *)key);
    free(key);
    for (size_t i = 0; i < count; i++) {
        hmac_sha256_update(&hmac, strlen(steps[i]), (const uint8_t *)steps[i]);
        hmac_sha256_digest(&hmac, sizeof digest, digest);
        hmac_sha256_set_key(&hmac, sizeof digest, digest);
    }
    return hex_of(digest);
}

char *s3_authorization(const struct s3_message *message, const char *key_id, const char *secret)
{
    char *date = text_format("%.*s", DATE_BYTES, message->time);
    char *scope = text_format("%s/%s/s3/aws4_request", date, message->region);
    char *names = header_names(message);
    char *request = canonical_request_sha256(message, names);
    char *to_sign = text_format(ALGORITHM "\n%s\n%s\n%s", message->time, scope, request);
    const char *const steps[] = {date, message->region, "s3", "aws4_request", to_sign};
    char *signature = signature_of(secret, steps, COUNT_OF(steps));
    char *value = text_format(ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s", key_id,
                              scope, names, signature);
    free(date);
    free(scope);
    free(names);
    free(request);
    free(to_sign);
    free(signature);
    return value;
}
