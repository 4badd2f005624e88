/* The no-drop rate, found as in RFC 2544: the highest paced rate at which nothing is dropped.
 *
 * Full-length trials are dear, so an unpaced moment gives an estimate, short probes close in from
 * there, and only the best of those is tried at full length. A trial ends as soon as it has failed.
 */
#pragma once

#include "testbed.h"

/* Fills in the report's search. Fails if the run ends early, or if no rate passes. */
int search_run(struct testbed *testbed, struct search *search, struct error *error);
