#include "block/deal.h"
#include "check.h"

#define VIEWS 12
#define VIEW_ITEMS 300

static unsigned short seed[3] = {1};

/* Each queue has its views in time order, and many times are equal. */
static uint32_t give_views(struct deal *deal, struct burst *burst)
{
    uint32_t total = 0;
    uint64_t time_ns = 0;
    uint32_t run_views = 1 + random_below(seed, 5);
    burst->run_count = howmany(VIEWS, run_views);
    burst->view_count = VIEWS;
    for (uint16_t view = 0; view < VIEWS; view++) {
        struct deal_item items[VIEW_ITEMS];
        uint16_t count = (uint16_t)(random_below(seed, 4) ? random_below(seed, VIEW_ITEMS) : 0);
        time_ns = view % run_views ? time_ns : 0;
        burst->views[view].place = view * VIEW_ITEMS;
        burst->taken[view] = &burst->views[view];
        for (uint16_t index = 0; index < count; index++)
            items[index] = (struct deal_item){time_ns += random_below(seed, 2),
                                              random_below(seed, INT32_MAX) << 1, view, index};
        uint16_t slots[VIEW_ITEMS];
        deal_give(deal, view, items, count, slots);
        for (uint16_t index = 0; index < count; index++)
            assert_memory_equal(&deal->items[slots[index]], &items[index], sizeof *items);
        total += count;
    }
    return total;
}

TEST(each_shard_gets_its_own_items_once_by_time_and_then_by_place)
{
    static struct deal deal;
    static struct burst burst;
    deal.burst = &burst;
    for (int round = 0; round < 200; round++) {
        deal.shard_count = round % 2 ? DEAL_SHARDS_MOST : 1;
        uint32_t left = give_views(&deal, &burst);
        assert_int_equal(deal_count(&deal), left);
        for (unsigned shard = 0; shard < deal.shard_count; shard++) {
            const uint16_t *end;
            uint64_t least = 0;
            for (const uint16_t *slot = deal_take(&deal, shard, &end); slot < end; slot++, left--) {
                const struct deal_item *item = &deal.items[*slot];
                uint64_t order = item->time_ns << 32 | (uint64_t)item->view << 16 | item->index;
                assert_true(order >= least);
                assert_int_equal((item->hash >> (32 - DEAL_SHARD_BITS)) % deal.shard_count, shard);
                least = order + 1;
            }
        }
        assert_int_equal(left, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_shard_gets_its_own_items_once_by_time_and_then_by_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
