#include "capture/input/savefile.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "block/link.h"
#include "capture/magic.h"
#include "config/settings.h"

struct savefile {
    struct stream *stream;
    struct catalog *catalog;
    const struct vigil *vigil;
    const char *sensor; /* or NULL */
    pcap_t *handle;     /* NULL for pcapng */
    uint32_t tick_ns;   /* while records are read in place, and otherwise 0 */
    uint32_t snaplen;
    struct pcapng pcapng;
    uint64_t structure_end;
    uint16_t interfaces[MAX_INTERFACES]; /* the catalog's numbers for those of the section */
};

static int add_interface(struct savefile *savefile, uint32_t number, uint32_t word, bool swapped,
                         struct error *error)
{
    const struct pcapng_item *item = &savefile->pcapng.item;
    int kind = catalog_kind(savefile->catalog, word, swapped, savefile_snaplen(savefile), error);
    char *name = savefile->sensor ? text_format("%s%s%.128s", savefile->sensor,
                                                *item->name ? ":" : "", item->name)
                                  : text_copy(item->name);
    int interface = kind < 0
                        ? -1
                        : catalog_interface(savefile->catalog, (unsigned)kind, name,
                                            item->description, savefile->interfaces, number, error);
    free(name);
    savefile->interfaces[number] = (uint16_t)interface;
    return interface < 0 ? -1 : 0;
}

/* Reads pcapng up to an item of that kind. Returns as pcapng_next. */
static int read_until(struct savefile *savefile, enum pcapng_kind kind, struct error *error)
{
    struct pcapng *pcapng = &savefile->pcapng;
    const struct pcapng_item *item = &pcapng->item;
    int result;
    while ((result = pcapng_next(pcapng, error)) > 0) {
        if (item->kind != PCAPNG_PACKET)
            savefile->structure_end = pcapng->offset;
        if (item->kind == PCAPNG_INTERFACE &&
            add_interface(savefile, item->interface, item->link_type, pcapng->swapped, error))
            return -1;
        if (item->kind == kind)
            break;
    }
    return result;
}

/* Records need no work from libpcap in the current version, this host's byte order, and the usual
 * link types. */
static uint32_t plain_tick_ns(pcap_t *handle, uint32_t magic)
{
    int dlt = pcap_datalink(handle);
    bool is_plain =
        pcap_major_version(handle) == 2 && pcap_minor_version(handle) == 4 &&
        (dlt == DLT_EN10MB || dlt == DLT_RAW || dlt == DLT_LINUX_SLL || dlt == DLT_LINUX_SLL2);
    return !is_plain ? 0 : magic == PCAP_MAGIC_MICROSECONDS ? US : magic == PCAP_MAGIC_NANOSECONDS;
}

static int open_pcap(struct savefile *savefile, uint32_t magic, struct error *error)
{
    char cause[PCAP_ERRBUF_SIZE];
    pcap_t *handle = savefile->handle = pcap_fopen_offline_with_tstamp_precision(
        savefile->stream->file, PCAP_TSTAMP_PRECISION_NANO, cause);
    if (!handle)
        return fail(error, "%s", cause);
    savefile->tick_ns = plain_tick_ns(handle, magic);
    savefile->snaplen = (uint32_t)MIN(pcap_snapshot(handle), MAX_PACKET_BYTES);
    struct link link;
    if (link_of_handle(handle, &link, error))
        link.type = (uint32_t)link.dlt;
    savefile->structure_end = savefile_offset(savefile);
    return add_interface(savefile, 0, link.type | link.flags, pcap_is_swapped(handle), error);
}

static int read_header(struct savefile *savefile, struct error *error)
{
    struct stream *stream = savefile->stream;
    uint32_t magic = 0;
    savefile->pcapng.file = stream->file;
    const uint8_t *start = stream_peek(stream, 1);
    if (!start)
        return fail(error, "it is empty");
    bool is_pcapng = *start == (BLOCK_SECTION & 0xff);
    if ((start = stream_peek(stream, sizeof magic)))
        memcpy(&magic, start, sizeof magic);
    return is_pcapng ? read_until(savefile, PCAPNG_INTERFACE, error)
                     : open_pcap(savefile, magic, error);
}

struct savefile *savefile_open(const struct input_file *input_file, struct catalog *catalog,
                               struct vigil *vigil, struct error *error)
{
    struct stream *stream = stream_open(input_file, vigil, error);
    if (!stream)
        return NULL;
    struct savefile *savefile = allocate(sizeof *savefile);
    *savefile = (struct savefile){stream, catalog, vigil,
                                  .sensor = input_file->remote ? input_file->remote->sensor : NULL};
    if (read_header(savefile, error) >= 0)
        return savefile;
    fail(error, "cannot read %s as a capture: %s", stream->name,
         vigil->gave_up     ? "interrupted"
         : *stream->failure ? stream->failure
                            : error->text);
    savefile_free(savefile);
    return NULL;
}

