/* DNS over TCP, where each message follows its length. A reader's cursor is just past the last name
 * that it has told. */
#include "flow/names/steps.h"

#define QUESTION_LEAST_BYTES 5
#define RECORD_LEAST_BYTES 11

uint32_t step_dns(struct reading *reading, const uint8_t *text, uint32_t size)
{
    if (size < 2 + DNS_HEADER_BYTES)
        return 0;
    const uint8_t *message = text + 2;
    uint32_t length = gpucap_read_16(text);
    size = MIN(size - 2, length);
    struct dns_cursor cursor = dns_open(message, size);
    /* So a reader that did not start at a message soon gives up. */
    if (length < DNS_HEADER_BYTES + cursor.questions * QUESTION_LEAST_BYTES +
                     cursor.answers * RECORD_LEAST_BYTES)
        return step_to(reading, READER_UNKNOWN, 0);
    struct reader *reader = reading->reader;
    if ((reading->name_count = reader->name_count))
        cursor = reader->dns;
    for (struct name name; dns_next_name(message, size, &cursor, &name); reader->dns = cursor)
        step_tell(reading, &name);
    return size == length || (!cursor.questions && !cursor.answers) ? 2 + length : 0;
}
