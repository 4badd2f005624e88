/* Fills a struct from a group, by the table of settings and by the keys that need readers. */
#pragma once

#include "config/file/tree.h"
#include "config/table.h"

/* What is being filled. */
struct filling {
    struct settings *settings;
    const char *folder; /* of the settings file */
    struct paths *files;
    void *part;         /* the settings, a port, a capture or a rule */
    const char *label;  /* such as `rule "dns": `, or empty */
    bool ignores_ports; /* none will be opened */
    enum part part_kind;
};

#define KEY_FAILURE_IS_PLACED (-2)

struct key {
    const char *name;
    enum kind kind;
    /* NULL for a key that the caller reads itself. A failure gets the place put before it, unless
     * it is KEY_FAILURE_IS_PLACED. */
    int (*read)(const struct key *key, node *item, const struct filling *filling,
                struct error *error);
    uint64_t least;
    uint64_t most;
    const char *example; /* for when the kind is wrong */
};

/* `keys` ends with one that has no name. Any other key is looked for in the table of settings. */
int keys_read(const struct key keys[], node *group, const struct filling *filling,
              struct error *error);

/* Puts the item's place and the filling's label before an error, and returns -1. */
int fail_at(struct error *error, node *item, const struct filling *filling);

int check_kind(node *item, const char *what, enum kind kind, const char *example,
               struct error *error);

#define KEY_READER(name)                                                                           \
    int name(__attribute__((unused)) const struct key *key, node *item,                            \
             const struct filling *filling, __attribute__((unused)) struct error *error)

/* Within the key's range. */
int key_number(const struct key *key, node *item, uint64_t *number, struct error *error);
