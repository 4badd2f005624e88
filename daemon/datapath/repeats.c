#include "datapath/repeats.h"

struct repeat *repeats_find(struct repeats *repeats, uint64_t hash, uint64_t now_ns,
                            uint64_t timeout_ns)
{
    struct repeat *set = repeats->sets[hash % REPEAT_SETS];
    struct repeat *oldest = set;
    for (struct repeat *each = set; each < set + REPEAT_WAYS; each++) {
        if (each->hash == hash >> 32 && now_ns - each->seen_ns < timeout_ns) {
            each->seen_ns = now_ns;
            return each;
        }
        oldest = each->seen_ns < oldest->seen_ns ? each : oldest;
    }
    *oldest = (struct repeat){now_ns, .hash = (uint32_t)(hash >> 32)};
    return oldest;
}
