#include "lists/hosts.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "lists/device/table.h"

#define LABEL_MAX_BYTES 63
/* Debian gives it to the host's own name. */
#define OWN_NAME_ADDRESS 0x7f000101

/* Returns the size of a defanged form that the text starts with, and sets its meaning; or 0. */
static size_t match_defanged(struct span text, const char **meaning)
{
    static const char *const forms[][2] = {{"[.]", "."},    {"(.)", "."},   {"{.}", "."},
                                           {"[dot]", "."},  {"(dot)", "."}, {"[:]", ":"},
                                           {"[://]", "://"}};
    for (size_t i = 0; is_one_of(*text.at, "[({") && i < COUNT_OF(forms); i++) {
        if (span_starts(text, forms[i][0])) {
            *meaning = forms[i][1];
            return strlen(forms[i][0]);
        }
    }
    return 0;
}

void hosts_refang(struct span from, char text[LIST_LINE_MAX_BYTES + 1])
{
    if (from.size)
        memcpy(text, from.at, from.size);
    text[from.size] = '\0';
    size_t at = strcspn(text, "[({");
    for (text += at; at < from.size;) {
        const char *meaning;
        size_t size = match_defanged(span_after(from, at), &meaning);
        if (size)
            text = stpcpy(text, meaning);
        else
            *text++ = from.at[at];
        at += MAX(size, 1);
    }
    *text = '\0';
}

void hosts_normalise(struct span from, char text[LIST_LINE_MAX_BYTES + 1])
{
    hosts_refang(from, text);
    for (; *text; text++)
        *text = (char)(*text == '\t' ? ' ' : fold_byte((uint8_t)*text));
}

char *hosts_next_word(char **text)
{
    return strtok_r(*text, " ", text);
}

bool hosts_parse_address(const char *word, size_t size, struct address *address)
{
    char text[INET6_ADDRSTRLEN];
    uint8_t bytes[16];
    size -= size && word[size - 1] == '.';
    if (size > 2 && *word == '[' && word[size - 1] == ']') {
        word++;
        size -= 2;
    }
    if (size >= sizeof text)
        return false;
    *(char *)mempcpy(text, word, size) = '\0';
    *address = (struct address){0, strchr(text, ':') ? 128 : 32};
    if (inet_pton(address->bits == 32 ? AF_INET : AF_INET6, text, bytes) != 1)
        return false;
    for (unsigned i = 0; i < address->bits / 8; i++)
        address->value = address->value << 8 | bytes[i];
    return true;
}

/* An address may have a zone, as in fe80::1%lo0. */
char *hosts_file_names(char *text, struct address *address)
{
    char *names = text + strcspn(text, " ");
    names += strspn(names, " ");
    return *names && !strchr("-/", *names) &&
                   hosts_parse_address(text, strcspn(text, " %"), address)
               ? names
               : NULL;
}

bool hosts_file_owns(const char *name)
{
    static const char *const names[] = {"localhost", "localhost.localdomain", "local",
                                        "broadcasthost", "0.0.0.0"};
    bool owns = strncmp(name, "ip6-", 4) == 0 && !strchr(name, '.');
    for (size_t i = 0; i < COUNT_OF(names); i++)
        owns |= strcmp(name, names[i]) == 0;
    return owns;
}

bool hosts_file_blocks(struct address address, const char *names)
{
    bool is_loopback =
        address.bits == 32 ? address.value >> 24 == IN_LOOPBACKNET : address.value == 1;
    bool are_numbers = !names[strspn(names, "0123456789. ")];
    if (are_numbers || !is_loopback || address.value == OWN_NAME_ADDRESS)
        return !are_numbers && !address.value;
    /* A host's other names often share the line of localhost. */
    char *copy = text_copy(names);
    bool is_own = false;
    for (char *word, *rest = copy; (word = hosts_next_word(&rest));)
        is_own |= hosts_file_owns(word);
    free(copy);
    return !is_own;
}

static const char *check_labels(const char *name)
{
    for (;; name++) {
        size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        name += size;
        if (*name & 0x80)
            return "has a character beyond ASCII, perhaps an invisible one; give an international "
                   "name in its xn-- form";
        if (*name && *name != '.')
            return "is not a domain, which has only letters, digits, - and _ between its dots";
        if (size == 0 || size > LABEL_MAX_BYTES)
            return size ? "has a label of more than 63 letters" : "has an empty label";
        if (!*name)
            return strspn(name - size, "0123456789") == size
                       ? "ends in a number, which no domain does"
                       : NULL;
    }
}

const char *hosts_check_name(char **word)
{
    char *name = *word;
    name += strncmp(name, "*.", 2) == 0 ? 2 : *name == '.';
    size_t size = strlen(name);
    if (size && name[size - 1] == '.')
        name[--size] = '\0';
    *word = name;
    if (hosts_parse_address(name, strcspn(name, "/"), &(struct address){0}))
        return "has an address where a domain belongs";
    if (strchr(name, '/'))
        return "is a URL; give only its domain";
    return size > DOMAIN_MAX_BYTES ? "is longer than a domain can be" : check_labels(name);
}
