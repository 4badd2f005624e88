/* A host name, as it is taken from a packet. It counts only if all of it is there. */
#ifndef GPUCAP_DEVICE_NAMES_H
#define GPUCAP_DEVICE_NAMES_H

#include "lists/device/table.h"

/* More than any listed name with a dot before it. */
#define NAME_BYTES 255
/* A dot inside a DNS label parts nothing. No other capital is left in a name. */
#define NAME_DOT_IN_LABEL 'D'

/* In lower case, with dots between its labels and none at its end. */
struct name {
    uint32_t size;
    uint8_t text[NAME_BYTES];
};

/* Of a name that is too long, only the end can matter. */
GPUCAP_INLINE void name_set(struct name *name, OPEN_NET_GLOBAL const uint8_t *text, uint32_t size)
{
    size -= size && text[size - 1] == '.';
    name->size = size < NAME_BYTES ? size : NAME_BYTES;
    GPUCAP_NO_UNROLL
    for (uint32_t i = 0; i < name->size; i++)
        name->text[i] = fold_byte(text[size - name->size + i]);
}

#endif
