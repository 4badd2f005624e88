/* Sends a sensor's files to S3. Each step can be taken again, with the same objects as its result.
 * Any thread. */
#pragma once

#include "capture/store/losses.h"
#include "s3/client.h"

/* A closed file, its index and a receipt. It then marks the index. Returns 1, or 0 if the file has
 * gone or needs no upload now. */
int upload_file(struct s3_client *client, const char *sensor, const char *path,
                struct error *error);

int upload_loss(struct s3_client *client, const char *sensor, const struct loss_period *period,
                struct error *error);
