/* Learns which kernels change packets, where that decides what their rules may send.
 *
 * A kernel that only selects leaves the rest of a flow to the flow table. One that changes packets
 * has to see every packet that may turn out to belong to a followed flow, and so gets a bit of its
 * own, which the rule's conditions do not narrow. */
#pragma once

#include "base/error.h"
#include "rules/program.h"

/* Fills in the passes' effects, fingerprints and bits. Returns how many have a bit of their own, or
 * -1 if a rule cannot work. */
int probe_kernels(struct program *program, const struct settings *settings, struct error *error);

/* Names the kernels that keep their rules from finding split matches. */
void probe_warn(const struct program *program);
