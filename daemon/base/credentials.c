#include "base/credentials.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FOLDER_VARIABLE "CREDENTIALS_DIRECTORY"
#define VALUE_MOST_BYTES (16 * KIB)
#define SPACES " \t\r\n"

static const char *const names[CREDENTIAL_COUNT] = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY",
                                                    "AWS_SESSION_TOKEN"};

static char *values[CREDENTIAL_COUNT];
static struct paths taken; /* as they were in the environment */
static atomic_bool are_claimed;

/* The caller frees it. What it leaves behind would show in /proc. */
static char *take_variable(const char *name)
{
    char *value = getenv(name);
    if (!value)
        return NULL;
    char *copy = text_copy(value);
    paths_append(&taken, value - strlen(name) - 1);
    explicit_bzero(value, strlen(value));
    unsetenv(name);
    return copy;
}

static char *read_credential(const char *folder, const char *name)
{
    char *path = file_join(folder, name);
    char *text = NULL;
    file_read_text(path, VALUE_MOST_BYTES, &text, &(struct error){0});
    free(path);
    return text;
}

/* It frees the text. */
static char *trim(char *text)
{
    const char *start = text ? text + strspn(text, SPACES) : "";
    size_t size = strlen(start);
    while (size && strchr(SPACES, start[size - 1]))
        size--;
    char *value = size ? must(strndup(start, size)) : NULL;
    free(text);
    return value;
}

void credentials_take(void)
{
    char *folder = take_variable(FOLDER_VARIABLE);
    for (int i = 0; i < CREDENTIAL_COUNT; i++) {
        values[i] = trim(take_variable(names[i]));
        if (!values[i] && folder)
            values[i] = trim(read_credential(folder, names[i]));
    }
    free(folder);
}

const char *credential(enum credential kind)
{
    return values[kind];
}

int credentials_check(struct error *error)
{
    for (int i = 0; i < CREDENTIAL_COUNT; i++) {
        if (!values[i] && i != CREDENTIAL_TOKEN)
            return fail_usage(error, "S3 needs %s, as a variable or a systemd credential",
                              names[i]);
        if (values[i] && strpbrk(values[i], "\r\n"))
            return fail_usage(error, "%s has more than one line", names[i]);
    }
    return 0;
}

void credentials_claim(void)
{
    are_claimed = true;
}

struct paths credentials_environment(void)
{
    struct paths environment = {0};
    for (char **each = environ; *each; each++)
        paths_append(&environment, *each);
    if (!are_claimed)
        paths_add_all(&environment, &taken);
    return environment;
}

void credentials_hide(char *text)
{
    for (int i = 0; i < CREDENTIAL_COUNT; i++)
        for (char *at = text; values[i] && (at = strstr(at, values[i])); at += strlen(values[i]))
            memset(at, '*', strlen(values[i]));
}
