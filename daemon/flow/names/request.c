#include "flow/names/request.h"

#include <string.h>

#include "lists/feed/entry.h"

/* NULL if no URL is listed. */
static struct request *open_request(struct reading *reading, size_t target_size)
{
    struct request *request = reading->reader->request;
    if (!(reading->listener->kinds >> ENTRY_URL & 1) || target_size > LIST_LINE_MAX_BYTES)
        return NULL;
    bool is_new = !request;
    if (is_new || target_size)
        request = meter_resize(reading->listener->meter, request, sizeof *request + target_size);
    if (is_new)
        request->host.size = request->target_size = 0;
    return reading->reader->request = request;
}

/* An entry with no query stands for any. */
static void tell_url(struct reading *reading, const struct request *request)
{
    uint8_t key[NAME_BYTES + ENTRY_KEY_MAX_BYTES];
    struct listener *listener = reading->listener;
    if (!request->host.size || !request->target_size || !step_is_new(reading))
        return;
    struct span host = {(const char *)request->host.text, request->host.size};
    struct span target = {(const char *)request->target, request->target_size};
    listener->hear_key(listener, key, entry_url_key(host, target, key), &request->host);
    const char *query = memchr(target.at, '?', target.size);
    if (query) {
        target.size = (size_t)(query - target.at);
        listener->hear_key(listener, key, entry_url_key(host, target, key), &request->host);
    }
}

size_t request_take_authority(struct reading *reading, const uint8_t *text, size_t size)
{
    size_t start = 0;
    size_t end = 0;
    for (; end < size && text[end] > ' ' && !strchr("/?#", text[end]); end++)
        start = text[end] == '@' ? end + 1 : start;
    /* An IPv6 address has colons of its own, within brackets. */
    bool has_brackets = start < end && text[start] == '[';
    const uint8_t *stop = memchr(text + start, has_brackets ? ']' : ':', end - start);
    struct name name;
    name_set(&name, text + start,
             (uint32_t)((stop ? (size_t)(stop - text) + has_brackets : end) - start));
    struct request *request = open_request(reading, 0);
    if (request) {
        request->host = name;
        tell_url(reading, request);
    }
    step_tell(reading, &name);
    return end;
}

void request_take_target(struct reading *reading, const uint8_t *text, size_t size)
{
    struct request *request = size ? open_request(reading, size) : NULL;
    if (!request)
        return;
    memcpy(request->target, text, size);
    request->target_size = (uint32_t)size;
    tell_url(reading, request);
}

void request_end(struct reading *reading)
{
    meter_free(reading->listener->meter, reading->reader->request);
    reading->reader->request = NULL;
}
