/* The thread that uploads a capture's closed files. Its queue is the folder: each file whose index
 * is not marked. Main thread, unless noted. */
#pragma once

#include "capture/store/store.h"

struct uploader;

/* The store must outlive it. Returns NULL on failure. */
struct uploader *uploader_start(struct store *store, bool is_live, struct error *error);

/* It begins nothing unless its capture's settings are the ones in force. */
void uploader_set_in_force(struct uploader *uploader, bool in_force);

/* Once the last file is closed. It tries once more, for a few seconds if the run is live. Returns
 * whether that is over. */
bool uploader_wind_down(struct uploader *uploader);

/* Any thread. Why uploads are failing, or NULL. The caller frees it. */
char *uploader_problem(struct uploader *uploader);

/* Returns false if the thread is stuck; the store must then never be freed. Accepts NULL. */
bool uploader_stop(struct uploader *uploader);

/* Has it look for the files that a stopped uploader of the same capture has left. */
void uploader_inherit(struct uploader *uploader, struct uploader *earlier);

/* After it has stopped. It warns of any files that it leaves. Accepts NULL. */
void uploader_free(struct uploader *uploader);
