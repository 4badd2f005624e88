/* Text that is pasted from a web page may hold characters that look like a space, or like nothing.
 * Each of these returns a copy, which the caller frees, with some spelled out as <U+00A0>. */
#pragma once

/* The characters that cannot be seen or told from a space. */
char *reveal_invisible(const char *text);

/* All but printable ASCII and tabs. A byte that is not UTF-8 becomes <0xA0>. */
char *reveal_all(const char *text);