void savefile_free(struct savefile *savefile)
{
    if (!savefile)
        return;
    if (savefile->handle)
        pcap_close(savefile->handle);
    else
        fclose(savefile->stream->file);
    pcapng_clear(&savefile->pcapng);
    stream_free(savefile->stream);
    free(savefile);
}

/* Returns the size of the record that starts there, or 0 if libpcap must see to it. */
static size_t read_record(const struct savefile *savefile, const uint8_t *at, struct packet *packet)
{
    struct pcap_record_header header;
    memcpy(&header, at, sizeof header);
    *packet =
        (struct packet){at + sizeof header, header.size, header.wire_length,
                        header.seconds * SECOND + (uint64_t)header.fraction * savefile->tick_ns};
    bool is_usual = header.size <= savefile->snaplen && header.fraction <= INT32_MAX;
    return is_usual ? sizeof header + header.size : 0;
}

size_t savefile_take_ready(struct savefile *savefile, struct packet packets[], size_t most)
{
    struct stream *stream = savefile->stream;
    const uint8_t *at = stream->ready;
    size_t left = savefile->tick_ns ? stream->ready_size : 0;
    size_t count = 0;
    for (size_t size; count < most && left >= sizeof(struct pcap_record_header) &&
                      (size = read_record(savefile, at, &packets[count])) && size <= left;
         count++) {
        at += size;
        left -= size;
    }
    stream_skip(stream, (size_t)(at - stream->ready));
    return count;
}

/* This spares two copies. Returns false at anything unusual, and libpcap then has the rest. */
static bool next_in_place(struct savefile *savefile, struct packet *packet)
{
    const uint8_t *at = stream_peek(savefile->stream, sizeof(struct pcap_record_header));
    size_t size = at ? read_record(savefile, at, packet) : 0;
    return size && stream_peek(savefile->stream, size) && savefile_take_ready(savefile, packet, 1);
}

static int next_of_pcap(struct savefile *savefile, struct reading *reading, struct error *error)
{
    struct packet packet;
    if (savefile->tick_ns && next_in_place(savefile, &packet)) {
        *reading = (struct reading){packet, savefile->interfaces[0], 0, ""};
        return 1;
    }
    savefile->tick_ns = 0;
    struct pcap_pkthdr *header;
    const u_char *data;
    int result = pcap_next_ex(savefile->handle, &header, &data);
    if (result != 1)
        return result == PCAP_ERROR_BREAK ? 0 : fail(error, "%s", pcap_geterr(savefile->handle));
    /* Seconds in a file are unsigned, but libpcap 1.10 reads those after 2038 as negative. */
    uint64_t time_ns = (uint32_t)header->ts.tv_sec * SECOND + (uint64_t)header->ts.tv_usec;
    *reading = (struct reading){
        {data, header->caplen, header->len, time_ns}, savefile->interfaces[0], 0, ""};
    return 1;
}

static int next_of_pcapng(struct savefile *savefile, struct reading *reading, struct error *error)
{
    const struct pcapng_item *item = &savefile->pcapng.item;
    int result = read_until(savefile, PCAPNG_PACKET, error);
    if (result > 0)
        *reading = (struct reading){item->packet, savefile->interfaces[item->interface],
                                    item->lost_before, item->comment};
    return result;
}

int savefile_next(struct savefile *savefile, struct reading *reading, struct error *error)
{
    const struct stream *stream = savefile->stream;
    int result = savefile->handle ? next_of_pcap(savefile, reading, error)
                                  : next_of_pcapng(savefile, reading, error);
    if (result >= 0 || savefile->vigil->gave_up)
        return MAX(result, 0);
    return fail(error, "cannot read all of %s: %s", stream->name,
                *stream->failure ? stream->failure : error->text);
}

void savefile_normalize(const struct savefile *savefile, struct reading *reading)
{
    const struct catalog *catalog = savefile->catalog;
    uint32_t kind = catalog->interfaces->items[reading->interface].link_number;
    if (!savefile->handle)
        link_kind_normalize(&catalog->kinds[kind], &reading->packet);
}

const struct stream *savefile_stream(const struct savefile *savefile)
{
    return savefile->stream;
}

struct notice savefile_notice(const struct savefile *savefile)
{
    return savefile->pcapng.notice;
}

uint32_t savefile_snaplen(const struct savefile *savefile)
{
    return savefile->handle ? savefile->snaplen : MAX_PACKET_BYTES;
}

uint64_t savefile_offset(const struct savefile *savefile)
{
    return savefile->handle ? (uint64_t)ftello(savefile->stream->file) : savefile->pcapng.offset;
}

uint64_t savefile_structure_end(const struct savefile *savefile)
{
    return savefile->structure_end;
}
