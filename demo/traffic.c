/* Writes a minute of an office's made-up traffic as pcap on standard output: DNS questions, and the
 * HTTP conversations that follow them. One of those is with a URL of feed.csv. */
#include <arpa/inet.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>

#include <pcap/pcap.h>

#include "base/clock.h"
#include "base/common.h"

#define START_NS (1768208400 * SECOND) /* 2026-01-12T09:00:00Z */
#define VISITS 3000
#define VISIT_GAP_NS (20 * MS)
#define PACKET_GAP_NS (17 * MS)
#define INFECTED_VISIT 1500
#define MOST_PACKETS_A_VISIT 20
#define MOST_PAYLOAD_BYTES 1000
#define RESOLVER 0x0a000035 /* 10.0.0.53 */

enum side {
    CLIENT,
    SERVER
};

struct frame {
    uint64_t time_ns;
    uint32_t size;
    uint8_t bytes[ETH_FRAME_LEN];
};

struct traffic {
    size_t count;
    struct frame frames[VISITS * MOST_PACKETS_A_VISIT];
};

struct conversation {
    struct traffic *traffic;
    uint64_t time_ns;
    uint32_t addresses[2];
    uint16_t ports[2];
    uint32_t sequences[2];
};

static uint16_t checksum(uint32_t sum, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        sum += (uint32_t)bytes[i] << (i % 2 ? 0 : 8);
    while (sum >> 16)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return htons((uint16_t)~sum);
}

/* The segment's own checksum, at `checksum_at`, is filled in here. */
static void put_ip(struct conversation *conversation, enum side from, uint8_t protocol,
                   uint8_t *segment, size_t size, size_t checksum_at)
{
    struct frame *frame = &conversation->traffic->frames[conversation->traffic->count++];
    struct ether_header ethernet = {{2, 0, 0, 0, 0, from == CLIENT ? 2 : 1},
                                    {2, 0, 0, 0, 0, from == CLIENT ? 1 : 2},
                                    htons(ETHERTYPE_IP)};
    struct iphdr ip = {.version = 4,
                       .ihl = sizeof ip / 4,
                       .tot_len = htons((uint16_t)(sizeof ip + size)),
                       .ttl = IPDEFTTL,
                       .protocol = protocol,
                       .saddr = htonl(conversation->addresses[from]),
                       .daddr = htonl(conversation->addresses[!from])};
    uint8_t *header = mempcpy(frame->bytes, &ethernet, sizeof ethernet);
    memcpy(header, &ip, sizeof ip);
    ip.check = checksum(0, header, sizeof ip);
    uint32_t pseudo_header = protocol + (uint32_t)size;
    for (enum side side = CLIENT; side <= SERVER; side++)
        pseudo_header +=
            (conversation->addresses[side] >> 16) + (conversation->addresses[side] & UINT16_MAX);
    uint16_t sum = checksum(pseudo_header, segment, size);
    memcpy(segment + checksum_at, &sum, sizeof sum);
    memcpy(mempcpy(header, &ip, sizeof ip), segment, size);
    frame->size = (uint32_t)(sizeof ethernet + sizeof ip + size);
    frame->time_ns = conversation->time_ns += PACKET_GAP_NS;
}

static void put_tcp(struct conversation *conversation, enum side from, uint8_t flags,
                    const char *text)
{
    uint8_t segment[sizeof(struct tcphdr) + MOST_PAYLOAD_BYTES];
    size_t size = strlen(text);
    struct tcphdr tcp = {.th_sport = htons(conversation->ports[from]),
                         .th_dport = htons(conversation->ports[!from]),
                         .th_seq = htonl(conversation->sequences[from]),
                         .th_ack = flags & TH_ACK ? htonl(conversation->sequences[!from]) : 0,
                         .th_off = sizeof tcp / 4,
                         .th_flags = flags,
                         .th_win = htons(UINT16_MAX)};
    memcpy(mempcpy(segment, &tcp, sizeof tcp), text, size + 1);
    conversation->sequences[from] += (uint32_t)size + ((flags & (TH_SYN | TH_FIN)) != 0);
    put_ip(conversation, from, IPPROTO_TCP, segment, sizeof tcp + size,
           offsetof(struct tcphdr, th_sum));
}

