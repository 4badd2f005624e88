#include "tail_client.h"

#include <stdio_ext.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include <pcap/pcap.h>

#include "block/packet_filter.h"
#include "rules/live_expression.h"

#define TYPE_AT 12
#define DESTINATION_AT 30
#define BUFFER_BYTES MIB

static void filter_stream(struct tail_client *client, pcap_t *stream)
{
    struct bpf_program program;
    if (pcap_compile(stream, &program, client->expression, 1, PCAP_NETMASK_UNKNOWN))
        return;
    struct pcap_pkthdr *header;
    for (const u_char *data; pcap_next_ex(stream, &header, &data) == 1; client->read++)
        client->matched += pcap_offline_filter(&program, header, data) != 0;
    pcap_freecode(&program);
}

/* A failure shows in the count of packets read. */
static void *read_stream(void *argument)
{
    struct tail_client *client = argument;
    char cause[PCAP_ERRBUF_SIZE];
    char *buffer = allocate(BUFFER_BYTES);
    FILE *file = must(fdopen(client->fd, "r"));
    setvbuf(file, buffer, _IOFBF, BUFFER_BYTES);
    __fsetlocking(file, FSETLOCKING_BYCALLER);
    pcap_t *stream = pcap_fopen_offline(file, cause);
    if (stream) {
        filter_stream(client, stream);
        pcap_close(stream);
    } else {
        fclose(file);
    }
    free(buffer);
    return NULL;
}

static int choose_host(struct tail_client *client, const struct frame_set *frame_set,
                       const struct oracle *oracle, struct error *error)
{
    for (size_t i = 0; i < frame_set->count; i++) {
        const uint8_t *data = frame_set->frames[i].data;
        if (!oracle_keeps(oracle, i) || frame_set->frames[i].size < DESTINATION_AT + 4 ||
            data[TYPE_AT] != 0x08 || data[TYPE_AT + 1] != 0x00)
            continue;
        const uint8_t *host = data + DESTINATION_AT;
        snprintf(client->expression, sizeof client->expression, "host %u.%u.%u.%u", host[0],
                 host[1], host[2], host[3]);
        return 0;
    }
    return fail_usage(error, "--tail needs a rule that keeps some IPv4 packet");
}

static int compile_filter(const char *expression, struct packet_filter *filter, struct error *error)
{
    struct bpf_program program;
    if (live_expression_compile(expression, DLT_EN10MB, false, &program, error))
        return -1;
    int result = packet_filter_set(filter, program.bf_insns, program.bf_len, error);
    pcap_freecode(&program);
    return result;
}

int tail_client_start(struct tail_client *client, struct pipeline *pipeline,
                      const struct frame_set *frame_set, const struct oracle *oracle,
                      struct error *error)
{
    int ends[2];
    struct packet_filter filter = {0};
    if (choose_host(client, frame_set, oracle, error) ||
        pipeline_check_tail_client(pipeline, error))
        return -1;
    if (compile_filter(client->expression, &filter, error))
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return fail_errno(error, "cannot make a socket for --tail");
    client->fd = ends[0];
    if (pipeline_tail_client(pipeline, ends[1], &filter, error) ||
        thread_start(&client->thread, "tail", read_stream, client, error)) {
        close(ends[0]);
        return -1;
    }
    return 0;
}

void tail_client_join(struct tail_client *client)
{
    thread_join(&client->thread);
}
