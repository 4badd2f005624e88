/* For back ends whose compilers work on files. */
#pragma once

#include "base/error.h"

/* Writes a file below the folder, making the folders between. */
int tool_put_file(const char *folder, const char *name, const char *text, struct error *error);

/* Runs a program. Returns its wait status, with the start of what it printed in `output`; or -1. */
int tool_run(const char *const arguments[], char *output, size_t output_size, struct error *error);
