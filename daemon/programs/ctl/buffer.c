/* gpucapctl buffer read|write|clear RULE NAME. service/buffer_request.h has the conversation. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "programs/client/client.h"
#include "programs/ctl/commands.h"

static int send_content(const struct client *client, struct bytes content, size_t size_bytes,
                        struct error *error)
{
    if (content.size > size_bytes)
        return fail_usage(error, "the input has %zu bytes, and the buffer only %zu", content.size,
                          size_bytes);
    char *padded = must(calloc(size_bytes, 1));
    memcpy(padded, content.data, content.size);
    /* If this fails, the daemon's answer says why. */
    fd_write_all(client->fd, padded, size_bytes);
    free(padded);
    return 0;
}

/* All of it first, so that a slow reader does not try the daemon's patience. */
static int print_content(const struct client *client, size_t size_bytes, struct error *error)
{
    char *content = must(malloc(size_bytes));
    int result =
        !fd_read_all(client->fd, content, size_bytes)
            ? fail(error, "gpucapd closed %s before it had finished answering", client->path)
        : !fd_write_all(STDOUT_FILENO, content, size_bytes)
            ? fail_errno(error, "cannot write standard output")
            : 0;
    free(content);
    return result;
}

static int converse(struct client *client, const struct invocation *invocation,
                    struct bytes content, struct error *error)
{
    json_t *answer = NULL;
    client->reads_no_further = true;
    if (client_wait(client, invocation->timeout_ns, &answer, error))
        return -1;
    size_t size_bytes = (size_t)json_integer_value(json_object_get(answer, "size_bytes"));
    json_decref(answer);
    if (!size_bytes || size_bytes > MAX_BUFFER_BYTES)
        return fail(error, "cannot understand the answer on %s", client->path);
    client->answered = false;
    if ((content.data && send_content(client, content, size_bytes, error)) ||
        client_wait(client, invocation->timeout_ns, &answer, error))
        return -1;
    json_decref(answer);
    return strcmp(invocation->words[0], "read") ? 0 : print_content(client, size_bytes, error);
}

int command_buffer(const struct invocation *invocation, struct error *error)
{
    char *const *words = invocation->words;
    struct bytes content = {0};
    if (strcmp(words[0], "read") == 0 && isatty(STDOUT_FILENO))
        return fail_usage(error,
                          "will not write a buffer to a terminal; redirect it, or pipe it to od");
    if (strcmp(words[0], "write") == 0 &&
        file_read("/dev/stdin", MAX_BUFFER_BYTES, &content, error))
        return -1;
    json_t *request = client_request("buffer", NULL);
    json_put(request, "action", json_text(words[0]));
    json_put(request, "rule", json_text(words[1]));
    json_put(request, "name", json_text(words[2]));
    struct client client;
    signal(SIGPIPE, SIG_IGN);
    int result = client_open(&client, invocation->socket, request, invocation->timeout_ns, error)
                     ? -1
                     : converse(&client, invocation, content, error);
    client_close(&client);
    free(content.data);
    return result;
}
