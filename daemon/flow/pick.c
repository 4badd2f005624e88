#include "flow/pick.h"

uint32_t view_ask_kernel(const struct block_view *view, uint32_t index, uint64_t rules,
                         unsigned rule, struct packet *edited)
{
    const struct flow_rule *asked = &view->plan->rules[rule];
    struct packet unwanted;
    if (!(rules >> asked->kernel_bit & 1) || view->batch->skipped >> asked->kernel & 1)
        return 0;
    return view_answer(view, index, asked->kernel, edited ? edited : &unwanted).send_to &
           asked->granted;
}
