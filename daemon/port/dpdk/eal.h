/* DPDK's environment, which a process can start only once. It is never stopped: it leaves no file
 * behind, and rte_eal_cleanup unmaps memory that EAL's own interrupt thread may still be reading.
 */
#pragma once

#include "port/dpdk/memory.h"

/* Works out the EAL arguments from the ports in `settings`. Later calls do nothing. The calling
 * thread keeps the cores that it had, so later threads and children are not confined to one. */
int eal_start(const struct settings *settings, const struct memory_plan *plan, struct error *error);

/* How many queues of a NIC there is memory for, where the settings do not say. */
unsigned eal_default_queues(void);

/* Gives the calling thread its own mempool caches, once. */
void eal_enter_thread(void);
