/* The table of settings: mistakes in a row that the compiler cannot see. */
#include "check.h"
#include "config/table.h"

static bool are_same(const char *one, const char *other)
{
    return one && other && strcmp(one, other) == 0;
}

TEST(no_key_option_or_field_has_two_rows)
{
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++) {
        for (const struct setting *other = setting_table; other < row; other++) {
            assert_false(row->part == other->part && are_same(row->key, other->key));
            assert_false(row->part == other->part && row->offset == other->offset &&
                         row->kind != SETTING_LIST);
            assert_false(are_same(row->option.name, other->option.name));
            assert_false(row->option.letter && row->option.letter == other->option.letter);
        }
    }
}

static bool suits_its_field(const struct setting *row)
{
    switch (row->kind) {
    case SETTING_FLAG:
        return row->size == sizeof(bool);
    case SETTING_NUMBER:
        return row->most > row->least &&
               (row->size == sizeof(uint64_t) ||
                (row->size == sizeof(unsigned) && row->most <= UINT32_MAX));
    case SETTING_SIZE:
    case SETTING_TIME:
    case SETTING_DURATION:
        return row->size == sizeof(uint64_t);
    case SETTING_CHOICE:
        return row->size == sizeof(unsigned) && row->choices;
    case SETTING_SOURCES:
        return row->size == sizeof(struct paths);
    case SETTING_LIST:
        return (row->size == sizeof(unsigned) || row->needs_restart) &&
               (row->parse || !row->option.section);
    default:
        return row->size == sizeof(char *);
    }
}

TEST(each_row_is_consistent)
{
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++) {
        assert_true(suits_its_field(row));
        assert_true(row->key || row->option.section);
        assert_true(row->part == PART_RULE || !(row->needs || row->origin_offset));
        if (row->option.section)
            assert_int_equal(row->kind == SETTING_FLAG, !row->option.argument);
    }
}

TEST(a_restart_is_needed_only_for_a_row_that_says_so)
{
    struct settings *was = settings_new();
    struct settings *now = settings_new();
    now->event_rate++;
    settings_set_text(&now->eal, "");
    assert_null(setting_find_restart(PART_TOP, was, now));
    now->idle = IDLE_POLL;
    assert_string_equal(setting_find_restart(PART_TOP, was, now), "idle");
    settings_free(was);
    settings_free(now);

    struct port_settings port = port_defaults;
    port.promiscuous = false;
    assert_string_equal(setting_find_restart(PART_PORT, &port_defaults, &port), "promiscuous");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_key_option_or_field_has_two_rows),
        cmocka_unit_test(each_row_is_consistent),
        cmocka_unit_test(a_restart_is_needed_only_for_a_row_that_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
