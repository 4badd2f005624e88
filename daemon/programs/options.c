#include "programs/options.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/spelling.h"

#define MAX_OPTIONS 128
#define FIRST_LONG_CODE 256
#define HELP_COLUMN 30
#define NAME_BYTES 64

enum question {
    QUESTION_HELP,
    QUESTION_VERSION,
    QUESTION_OPTIONS,
};

static const struct option_row own_rows[] = {
    [QUESTION_HELP] = {'h', "help", NULL, "show this help", NULL},
    [QUESTION_VERSION] = {0, "version", NULL, "show the version", NULL},
    [QUESTION_OPTIONS] = {0, "list-options", NULL, "list the options for the shell's completion",
                          NULL},
};

struct entry {
    struct option_row row;
    void *target;
    const struct setting *setting; /* or NULL for a program's own row */
};

struct parser {
    size_t count;
    struct entry entries[MAX_OPTIONS];
    char letters[2 * MAX_OPTIONS + 2];
    size_t long_count;
    struct option longs[MAX_OPTIONS + 1];
};

static void add_entry(struct parser *parser, struct entry entry)
{
    assert(parser->count < MAX_OPTIONS);
    const struct option_row *row = &entry.row;
    char *letter = parser->letters + strlen(parser->letters);
    letter[0] = row->letter;
    letter[1] = row->letter && row->argument ? ':' : '\0';
    if (row->name)
        parser->longs[parser->long_count++] = (struct option){
            row->name, row->argument != NULL, NULL, FIRST_LONG_CODE + (int)parser->count};
    parser->entries[parser->count++] = entry;
}

static void add_table(struct parser *parser, struct option_table table)
{
    void *parts[PART_KINDS] = {[PART_TOP] = table.parts.top,
                               [PART_PORT] = table.parts.port,
                               [PART_CAPTURE] = table.parts.capture,
                               [PART_RULE] = table.parts.rule};
    for (size_t i = 0; i < table.count; i++)
        add_entry(parser, (struct entry){table.rows[i], table.target, NULL});
    for (size_t i = 0; table.section && i < setting_count; i++) {
        const struct setting *setting = &setting_table[i];
        if (setting->option.section != table.section)
            continue;
        struct option_row row = {setting->option.letter, setting->option.name,
                                 setting->option.argument, setting->option.help, NULL};
        assert(parts[setting->part]);
        add_entry(parser, (struct entry){row, parts[setting->part], setting});
    }
}

static int check_once(bool is_set, const char *typed, const char *value, struct error *error)
{
    if (is_set)
        return fail_usage(error, "%s can be given only once", typed);
    return *value ? 0 : fail_usage(error, "%s needs a value that is not empty", typed);
}

static int apply(const struct entry *entry, const char *typed, const char *value,
                 struct error *error)
{
    const struct setting *setting = entry->setting;
    if (!setting)
        return entry->row.apply ? entry->row.apply(entry->target, typed, value, error) : 0;
    if (setting->kind == SETTING_FLAG)
        value = setting->option_clears ? "false" : "true";
    if (setting->option_once &&
        check_once(setting_is_set(setting, entry->target), typed, value, error))
        return -1;
    return setting_parse(setting, entry->target, typed, value, error);
}

static void print_row(const struct option_row *row)
{
    if (!row->letter && !row->name) {
        printf("\n%s\n", row->help);
        return;
    }
    int width =
        row->letter ? printf("  -%c%s", row->letter, row->name ? ", " : "") : printf("      ");
    if (row->name)
        width += printf("--%s", row->name);
    if (row->argument)
        width += printf(" %s", row->argument);
    printf("%*s%s\n", MAX(HELP_COLUMN - width, 2), "", row->help);
}

static void list_option(const struct entry *entry, const char *dashes, const char *name)
{
    const char *const *choices = entry->setting ? entry->setting->choices : NULL;
    printf("%s%s\t%s", dashes, name, entry->row.argument && !choices ? entry->row.argument : "");
    for (size_t i = 0; choices && choices[i]; i++)
        printf("%s%s", i ? "|" : "", choices[i]);
    putchar('\n');
}

static void answer(const struct command_line *line, const struct parser *parser,
                   enum question question)
{
    const struct entry *end = parser->entries + parser->count;
    switch (question) {
    case QUESTION_HELP:
        fputs(line->usage, stdout);
        for (const struct entry *entry = parser->entries; entry < end; entry++)
            print_row(&entry->row);
        printf("\n%s", line->notes);
        break;
    case QUESTION_VERSION:
        printf("%s %s\n", program_invocation_short_name, GPUCAP_VERSION);
        break;
    case QUESTION_OPTIONS:
        for (const struct entry *entry = parser->entries; entry < end; entry++) {
            if (entry->row.letter)
                list_option(entry, "-", (char[]){entry->row.letter, '\0'});
            if (entry->row.name)
                list_option(entry, "--", entry->row.name);
        }
        fputs(line->commands ? line->commands : "", stdout);
    }
}

/* A name that begins with the word, or that the word begins with, is nearer than any other. */
static const char *nearest_name(const struct parser *parser, const char *word)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (const struct option *each = parser->longs; each->name; each++) {
        bool starts_alike = strncmp(word, each->name, MIN(strlen(word), strlen(each->name))) == 0;
        size_t distance = spelling_distance(word, each->name);
        size_t rank = distance <= 1 ? distance : distance + (starts_alike ? 0 : UINT16_MAX);
        if (rank < least) {
            least = rank;
            nearest = each->name;
        }
    }
    return nearest;
}

