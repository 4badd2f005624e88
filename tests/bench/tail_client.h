/* Does what `gpucapctl tail host ADDRESS` would: gives a pipeline the expression, reads the
 * pcapng that it sends, and filters that again with libpcap. */
#pragma once

#include "base/thread.h"
#include "oracle.h"
#include "pipeline/pipeline.h"

/* It starts as zeros. */
struct tail_client {
    char expression[32];
    int fd;
    struct thread thread;

    /* For after tail_client_join. */
    uint64_t read;
    uint64_t matched;
};

/* The pipeline has started. The host is where the first IPv4 frame that is kept goes to. */
int tail_client_start(struct tail_client *client, struct pipeline *pipeline,
                      const struct frame_set *frame_set, const struct oracle *oracle,
                      struct error *error);

/* Once the pipeline has closed its end. It need not have started. */
void tail_client_join(struct tail_client *client);
