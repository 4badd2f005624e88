/* The secrets for S3, kept out of the environment that other programs inherit. */
#pragma once

#include "base/file.h"

enum credential {
    CREDENTIAL_KEY_ID,
    CREDENTIAL_SECRET,
    CREDENTIAL_TOKEN,
    CREDENTIAL_COUNT,
};

/* Main thread, before any other starts. Takes them from the environment, or else from systemd. */
void credentials_take(void);

/* NULL if it is not set. */
const char *credential(enum credential kind);

/* Fails unless a request can be signed. */
int credentials_check(struct error *error);

/* Any thread. From now on they are for gpucap's own use. */
void credentials_claim(void);

/* For an operator's command, which may have been given them for its own uploads until they are
 * claimed. The caller clears it. */
struct paths credentials_environment(void);

/* Overwrites each of them that a text from elsewhere repeats. */
void credentials_hide(char *text);