/* The word that getopt is in, or will come to next. */
static const char *next_option(int count, char *arguments[])
{
    for (int i = optind; i < count; i++)
        if (arguments[i][0] == '-' && arguments[i][1])
            return arguments[i];
    return "";
}

static void take_name(char name[NAME_BYTES], const char *word)
{
    word += strspn(word, "-");
    snprintf(name, NAME_BYTES, "%.*s", (int)strcspn(word, "="), word);
}

/* Refuses what getopt would take for an abbreviation, or for a run of letters. */
static int check_word(const struct command_line *line, const struct parser *parser,
                      const char *word, struct error *error)
{
    char name[NAME_BYTES];
    take_name(name, word);
    if (!*name)
        return 0;
    if (word[1] != '-')
        return strcmp(name, nearest_name(parser, name)) == 0
                   ? fail_usage(error, "unknown option -%s; did you mean --%s?", name, name)
                   : 0;
    for (const struct foreign_option *each = line->foreign; each && each->advice; each++)
        if (text_equals(each->name, name))
            return fail_usage(error, "there is no --%s; %s", name, each->advice);
    return 0;
}

/* `letter` is 0 for a long option. */
static int refuse(const struct command_line *line, const struct parser *parser, char letter,
                  const char *word, struct error *error)
{
    char name[NAME_BYTES];
    take_name(name, word);
    if (!letter)
        return fail_usage(error, "unknown option --%s; the nearest is --%s, and --help lists all",
                          name, nearest_name(parser, name));
    for (const struct foreign_option *each = line->foreign; each && each->advice; each++)
        if (each->letter == letter)
            return fail_usage(error, "there is no -%c; %s", letter, each->advice);
    int other_case = isalpha((unsigned char)letter) ? letter ^ ('a' ^ 'A') : 0;
    if (other_case && strchr(parser->letters, other_case))
        return fail_usage(error, "unknown option -%c; the nearest is -%c, and --help lists all",
                          letter, other_case);
    return fail_usage(error, "unknown option %s; --help lists the options",
                      isascii(letter) ? (char[]){'-', letter, '\0'} : word);
}

/* Returns the row's index, or -1. */
static int find(const struct parser *parser, int code, char typed[], size_t typed_size)
{
    if (code >= FIRST_LONG_CODE) {
        snprintf(typed, typed_size, "--%s", parser->entries[code - FIRST_LONG_CODE].row.name);
        return code - FIRST_LONG_CODE;
    }
    snprintf(typed, typed_size, "-%c", code);
    for (size_t i = 0; code && i < parser->count; i++)
        if (parser->entries[i].row.letter == code)
            return (int)i;
    return -1;
}

static char *join(int count, char *words[])
{
    struct bytes text;
    FILE *out = must(open_memstream(&text.data, &text.size));
    for (int i = 0; i < count; i++)
        fprintf(out, "%s%s", i ? " " : "", words[i]);
    fclose(out);
    return text.data;
}

int options_parse(const struct command_line *line, int count, char *arguments[], char **words,
                  struct error *error)
{
    struct parser parser = {.letters = ":"};
    fd_guard_standard();
    for (size_t i = 0; i < line->table_count; i++)
        add_table(&parser, line->tables[i]);
    add_table(&parser, OPTION_TABLE(own_rows, NULL));

    for (;;) {
        const char *word = next_option(count, arguments);
        if (check_word(line, &parser, word, error))
            return -1;
        int code = getopt_long(count, arguments, parser.letters, parser.longs, NULL);
        if (code < 0)
            break;
        char typed[NAME_BYTES];
        int index = find(&parser, code == '?' || code == ':' ? optopt : code, typed, sizeof typed);
        if (index < 0)
            return refuse(line, &parser, (char)optopt, word, error);
        if (code == '?' || code == ':')
            return fail_usage(error, "%s %s", typed,
                              code == ':' ? "needs a value" : "takes no value");
        const struct entry *entry = &parser.entries[index];
        if (!entry->target) {
            answer(line, &parser,
                   (enum question)((size_t)index + COUNT_OF(own_rows) - parser.count));
            return 1;
        }
        if (apply(entry, typed, optarg, error))
            return -1;
    }
    for (int i = optind; line->arguments && i < count; i++)
        paths_append(line->arguments, arguments[i]);
    *words = optind < count ? join(count - optind, arguments + optind) : NULL;
    return 0;
}

int option_set_once(const char **field, const char *typed, const char *value, struct error *error)
{
    if (check_once(*field, typed, value, error))
        return -1;
    *field = value;
    return 0;
}

int option_add(struct paths *values, const char *typed, const char *value, struct error *error)
{
    if (check_once(false, typed, value, error))
        return -1;
    return paths_add(values, value) ? 0 : fail_usage(error, "%s %s is given twice", typed, value);
}

enum status options_conclude(int result, enum status status, struct error *error)
{
    if (result >= 0 && (fflush(stdout) || ferror(stdout)))
        result = fail_errno(error, "cannot write standard output");
    return result < 0 ? error_report(error) : status;
}
