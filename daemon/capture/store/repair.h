#pragma once

#include "capture/store/listing.h"

/* Cuts the files that a service never closed back to their last whole record, and completes their
 * indexes. `queued` gets the files that the post-rotation command has yet to finish with. Files
 * that are being written are left alone, as are those in `spared`. */
void repair_capture(const struct capture_settings *capture, const struct paths *spared,
                    struct paths *queued);
