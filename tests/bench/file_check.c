#include "file_check.h"

#include <inttypes.h>

#include <pcap/pcap.h>

#include "stamp.h"

struct file_check {
    const struct testbed *testbed;
    const struct oracle *oracle;
    const struct pause *pause;       /* the next */
    uint64_t next[FAKE_PORT_QUEUES]; /* the first packet that each queue's next record may be */
    uint64_t records;
    uint64_t latest_ns;
    uint64_t late;
};

static void pass_pauses(struct file_check *check, uint64_t time_ns)
{
    const struct testbed *testbed = check->testbed;
    for (; check->pause < testbed->pauses + testbed->pause_count - 1 &&
           check->pause->wall_ns < time_ns;
         check->pause++)
        for (unsigned queue = 0; queue < testbed->queues; queue++)
            check->next[queue] = check->pause->delivered[queue];
}

static bool is_expected(struct file_check *check, const struct pcap_pkthdr *header,
                        const uint8_t *data)
{
    const struct testbed *testbed = check->testbed;
    unsigned queue = testbed->queues > 1 ? data[QUEUE_MARK_AT] : 0;
    if (header->caplen != header->len || queue >= testbed->queues)
        return false;
    const struct generator *generator = &testbed->fake_ports[queue].generator;
    /* Stamps for the null port stay in the frames. */
    size_t ignored_bytes = testbed->null_port ? sizeof(struct stamp) : 0;
    for (uint64_t *next = &check->next[queue];;) {
        uint64_t number = oracle_next_kept(check->oracle, *next);
        if (number >= check->pause->delivered[queue])
            return false;
        *next = number + 1;
        if (generator_made(generator, number, data, header->caplen, ignored_bytes))
            return true;
    }
}

static int check_records(struct file_check *check, pcap_t *file, struct error *error)
{
    struct pcap_pkthdr *header;
    const u_char *data;
    int status;
    while ((status = pcap_next_ex(file, &header, &data)) == 1) {
        uint64_t time_ns = (uint64_t)header->ts.tv_sec * SECOND + (uint64_t)header->ts.tv_usec;
        check->records++;
        check->late += time_ns < check->latest_ns;
        check->latest_ns = time_ns;
        pass_pauses(check, time_ns);
        if (!is_expected(check, header, data))
            return fail(error,
                        "wrong result: packet %" PRIu64
                        " of the file has the wrong bytes, or is out of order",
                        check->records);
    }
    return status == PCAP_ERROR
               ? fail(error, "wrong result: the file is damaged: %s", pcap_geterr(file))
               : 0;
}

int file_check(const struct testbed *testbed, const struct oracle *oracle, uint64_t count,
               uint64_t late, struct error *error)
{
    char cause[PCAP_ERRBUF_SIZE];
    pcap_t *file =
        pcap_open_offline_with_tstamp_precision(testbed->file, PCAP_TSTAMP_PRECISION_NANO, cause);
    if (!file)
        return fail(error, "wrong result: the file cannot be read: %s", cause);
    struct file_check check = {.testbed = testbed, .oracle = oracle, .pause = testbed->pauses};
    int result = check_records(&check, file, error);
    pcap_close(file);
    if (result == 0 && check.records != count)
        return fail(error, "wrong result: the file has %" PRIu64 " packets, not %" PRIu64,
                    check.records, count);
    if (result == 0 && check.late > late)
        return fail(error, "wrong result: the file's times go backwards %" PRIu64 " times",
                    check.late);
    return result;
}