/* The client's is the question, and the server's the answer. */
static void put_dns(struct conversation *conversation, enum side from, const char *name,
                    uint32_t address)
{
    const uint8_t head[] = {0, 1, from == SERVER ? 0x81 : 1, 0, 0, 1, 0, from == SERVER, 0, 0,
                            0, 0};
    const uint8_t end_of_question[] = {0, 0, 1, 0, 1};
    const uint8_t record[] = {0xc0, sizeof head, 0, 1, 0, 1, 0, 0, 0, 60, 0, sizeof address};
    uint8_t segment[sizeof(struct udphdr) + MOST_PAYLOAD_BYTES];
    uint8_t *end = mempcpy(segment + sizeof(struct udphdr), head, sizeof head);
    for (const char *label = name; *label; label += *label == '.') {
        size_t size = strcspn(label, ".");
        *end++ = (uint8_t)size;
        end = mempcpy(end, label, size);
        label += size;
    }
    end = mempcpy(end, end_of_question, sizeof end_of_question);
    if (from == SERVER)
        end = mempcpy(mempcpy(end, record, sizeof record), &(uint32_t){htonl(address)},
                      sizeof address);
    struct udphdr udp = {.uh_sport = htons(conversation->ports[from]),
                         .uh_dport = htons(conversation->ports[!from]),
                         .uh_ulen = htons((uint16_t)(end - segment))};
    memcpy(segment, &udp, sizeof udp);
    put_ip(conversation, from, IPPROTO_UDP, segment, (size_t)(end - segment),
           offsetof(struct udphdr, uh_sum));
}

static void put_reply(struct conversation *conversation, const char *body, unsigned repeats)
{
    char *head =
        text_format("HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", repeats * strlen(body));
    put_tcp(conversation, SERVER, TH_ACK, head);
    free(head);
    while (repeats--)
        put_tcp(conversation, SERVER, TH_ACK, body);
}

static void put_visit(struct traffic *traffic, unsigned number)
{
    bool is_infected = number == INFECTED_VISIT;
    uint32_t client = 0x0a000100 + 1 + number * 7 % 199;                    /* 10.0.1.0/24 */
    uint32_t server = is_infected ? 0xcb007142 : 0xc6336401 + number % 250; /* documentation's */
    uint16_t port = (uint16_t)(40000 + number);
    char *host = is_infected ? text_copy("updates.bad.example")
                             : text_format("www%u.example.com", number % 250);
    struct conversation lookup = {traffic,
                                  START_NS + number * VISIT_GAP_NS + number % 997 * US,
                                  {client, RESOLVER},
                                  .ports = {port, 53}};
    put_dns(&lookup, CLIENT, host, server);
    put_dns(&lookup, SERVER, host, server);

    struct conversation web = {
        traffic, lookup.time_ns, {client, server}, {port, 80}, {number * 7919, number * 104729}};
    put_tcp(&web, CLIENT, TH_SYN, "");
    put_tcp(&web, SERVER, TH_SYN | TH_ACK, "");
    put_tcp(&web, CLIENT, TH_ACK, "");
    char *request = text_format("GET %s HTTP/1.1\r\nHost: %s\r\n\r\n",
                                is_infected ? "/gate.php?id=4711" : "/index.html", host);
    put_tcp(&web, CLIENT, TH_ACK | TH_PUSH, request);
    char page[MOST_PAYLOAD_BYTES] = {0};
    memset(page, 'a' + (int)(number % 26), sizeof page - 1);
    put_reply(&web, is_infected ? "cmd.exe /c whoami\r\n" : page, is_infected ? 1 : 1 + number % 8);
    put_tcp(&web, CLIENT, TH_FIN | TH_ACK, "");
    put_tcp(&web, SERVER, TH_FIN | TH_ACK, "");
    put_tcp(&web, CLIENT, TH_ACK, "");
    free(request);
    free(host);
}

static int compare_times(const void *one, const void *other)
{
    uint64_t one_ns = ((const struct frame *)one)->time_ns;
    uint64_t other_ns = ((const struct frame *)other)->time_ns;
    return (one_ns > other_ns) - (one_ns < other_ns);
}

int main(void)
{
    struct traffic *traffic = allocate(sizeof *traffic);
    for (unsigned number = 0; number < VISITS; number++)
        put_visit(traffic, number);
    qsort(traffic->frames, traffic->count, sizeof *traffic->frames, compare_times);

    pcap_t *handle = must(pcap_open_dead(DLT_EN10MB, UINT16_MAX));
    pcap_dumper_t *out = must(pcap_dump_fopen(handle, stdout));
    for (const struct frame *frame = traffic->frames; frame < traffic->frames + traffic->count;
         frame++) {
        struct pcap_pkthdr header = {
            {(time_t)(frame->time_ns / SECOND), (suseconds_t)(frame->time_ns % SECOND / US)},
            frame->size,
            frame->size};
        pcap_dump((u_char *)out, &header, frame->bytes);
    }
    bool failed = pcap_dump_flush(out) || ferror(stdout);
    if (failed)
        perror("demo-traffic: cannot write standard output");
    pcap_dump_close(out);
    pcap_close(handle);
    free(traffic);
    return failed;
}
