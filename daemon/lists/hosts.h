/* How address and domain lists are spelt. */
#pragma once

#include "lists/lines.h"

#define DOMAIN_MAX_BYTES 253

typedef unsigned __int128 address_value;

struct address {
    address_value value;
    unsigned bits; /* 32 or 128 */
};

/* Copies a line in lower case, with its defanging undone and each blank as a space. */
void hosts_normalise(const struct lines *lines, const struct line *line,
                     char text[LIST_LINE_MAX_BYTES + 1]);

/* Ends the word at `*text` and steps over it. Returns NULL when there are no more. */
char *hosts_next_word(char **text);

bool hosts_parse_address(const char *word, size_t size, struct address *address);

/* If the text is a line of a hosts file, returns its names and sets its address. */
char *hosts_file_names(char *text, struct address *address);

/* Whether the name is one that hosts files have for their own host. */
bool hosts_file_owns(const char *name);

/* Whether a line of a hosts file only keeps its names from being resolved. */
bool hosts_file_blocks(struct address address, const char *names);

/* Leaves the bare name in `*word`. Returns what is wrong with it, or NULL. */
const char *hosts_check_name(char **word);
