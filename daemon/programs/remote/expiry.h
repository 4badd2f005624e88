/* A lifecycle rule deletes a file, its index and their receipt in any order. What it has yet to
 * delete must not make the rest pass for lost. */
#pragma once

#include "programs/remote/inventory.h"

/* Takes from the sensor's missing files those that have expired, and warns of them. It marks
 * the files whose index has. */
void expiry_excuse(struct s3_client *client, struct sensor *sensor);
