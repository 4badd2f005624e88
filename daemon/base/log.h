/* Messages on standard error, one line each, from any thread. Control characters are escaped, so
 * text from a user or a packet cannot forge a line or drive the terminal. */
#pragma once

#include "base/error.h"

void log_info(const char *format, ...) PRINTF_LIKE(1);
void log_warning(const char *format, ...) PRINTF_LIKE(1);
void log_error(const char *format, ...) PRINTF_LIKE(1);

/* From here on a thread writes the messages, so that standard error cannot stall the others. Each
 * still waits briefly for its own. Those that find the queue full are counted, and the count told.
 * Main thread, before any other starts. The second gives the last messages time to go out. */
int log_start_queue(struct error *error);
void log_finish_queue(void);

/* Whether standard error is systemd's journal. Messages then carry their priority. */
bool log_is_journal(void);

/* Another program's output, line by line and with no prefix. */
void log_quote(const char *lines);

/* A line that the next message or progress line overwrites. For terminals only. */
void log_progress(const char *format, ...) PRINTF_LIKE(1);
