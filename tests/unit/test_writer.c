/* A writer with all its threads, chiefly for ThreadSanitizer. */
#include "base/clock.h"
#include "capture/input/merger.h"
#include "capture/store/listing.h"
#include "capture/write/writer.h"
#include "check.h"

#define PACKETS 6000
#define PACKET_BYTES 1400

static void write_packets(const struct capture_settings *capture)
{
    static struct interfaces interfaces = {.counted = true, .count = 1};
    struct error error;
    interfaces.items[0].link = (struct link){DLT_EN10MB, LINK_TYPE_ETHERNET, 0, MAX_PACKET_BYTES};
    struct writer *writer =
        writer_open(capture, &(struct supply){&interfaces, interfaces.items[0].link, .ports = 1},
                    &(struct paths){0}, &error);
    assert_non_null(writer);
    writer_set_in_force(writer, true);
    struct sink *sink = writer_sink(writer);
    for (uint32_t number = 0; number < PACKETS; number++) {
        uint8_t data[PACKET_BYTES];
        struct packet packet = numbered(data, number, number % PACKET_BYTES, number * US);
        counter_add(&sink->addressed, 1);
        while (!offer_one(sink, &packet))
            clock_sleep(MS);
        if (number % 2000 == 1000)
            writer_rotate(writer);
        while (writer_is_rotating(writer)) {
            struct paths open = {0};
            assert_true(writer_list_files(writer, &open));
            paths_clear(&open);
        }
    }
    while (!writer_wind_down(writer))
        clock_sleep(MS);
    assert_int_equal(sink_count(sink).sent, PACKETS);
    writer_free(writer);
}

static void read_packets(const struct capture_settings *capture)
{
    struct error error;
    struct listing listing;
    struct input_file input_files[3] = {0};
    struct vigil vigil = {0};
    struct catalog *catalog = catalog_new();
    struct merger *merger = merger_new(catalog, &vigil);
    assert_int_equal(listing_make(&listing, capture, &error), 0);
    assert_int_equal(listing.count, COUNT_OF(input_files));
    for (size_t i = 0; i < COUNT_OF(input_files); i++) {
        input_files[i].path = listing.files[i].path;
        assert_int_equal(merger_add(merger, &input_files[i], &error), 0);
    }
    struct reading reading;
    for (uint32_t number = 1001; number < PACKETS; number++) {
        assert_int_equal(merger_next(merger, &reading, &error), 1);
        assert_true(reading.packet.wire_length == number && is_intact(&reading.packet));
    }
    assert_int_equal(merger_next(merger, &reading, &error), 0);
    merger_free(merger);
    catalog_free(catalog);
    listing_clear(&listing);
}

TEST(rotation_comes_after_what_was_offered_and_retention_after_that)
{
    static const char *const names[] = {"all.pcap", "all.pcapng.zst"};
    struct error error;
    char *folder = file_make_folder(&error);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct capture_settings capture = {text_copy("all"), .preserving = true,
                                           .rotate_bytes = GIB, .keep_files = 3};
        char *path = file_join(folder, names[i]);
        capture_set_path(&capture, path);
        write_packets(&capture);
        read_packets(&capture);
        capture_clear(&capture);
        free(path);
    }
    file_remove_folder(folder);
    free(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rotation_comes_after_what_was_offered_and_retention_after_that),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
