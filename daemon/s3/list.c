#include "s3/list.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

#include "s3/xml.h"

struct page {
    bool only_folders;
    struct paths keys;
    struct paths sizes;
    bool is_listing;
    bool is_escaped;
    bool is_truncated;
    char *token;
};

static void take_element(void *context, const char *parent, const char *name, const char *text)
{
    struct page *page = context;
    bool is_entry = strcmp(parent, page->only_folders ? "CommonPrefixes" : "Contents") == 0;
    if (is_entry && strcmp(name, page->only_folders ? "Prefix" : "Key") == 0)
        paths_append(&page->keys, text);
    else if (is_entry && strcmp(name, "Size") == 0)
        paths_append(&page->sizes, text);
    else if (strcmp(name, "EncodingType") == 0)
        page->is_escaped = strcmp(text, "url") == 0;
    else if (strcmp(name, "IsTruncated") == 0)
        page->is_truncated = strcmp(text, "true") == 0;
    else if (strcmp(name, "NextContinuationToken") == 0 && !page->token)
        page->token = s3_escape(text);
    page->is_listing = strcmp(name, "ListBucketResult") == 0;
}

/* S3 escapes keys as a form does, with a plus for a space. */
static void unescape(char *key)
{
    for (char *at = key; (at = strchr(at, '+'));)
        *at = ' ';
    char *plain = must(curl_easy_unescape(NULL, key, 0, NULL));
    text_set(key, strlen(key) + 1, plain);
    curl_free(plain);
}

static char *query_of(const struct s3 *s3, const struct s3_listing *listing, const char *token)
{
    bool has_start = listing->after && !token;
    char *prefix = s3_escape_key(s3, listing->prefix);
    char *after = has_start ? s3_escape_key(s3, listing->after) : text_copy("");
    char *query = text_format("%s%s%s%sencoding-type=url&list-type=2&prefix=%s%s%s",
                              token ? "continuation-token=" : "", token ? token : "",
                              token ? "&" : "", listing->only_folders ? "delimiter=%2F&" : "",
                              prefix, has_start ? "&start-after=" : "", after);
    free(prefix);
    free(after);
    return query;
}

/* Returns whether more are wanted. */
static bool tell(const struct s3 *s3, const struct s3_listing *listing, const struct page *page)
{
    size_t skipped = strlen(s3->place.prefix);
    bool wants_more = true;
    for (size_t i = 0; i < page->keys.count && wants_more; i++) {
        char *key = page->keys.items[i];
        if (page->is_escaped)
            unescape(key);
        if (strncmp(key, s3->place.prefix, skipped) == 0)
            wants_more = listing->listener(
                listing->context, key + skipped,
                i < page->sizes.count ? strtoull(page->sizes.items[i], NULL, 10) : 0);
    }
    return wants_more;
}

int s3_list(struct s3_client *client, const struct s3_listing *listing, struct error *error)
{
    char *token = NULL;
    int result = 0;
    for (bool has_more = true; has_more;) {
        char *query = query_of(s3_of(client), listing, token);
        struct page page = {.only_folders = listing->only_folders};
        struct s3_reply reply;
        result = s3_ask(client, &(struct s3_request){"GET", .query = query}, &reply, error);
        if (result == 0 && (!xml_read(reply.body, take_element, &page) || !page.is_listing))
            result = fail(error, "the store's answer is no listing");
        if (result == 0 && page.is_truncated &&
            (!page.token || (token && strcmp(token, page.token) == 0)))
            result = fail(error, "the store's listing breaks off with no way to go on");
        has_more = result == 0 && tell(s3_of(client), listing, &page) && page.is_truncated;
        free(token);
        token = page.token;
        paths_clear(&page.keys);
        paths_clear(&page.sizes);
        free(reply.body.data);
        free(query);
    }
    free(token);
    return result;
}
