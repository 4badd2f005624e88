/* How address and domain lists are spelt. */
#pragma once

#include "lists/text.h"

#define DOMAIN_MAX_BYTES 253

typedef unsigned __int128 address_value;

struct address {
    address_value value;
    unsigned bits; /* 32 or 128 */
};

static inline address_value address_ones(unsigned count)
{
    return count ? ~(address_value)0 >> (128 - count) : 0;
}

struct address_range {
    address_value first;
    address_value last;
    unsigned bits;
};

/* Copies a text with its defanging undone. */
void hosts_refang(struct span from, char text[LIST_LINE_MAX_BYTES + 1]);

/* Likewise, in lower case and with each blank as a space. */
void hosts_normalise(struct span from, char text[LIST_LINE_MAX_BYTES + 1]);

/* Ends the word at `*text` and steps over it. Returns NULL when there are no more. */
char *hosts_next_word(char **text);

/* It may be in brackets. */
bool hosts_parse_address(const char *word, size_t size, struct address *address);

/* For a text that does not start with an address: the cause, if it is ambiguous; or else `usual`.
 */
const char *hosts_blame_address(const char *text, const char *usual);

/* An address, a prefix, a range, columns, or a line of a hosts file. Returns what is wrong with the
 * text, or NULL. */
const char *hosts_parse_range(char *text, struct address_range *range);

/* Whether what follows an address is columns of numbers or addresses, rather than its names. */
bool hosts_has_columns(const char *rest);

/* If the text is a line of a hosts file, returns its names and sets its address. */
char *hosts_file_names(char *text, struct address *address);

/* Whether the name is one that hosts files have for their own host. */
bool hosts_file_owns(const char *name);

/* Whether a line of a hosts file only keeps its names from being resolved. */
bool hosts_file_blocks(struct address address, const char *names);

/* Leaves the bare name in `*word`. Returns what is wrong with it, or NULL. */
const char *hosts_check_name(char **word);
