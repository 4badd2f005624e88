#pragma once

#include "capture/store/listing.h"
#include "capture/store/losses.h"

/* The time in which stripes may lack packets. Its count is of the files that were left open. */
extern const struct loss_period repair_no_crash;

/* Cuts the files that a service never closed back to their last whole record, and completes their
 * indexes. `queued` gets the files that the post-rotation command has yet to finish with. Files
 * that are being written are left alone, as are those in `spared`. */
void repair_capture(const struct capture_settings *capture, const struct paths *spared,
                    struct paths *queued);

/* The same for one file, which widens `crash`. */
void repair_file(const struct capture_settings *capture, const struct listed *file,
                 struct loss_period *crash);

/* Adds it to the capture's losses. */
void repair_record_crash(const struct capture_settings *capture, struct loss_period crash);
