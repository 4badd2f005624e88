#include "supervisor/dry_run.h"

#include <net/ethernet.h>
#include <netinet/in.h>
#include <signal.h>

#include "base/signals.h"
#include "datapath/dispatch.h"

struct example {
    uint16_t type;
    uint8_t protocol;
    uint16_t port;
    uint16_t size;
};

static void put_word(uint8_t *at, unsigned value)
{
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
}

/* Between documentation addresses, with a payload of zeros. */
static void make_frame(uint8_t frame[ETHER_MAX_LEN], struct example example)
{
    static const uint8_t addresses[] = {2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1};
    static const uint8_t arp[] = {0, 1, 8, 0,   6, 4, 0, 1,          2, 0, 0,
                                  0, 0, 1, 192, 0, 2, 1, [24] = 192, 0, 2, 2};
    static const uint8_t ipv4[] = {0x45, [8] = 64, [12] = 192, 0, 2, 1, 192, 0, 2, 2};
    static const uint8_t ipv6[] = {
        0x60, [7] = 64, 0x20, 1, 0xd, 0xb8, [23] = 1, 0x20, 1, 0xd, 0xb8, [39] = 2};
    memcpy(memset(frame, 0, ETHER_MAX_LEN), addresses, sizeof addresses);
    put_word(frame + sizeof addresses, example.type);
    uint8_t *ip = frame + ETHER_HDR_LEN;
    if (example.type == ETHERTYPE_ARP) {
        memcpy(ip, arp, sizeof arp);
        return;
    }
    bool v4 = example.type == ETHERTYPE_IP;
    uint8_t *transport = v4 ? mempcpy(ip, ipv4, sizeof ipv4) : mempcpy(ip, ipv6, sizeof ipv6);
    unsigned transport_size = example.size - (unsigned)(transport - frame);
    put_word(ip + (v4 ? 2 : 4), transport_size + (v4 ? sizeof ipv4 : 0));
    ip[v4 ? 9 : 6] = example.protocol;
    put_word(transport, 49152);
    put_word(transport + 2, example.port);
    if (example.protocol == IPPROTO_UDP)
        put_word(transport + 4, transport_size);
    else
        put_word(transport + 12, 0x5018);
}

static struct batch make_block(const struct input *input, uint8_t *arena, size_t offset)
{
    static const struct example examples[] = {
        {ETHERTYPE_IP, IPPROTO_UDP, 53, 80},
        {ETHERTYPE_IP, IPPROTO_TCP, 443, 1514},
        {ETHERTYPE_IPV6, IPPROTO_UDP, 53, 100},
        {ETHERTYPE_IPV6, IPPROTO_TCP, 80, 200},
        {ETHERTYPE_ARP, 0, 0, 60},
    };
    struct doorbell unheard = {0};
    uint32_t link_type = input->source->link.type;
    struct rx_ring *rx_ring =
        rx_ring_new(&(struct rx_ring_settings){arena, offset, SAMPLE_BYTES, input->port, link_type,
                                               .packer = &packer_plain, .consumer = &unheard});
    struct batch batch = {.arena_offset = offset};
    /* Any other link type gets the bare IP packets, which a filter must survive as well. */
    uint32_t skipped = link_type == LINK_TYPE_ETHERNET ? 0 : ETHER_HDR_LEN;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        uint8_t frame[ETHER_MAX_LEN];
        uint32_t size = examples[i].size - skipped;
        make_frame(frame, examples[i]);
        rx_ring_put(rx_ring,
                    &(struct packet){frame + skipped, size, size, clock_read(CLOCK_REALTIME)}, 1);
    }
    rx_ring_seal(rx_ring);
    for (; batch.block_count < counter_get(&rx_ring->sealed); batch.block_count++) {
        const struct block *block = rx_ring_block(rx_ring, batch.block_count);
        batch.blocks[batch.block_count] =
            (struct batch_block){batch.size_bytes, batch.packet_count};
        batch.size_bytes += block->size_bytes;
        batch.packet_count += block->packet_count;
    }
    rx_ring_free(rx_ring);
    return batch;
}

void sample_make(struct sample *sample, const struct inputs *inputs, uint8_t *arena, size_t offset)
{
    for (sample->count = 0; sample->count < inputs->count; sample->count++)
        sample->batches[sample->count] =
            make_block(&inputs->list[sample->count], arena, offset + sample->count * SAMPLE_BYTES);
}

static int judge_once(struct worker_instance *instance, const struct batch *batch,
                      struct error *error)
{
    struct worker_ring *worker_ring = instance->channel.ring;
    uint64_t number = instance->channel.submitted++;
    uint64_t looked_ns = clock_now();
    worker_ring_submit(worker_ring, number, batch);
    for (uint64_t waited_ns = 0;
         !worker_ring_is_done(worker_ring, number) && !instance->channel.fault;) {
        if (signals_check_patience(error)) {
            worker_process_kill(&instance->process);
            return -1;
        }
        if (worker_process_has_failed(&instance->process))
            worker_channel_fail(&instance->channel, FAULT_WORKER_GONE);
        if (waited_ns > instance->ruleset->timeout_ns)
            worker_channel_fail(&instance->channel, FAULT_TIMEOUT);
        clock_sleep(clock_backoff(waited_ns, 5 * MS));
        uint64_t now_ns = clock_now();
        waited_ns += dispatch_time_waited(looked_ns, now_ns);
        looked_ns = now_ns;
    }
    if (!instance->channel.fault)
        worker_channel_fail(&instance->channel, worker_channel_check(&instance->channel, batch));
    if (instance->channel.fault)
        worker_instance_explain(instance, error);
    return instance->channel.fault ? -1 : 0;
}

/* Block by block, since any one block's results are sure to fit. */
static int judge_all(struct worker_instance *instance, const struct batch batches[], unsigned count,
                     uint64_t kernels, struct error *error)
{
    for (const struct batch *batch = batches; batch < batches + count; batch++) {
        for (uint32_t i = 0; i < batch->block_count; i++) {
            struct batch single = {.arena_offset = batch->arena_offset + batch->blocks[i].offset,
                                   .skipped = ~kernels,
                                   .size_bytes = batch_bytes_in(batch, i),
                                   .block_count = 1,
                                   .packet_count = batch_packets_in(batch, i)};
            if (judge_once(instance, &single, error))
                return -1;
        }
    }
    return 0;
}

int dry_run(struct worker_instance *instance, const struct batch batches[], unsigned count,
            struct error *error)
{
    if (judge_all(instance, batches, count, 0, error))
        return DRY_RUN_FAILED;
    for (uint64_t left =
             program_kernels(worker_instance_program(instance)) & ~instance->channel.aside;
         left;) {
        unsigned kernel = take_lowest_bit(&left);
        /* No kernel can raise SIGKILL: that came from outside. */
        if (judge_all(instance, batches, count, UINT64_C(1) << kernel, error))
            return instance->channel.fault && instance->process.signal != SIGKILL ? (int)kernel
                                                                                  : DRY_RUN_FAILED;
    }
    return buffer_set_reset(&instance->ruleset->buffers, &instance->process, error)
               ? DRY_RUN_FAILED
               : DRY_RUN_PASSED;
}
