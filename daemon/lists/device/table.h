/* A list as every back end searches it: this header and the arrays after it, with no pointer.
 *
 * The files in this folder are device code, which the host compiles too. Entries are numbered from
 * 1, and a search that finds none returns 0. */
#ifndef GPUCAP_DEVICE_TABLE_H
#define GPUCAP_DEVICE_TABLE_H

#include <gpucap/parse.h>

/* Each field whose name ends in _at is an offset from the table's start. */
#define TABLE_AT(type, table, at)                                                                  \
    ((OPEN_NET_GLOBAL const type *)((OPEN_NET_GLOBAL const uint8_t *)(table) + (at)))

/* One IP version's addresses, cut into stretches that each belong to one entry or to none. The
 * first stretch starts at address 0. */
struct stretches {
    uint64_t starts_at;  /* each one's first address, as uint32_t words from the highest down */
    uint64_t entries_at; /* a uint32_t for each */
    uint64_t index_at;   /* for each value of the top bits, how many stretches start below it */
    uint32_t index_bits;
};

/* The kinds of entry in a list of addresses, domains or indicators. */
#define ENTRY_ADDRESS 1u /* or a prefix or a range */
#define ENTRY_ENDPOINT 2u
#define ENTRY_DOMAIN 3u
#define ENTRY_EXCEPTION 4u /* a domain or prefix that its file takes out of a wider one */
#define ENTRY_URL 5u
#define ENTRY_JA3 6u
#define ENTRY_JA4 7u
#define ENTRY_CERTIFICATE 8u
#define ENTRY_KINDS 9u

/* Flags of the entry in a name's slot. They take the name itself, or those under it, out of the
 * list. */
#define NAME_SPARES_ITSELF 0x80000000u
#define NAME_SPARES_UNDER 0x40000000u
#define NAME_SPARES (NAME_SPARES_ITSELF | NAME_SPARES_UNDER)

struct name_slot {
    uint32_t tag;
    uint32_t entry; /* 0 in an empty slot */
    uint32_t text;  /* from text_at */
    uint32_t size;
};

struct name_table {
    uint64_t slots_at; /* with linear probing */
    uint64_t text_at;
    uint32_t slot_bits;
};

#define ANCHOR_BYTES 8
/* The most that is compared at one place of a payload. Longer strings are in the trie. */
#define SHORT_STRING_BYTES 32

/* A string, or a sequence of byte classes, in the pool. */
struct member {
    uint32_t at;
    uint32_t size; /* in bytes of payload */
    uint32_t entry;
};

/* The members that have the same few bytes, their anchor, at the same offset. */
struct group {
    uint64_t anchor; /* little-endian */
    uint32_t first;  /* its members end where the next group's begin */
    uint8_t offset;
    uint8_t width;
    uint8_t level; /* how many other strings with that anchor and offset each member starts with */
    uint8_t of_excerpts; /* each member is only the part of a long string around its anchor */
};

/* The top bits of an anchor's hash choose both a word of the Bloom filter and a bucket. */
struct anchors {
    uint64_t bloom_at;
    uint64_t buckets_at; /* a uint32_t for each: its first group */
    uint64_t groups_at;
    uint64_t members_at;
    uint64_t pool_at;
    uint64_t gate_at; /* for each two bytes, the widths below 8 of anchors that start with them */
    uint32_t hash_bits;
    uint32_t widths; /* here and in the gate, bit n stands for a width of n + 1 */
    uint32_t folded; /* the anchors, and any strings, are in lower case */
    uint32_t has_whole_members;
};

/* A string in the trie. It adds the states that no string before it has: those from its fork to its
 * end. Strings are numbered from 1, the shortest first. */
struct long_string {
    uint32_t at; /* in the anchors' pool */
    uint32_t entry;
    uint32_t parent; /* the string that has the state before its fork, or 0 */
    uint32_t first_link;
    uint16_t size;
    uint16_t anchor_offset;
    uint16_t fork_depth; /* of its first state */
    uint16_t link_depth; /* its states have a link each from this depth on */
};

struct trie_slot {
    uint32_t tag;
    uint32_t string; /* 0 in an empty slot */
};

struct trie {
    uint64_t strings_at;
    uint64_t slots_at; /* the strings, by what leads to their first state; with linear probing */
    uint64_t links_at;
    uint32_t slot_bits; /* 0 if no string is long */
};

#define CLASS_BYTES 32
#define FACTOR_MAX_BYTES 32

#define END_BYTES 16
/* In a search's result: one of the regexes that only Hyperscan can decide may match too. */
#define REGEX_UNSURE 0x8000u

/* One of the regexes that have a factor. Users are numbered from 1, and a factor's member has the
 * first for its entry. */
struct factor_user {
    uint32_t regex;
    uint32_t next; /* or 0 */
};

/* A Shift-And automaton for a few sequences of classes, with a bit for each place in each. */
struct sequence_word {
    uint32_t firsts;
    uint32_t lasts;
    uint32_t first_users[32]; /* of the factor whose sequence ends at that place */
};

/* See automaton.h and prefilter.h. */
struct regexes {
    uint64_t automata_at;
    uint64_t pool_at;
    uint64_t fallbacks_at; /* Hyperscan's database of those whose automata are not exact; or 0 */
    uint64_t by_ends_at;   /* a bit for each regex that is found so */
    uint64_t
        ends_at; /* such bits for each byte at each of END_BYTES from the start, then the end */
    uint64_t users_at;
    uint64_t sequence_words_at;
    uint64_t sequence_takers_at; /* for each byte and then each word, the places that take it */
    uint32_t word_count;         /* in a set of regexes */
    uint32_t sequence_word_count;
    uint32_t longest_sequence;
};

/* A Bloom filter of the first bytes, up to 8, of each string. */
struct prefixes {
    uint64_t bloom_at;
    uint64_t halves_at; /* another, twice as large, of the two halves of those bytes */
    /* And one of the 16 bytes before each place in a long string that is a multiple of 8, from
     * SHORT_STRING_BYTES on. */
    uint64_t pieces_at;
    uint32_t piece_bits;
    uint32_t hash_bits;
    uint32_t widths;  /* as for anchors */
    uint32_t longest; /* string */
};

struct table {
    uint64_t hyperscan_at;         /* 0 if it has no such database */
    uint64_t hyperscan_is_inexact; /* it has only the anchors of some strings */
    struct stretches ipv4;
    struct stretches ipv6;
    struct name_table names;
    struct name_table keys; /* of the other kinds of indicator; each starts with its kind */
    uint64_t kinds;         /* a bit for each ENTRY_ kind that it has */
    struct anchors anchors;
    struct trie trie;
    struct regexes regexes;
    struct prefixes prefixes;
};

GPUCAP_INLINE uint64_t table_hash(uint64_t key)
{
    key *= 0x9e3779b97f4a7c15ul;
    key = (key ^ key >> 32) * 0xd6e8feb86659fd93ul;
    return key ^ key >> 40;
}

GPUCAP_INLINE uint8_t fold_byte(uint8_t byte)
{
    return byte >= 'A' && byte <= 'Z' ? byte + ('a' - 'A') : byte;
}

#endif
