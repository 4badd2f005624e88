#include "s3/xml.h"

#include <expat.h>
#include <stdlib.h>
#include <string.h>

#define DEPTH_MOST 8

struct reading {
    xml_listener *listener;
    void *context;
    size_t depth;
    char names[DEPTH_MOST][64];
    size_t size;
    char text[16 * KIB];
};

static void on_start(void *context, const char *name, const char **attributes)
{
    struct reading *reading = context;
    (void)attributes;
    if (++reading->depth < DEPTH_MOST)
        TEXT_SET(reading->names[reading->depth], name);
    reading->size = 0;
}

static void on_text(void *context, const char *text, int size)
{
    struct reading *reading = context;
    size_t taken = MIN((size_t)size, sizeof reading->text - 1 - reading->size);
    memcpy(reading->text + reading->size, text, taken);
    reading->size += taken;
}

static void on_end(void *context, const char *name)
{
    struct reading *reading = context;
    reading->text[reading->size] = '\0';
    reading->size = 0;
    if (--reading->depth < DEPTH_MOST)
        reading->listener(reading->context, reading->names[reading->depth], name, reading->text);
}

bool xml_read(struct bytes document, xml_listener *listener, void *context)
{
    struct reading reading = {listener, .context = context};
    XML_Parser parser = must(XML_ParserCreate(NULL));
    XML_SetUserData(parser, &reading);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    bool is_sound = XML_Parse(parser, document.data, (int)document.size, true) == XML_STATUS_OK;
    XML_ParserFree(parser);
    return is_sound;
}

struct search {
    const char *parent;
    const char *name;
    char *found;
};

static void compare(void *context, const char *parent, const char *name, const char *text)
{
    struct search *search = context;
    if (!search->found && strcmp(parent, search->parent) == 0 && strcmp(name, search->name) == 0)
        search->found = text_copy(text);
}

char *xml_find(struct bytes document, const char *parent, const char *name)
{
    struct search search = {parent, name, NULL};
    xml_read(document, compare, &search);
    return search.found;
}
