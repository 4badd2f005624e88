#include "flow/ip_fragment.h"

#include "flow/device/scope.h"
#include "flow/plan.h"

unsigned ip_fragments_read(const struct block_view *view, uint32_t index, uint32_t scope_parts,
                           struct ip_fragment fragments[], unsigned most)
{
    struct packet packet = view_packet(view, index);
    struct gpucap_walk start = gpucap_walk_start(packet.data, packet.size, view->link_type);
    unsigned count = ip_fragments_of(&packet, view->link_type, fragments, most);
    for (struct ip_fragment *each = fragments; each < fragments + count; each++)
        scope_apply(&each->name, scope_of(start, each->ip, scope_parts, flow_seed()));
    return count;
}
